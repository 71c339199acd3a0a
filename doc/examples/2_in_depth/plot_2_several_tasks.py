"""
Several tasks in one representation
===================================

If two labelings are balanced and independent, and both have a small directional CDNV, their
decision axes must be nearly orthogonal. So one representation can serve many tasks at once.
"""

# %%
# Two tasks of four classes
# -------------------------
# Four independent binary factors make two labelings. A random linear map then mixes the features,
# so that the tasks' axes overlap.
import matplotlib.pyplot as plt
import numpy as np

from skdircol.datasets import make_multitask_factors
from skdircol.metrics import compare_representations
from skdircol.plotting import CollapseDisplay, TaskInterferenceDisplay

data = make_multitask_factors(
    2048, 12, n_tasks=4, noise_variance=0.0005, nuisance_variance=2.0, random_state=0
)
shape = 2 * data.Y[:, 0] + data.Y[:, 1]
colour = 2 * data.Y[:, 2] + data.Y[:, 3]
mixing = np.random.default_rng(0).normal(size=(12, 12)) / 12**0.5

# %%
# From mixed to separate
# ----------------------
# Each representation undoes more of the mixing, as training might.
representations = {
    progress: data.X @ (progress * np.eye(12) + (1 - progress) * mixing)
    for progress in (0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1)
}
ends = {"mixed": representations[0], "separate": representations[1]}
labelings = {"shape": shape, "colour": colour}
print(compare_representations(ends, labelings))
display = CollapseDisplay.from_representations(representations, labelings)
display.ax_.set_xlabel("Share of the mixing undone")
plt.show()

# %%
# Cosines and their bound
# -----------------------
# Each task has 6 decision axes, which makes 36 cosines. The bound says nothing while the
# directional CDNV is high, and presses them toward 0 as it falls.
display = TaskInterferenceDisplay.from_representations(representations, shape, colour)
display.ax_.set_xlabel("Share of the mixing undone")
plt.show()
