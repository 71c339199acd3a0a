"""
Which representation transfers best?
====================================

You have several encoders, layers or checkpoints, and a few labels. The directional CDNV, the
variance along the axes between class means over their squared distance, ranks them without
training a classifier. Lower is better.
"""

# %%
# Five representations of the same rows
# -------------------------------------
# Any matrices with the same rows in the same order will do. None of these has seen the labels.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from skdircol.metrics import compare_representations
from skdircol.plotting import CollapseDisplay, LeadDisplay

X, y = load_digits(return_X_y=True)
noise = np.random.default_rng(0).normal(scale=3, size=(len(X), 500))
representations = {
    "3 PCs": PCA(3).fit_transform(X),
    "top half": X[:, :32],
    "6 PCs": PCA(6).fit_transform(X),
    "pixels": X,
    "pixels + noise": np.hstack([X, noise]),
}

# %%
# One table
# ---------
# ``error`` is measured on tasks of two random classes with 20 labelled rows each. ``bound`` is an
# estimate of an upper bound on it. ``lead`` is how much lower the error is than the baseline's.
table = compare_representations(representations, y, n_shots=20, baseline="pixels")
print(table.sorted("bound"))

# %%
# One picture
# -----------
# The CDNV counts variance in every direction, so it takes the noisy pixels for the worst of the
# five. That noise lies off the decision axes and costs little at 20 shots, and the directional
# CDNV passes over it. On the right are the leads, with 95% intervals that hold together.
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
CollapseDisplay.from_representations(representations, y, ax=left)
LeadDisplay(table).plot(right)
plt.show()
