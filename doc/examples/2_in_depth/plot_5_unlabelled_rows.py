"""
Can unlabelled rows help a few labels?
======================================

Rows that are near each other tend to share a class. With ``n_neighbors``,
:class:`~skdircol.PCAPlusPlus` takes them as views of one instance, and shrinks the directions in
which they differ. That uses no label.
"""

# %%
# The recipe
# ----------
# Fit the projection on the unlabelled rows, and scale its output to unit length.
import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, normalize

from skdircol import PCAPlusPlus
from skdircol.fewshot import few_shot_error

unlabelled, X, _, y = train_test_split(*load_digits(return_X_y=True), test_size=0.5, random_state=0)
projection = make_pipeline(PCAPlusPlus(n_neighbors=10), Normalizer())
projection.fit(unlabelled)

# %%
# What it gains
# -------------
# The gain is largest with one label a class. With more labels the class means average the noise
# away by themselves, so measure it at the number that you have.
shots = [1, 2, 3, 5, 10]
_, ax = plt.subplots(layout="constrained")
for name, Z in {"pixels": normalize(X), "after PCA++": projection.transform(X)}.items():
    errors = [few_shot_error(Z, y, n_shots, random_state=0).mean for n_shots in shots]
    ax.plot(shots, errors, "o-", label=name)
ax.set(xlabel="Labels a class", ylabel="10-way error", xticks=shots, ylim=(0, None))
ax.legend()
plt.show()
