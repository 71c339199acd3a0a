"""
Several tags a row
==================

Each digit gets six tags, such as "odd" and "has a loop". One classifier learns them all from a few
chosen rows, and an evaluation tells how well it finds each.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier

from skdircol import MultiLabelClassifier
from skdircol.labeling import plan_evaluation, rows_to_label
from skdircol.metrics import task_interference
from skdircol.plotting import EvaluationDisplay

digits_of = {
    "odd": [1, 3, 5, 7, 9],
    "over 4": [5, 6, 7, 8, 9],
    "prime": [2, 3, 5, 7],
    "has a loop": [0, 6, 8, 9],
    "all straight": [1, 4, 7],
    "zero": [0],
}
pixels, digits = load_digits(return_X_y=True)
tags = pd.DataFrame({tag: np.isin(digits, own) for tag, own in digits_of.items()}, dtype=int)
X, X_new, truth, new_truth = train_test_split(pixels / 16, tags, train_size=900, random_state=0)

Y = pd.DataFrame(-1, truth.index, truth.columns)  # no labels yet
n_labels, chosen, logistic = range(20, 101, 20), [], []
for n in n_labels:
    rows = rows_to_label(X, Y, n_rows=20)
    Y.iloc[rows] = truth.iloc[rows]
    classifier = MultiLabelClassifier().fit(X, Y)
    chosen.append(classifier.score(X_new, new_truth))
    peer = OneVsRestClassifier(LogisticRegression(class_weight="balanced")).fit(X[:n], truth[:n])
    logistic.append(f1_score(new_truth, peer.predict(X_new), average="micro"))

# %%
# The cosines on the right show which tags share a direction in these pixels.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(n_labels, chosen, "o-", label="chosen rows, with the pool")
left.plot(n_labels, logistic, "s-", label="logistic regression on random rows")
left.set(xlabel="Labelled rows", ylabel="Micro-F1 on new rows")
left.legend()
interference = task_interference(X, Y)
image = right.imshow(interference.cosines, vmin=0, vmax=1)
right.set_xticks(range(6), interference.pairs2, rotation=45, ha="right")
right.set_yticks(range(6), interference.pairs1)
_ = figure.colorbar(image, label="|cosine| between the tags' axes")

# %%
# Another 200 labelled rows give each tag's share, precision and recall.
plan = plan_evaluation(classifier, X_new)
_ = EvaluationDisplay.from_labels(plan, new_truth.iloc[plan.rows])
