"""
What do two views share?
========================

Each faint digit is seen twice, over two different crops of a photograph. PCA finds the
photographs, which hold most of the variance. :class:`~skdircol.PCAPlusPlus` finds the digits,
without labels.
"""

# %%
# The pairs
# ---------
import matplotlib.pyplot as plt
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from skdircol import PCAPlus, PCAPlusPlus
from skdircol.datasets import load_digits_on_photos, make_contrastive_factors
from skdircol.fewshot import few_shot_error
from skdircol.metrics import permutation_test_components
from skdircol.plotting import ProjectionDisplay, SpectrumDisplay

data = load_digits_on_photos()
_, axes = plt.subplots(3, 10, figsize=(9, 3), layout="constrained")
views = {"digit": data.digits, "view 1": data.X, "view 2": data.X_pos}
for row, (name, images) in zip(axes, views.items(), strict=True):
    for ax, image in zip(row, images, strict=False):
        ax.imshow(image.reshape(8, 8), cmap="gray", vmin=0, vmax=images.max())
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(name)
plt.show()

# %%
# Three projections
# -----------------
# They are fitted on half of the pairs, and show the other half. The labels only colour the
# points and score the result. :class:`~skdircol.PCAPlus` also uses the pairs, but has no
# uniformity constraint to hold the background down.
X, X_test, X_pos, _, _, y_test = train_test_split(
    data.X, data.X_pos, data.y, test_size=0.5, random_state=0
)
models = {
    "PCA": PCA(10).fit(X),
    "PCA+": PCAPlus(10).fit(X, X_pos=X_pos),
    "PCA++": PCAPlusPlus(10).fit(X, X_pos=X_pos),
}
_, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    ProjectionDisplay.from_estimator(model, X_test, y_test, ax=ax, s=8)
    error = few_shot_error(model.transform(X_test), y_test, n_shots=10)
    ax.set_title(f"{name}: 10-shot error {error.mean:.2f}")
plt.show()

# %%
# How many components?
# --------------------
# Left to itself, PCA++ keeps the components that stay well aligned on held-out pairs, and takes
# the smallest rank whose held-out score ties with the best. The digits reach into the weakest
# directions of the pixels, so truncating does not help. The last panel tests each component of a
# fit on half of these pairs.
p_values = permutation_test_components(PCAPlusPlus(50), X, X_pos=X_pos)
SpectrumDisplay.from_estimator(PCAPlusPlus().fit(X, X_pos=X_pos), p_values=p_values)
plt.show()

# %%
# With 5 shared factors and 5 background factors in 50 features, the right answers are 5
# components and a rank of 10.
factors = make_contrastive_factors(random_state=0)
SpectrumDisplay.from_estimator(PCAPlusPlus().fit(factors.X, X_pos=factors.X_pos))
plt.show()
