"""
Label a few
===========

Start from unlabelled digits. Choose 20 at a time to label, learn from the others too, and watch for
the point where more labels stop helping.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdircol import FewShotClassifier, SemiSupervisedClassifier
from skdircol.labeling import plan_audit, rows_to_label
from skdircol.plotting import LabelingCurveDisplay

X, X_new, truth, new_truth = train_test_split(
    *load_digits(return_X_y=True), train_size=1000, random_state=0
)
y, batches, chosen, random = np.full(len(X), -1), [], [], []
n_labels = range(20, 121, 20)
for n in n_labels:
    batches.append(rows_to_label(X, y, n_rows=20))
    y[batches[-1]] = truth[batches[-1]]
    classifier = SemiSupervisedClassifier().fit(X, y)
    chosen.append(classifier.score(X_new, new_truth))
    random.append(FewShotClassifier().fit(X[:n], truth[:n]).score(X_new, new_truth))

# %%
# The left plot takes held-out labels, which you would not have. The right one takes none.
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(n_labels, chosen, "o-", label="chosen rows, with the pool")
left.plot(n_labels, random, "s-", label="random rows alone")
left.set(xlabel="Labels", ylabel="Accuracy on new rows")
left.legend()
_ = LabelingCurveDisplay.from_data(X, y, batches, ax=right)

# %%
# Another 100 labels, of rows that the fit has not seen, certify the 80% that it is surest of.
audit = plan_audit(classifier, X_new, coverage=0.8)
print(audit.certify(new_truth[audit.rows]).certificate_)
