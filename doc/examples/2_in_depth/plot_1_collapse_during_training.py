"""
Collapse during training
========================

A small network learns to classify digits. We follow its hidden layer on held-out rows, to see
where the within-class variance goes.
"""

# %%
# Checkpoints
# -----------
# Names that are numbers become positions on the x axis.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from skdircol.plotting import CollapseDisplay, VarianceDecompositionDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, test_size=0.5, random_state=0)
network = MLPClassifier((64,), learning_rate_init=0.003, random_state=0)
checkpoints = {}
for epoch in range(1, 61):
    network.partial_fit(X_train, y_train, classes=range(10))
    if epoch in (1, 3, 6, 10, 15, 20, 30, 45, 60):
        checkpoints[epoch] = np.maximum(X_test @ network.coefs_[0] + network.intercepts_[0], 0)

# %%
# Two measures of collapse
# ------------------------
# Both fall, and the directional CDNV stays more than ten times lower. That gap is why a bound
# built on it can be useful where one built on the CDNV is not.
display = CollapseDisplay.from_representations(checkpoints, y_test)
display.ax_.set_xlabel("Epoch")
plt.show()

# %%
# Where the variance lies
# -----------------------
# The variances themselves grow, as the weights do; the gaps between the classes grow faster. At
# every epoch most of the variance is orthogonal to the decision axis, where it cannot carry a row
# across the boundary between the true means.
display = VarianceDecompositionDisplay.from_representations(checkpoints, y_test, top_k=(1, 10))
display.ax_.set_xlabel("Epoch")
plt.show()
