"""
Watch the traffic
=================

A classifier knows three digits and "other". Then a kind of picture arrives that it has never seen.
The drift check finds it with no labels, and an evaluation tells what share it is.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdircol import SemiSupervisedClassifier
from skdircol.labeling import plan_evaluation
from skdircol.monitoring import check_drift
from skdircol.plotting import EvaluationDisplay

pixels, digits = load_digits(return_X_y=True)
names = np.array(["zero", "one", "two", "other"], object)[np.minimum(digits, 3)]
X, X_new, truth, new_truth = train_test_split(pixels, names, train_size=1000, random_state=0)

# %%
# Label 10 rows of each class. The unlabelled rows show that "other" is far commoner than that.
y = np.full(len(X), None)
for name in set(truth):
    y[np.flatnonzero(truth == name)[:10]] = name
classifier = SemiSupervisedClassifier().fit(X, y)
print(
    dict(zip(classifier.classes_.tolist(), classifier.class_prior_.round(2).tolist(), strict=True))
)

# %%
# This week, one scanner in twenty feeds its pages in sideways.
X_new[:40] = np.rot90(X_new[:40].reshape(-1, 8, 8), axes=(1, 2)).reshape(-1, 64)
new_truth[:40] = "sideways"
drift = check_drift(X, X_new, n_rows=12)

figure, axes = plt.subplots(2, 6, figsize=(7, 2.8), layout="constrained")
figure.suptitle(f"The rows that the drift check names (p = {drift.p_value:.4f})")
for ax, row in zip(axes.flat, drift.rows, strict=True):
    ax.imshow(X_new[row].reshape(8, 8), cmap="gray_r")
    ax.set_axis_off()

# %%
# With 200 labels, the report has each class's share, precision and recall. The classifier never
# finds the new class, and its share is estimated all the same.
plan = plan_evaluation(classifier, X_new)
_ = EvaluationDisplay.from_labels(plan, new_truth[plan.rows])
