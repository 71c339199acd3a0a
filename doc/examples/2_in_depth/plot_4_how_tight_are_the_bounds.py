"""
How tight are the bounds?
=========================

A bound from moments must hold for every distribution with those moments. It is loose on Gaussian
classes, and there are classes on which it cannot be improved.
"""

# %%
# Gaussian classes
# ----------------
# ``"optimized"`` is Theorem 4.1 of Luthra, Salunkhe and Galanti (arXiv:2603.03530), and
# ``"luthra2025"`` is the earlier bound that their Figure 3 sets beside it. Here the first needs
# over a hundred shots to beat a coin. ``"cantelli"``, the default, uses the exact variance of the
# margin, and is informative from the first few. It levels off well above the error, as it knows
# only the variance of the queries. ``"conditional"`` looks at the queries one by one, and falls to
# the error itself.
import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skdircol.datasets import make_anisotropic_classes, make_two_point_classes
from skdircol.plotting import FewShotErrorDisplay

options = {"methods": ["conditional", "cantelli", "optimized", "luthra2025"], "n_episodes": 200}
data = make_anisotropic_classes(
    1000, 20, n_classes=2, directional_cdnv=0.05, nuisance_variance=1.0, random_state=0
)
FewShotErrorDisplay.from_data(data.X, data.y, **options)
plt.show()

# %%
# Many classes
# ------------
# The other bounds add up over the rival classes, so on ten digits they stay near 1. The conditional
# bound counts a query once, however many rivals are close to it.
X, y = load_digits(return_X_y=True)
FewShotErrorDisplay.from_data(X, y, methods=["conditional", "cantelli"], n_episodes=50)
plt.show()

# %%
# A hard case
# -----------
# These classes have the directional CDNV of the Gaussian ones, but a sixth of each lies at the
# midpoint between the means. With the true centroids all of that share is missed, and the error
# equals the limit of the Cantelli bound. Estimated centroids put the boundary a little to one side,
# which spares one class's share, so the measured error settles at about half of the limit.
data = make_two_point_classes(1000, directional_cdnv=0.05, random_state=0)
FewShotErrorDisplay.from_data(data.X, data.y, **options)
plt.show()
