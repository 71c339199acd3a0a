"""
Which classes get confused?
===========================

The bound on the error is a sum over pairs of classes, so it shows where the error comes from:
which classes to merge, to define better, or to label more of.
"""

# %%
# The worst pairs
# ---------------
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skdircol import DirectionalCollapseScorer, NearestCentroidCertified
from skdircol.metrics import most_confusable_pairs
from skdircol.plotting import ClassPairDisplay

X, y = load_digits(return_X_y=True)
classifier = NearestCentroidCertified().fit(X, y)
print(most_confusable_pairs(classifier, 5, n_shots=10))

# %%
# All pairs
# ---------
# The map is not symmetric: a wide class is taken for a tight one more often than the reverse.
ClassPairDisplay.from_estimator(classifier, n_shots=10)
plt.show()

# %%
# Many classes
# ------------
# Here 40 classes fall into 8 families, and their labels are in no useful order. The display puts
# confusable classes together, so the families appear as blocks. With more classes than you care to
# read, ``max_classes`` keeps those in the worst pairs.
rng = np.random.default_rng(0)
families = rng.permutation(np.repeat(np.arange(8), 5))
means = rng.normal(size=(8, 30))[families] + 0.6 * rng.normal(size=(40, 30))
y = np.repeat(np.arange(40), 50)
X = means[y] + rng.normal(size=(len(y), 30))
names = [f"{'ABCDEFGH'[family]}-{label}" for label, family in enumerate(families)]

scorer = DirectionalCollapseScorer().fit(X, y)
ClassPairDisplay.from_estimator(scorer, kind="directional_cdnv", class_names=names)
plt.show()
