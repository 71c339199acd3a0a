"""
Does training on directional collapse help?
===========================================

A small encoder learns six of the ten digits, with and without the directional CDNV in its loss. We
then measure the 5-shot error on the four digits that it never saw. This uses JAX; the same loss
takes torch tensors.
"""

# %%
# Training
# --------
# The loss is cross-entropy, plus ``weight`` times the directional CDNV of the batch. That is about
# 0.03, so it takes a weight of 10 to matter. Two runs with one seed start from the same weights and
# see the same batches.
import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import ttest_rel
from sklearn.datasets import load_digits

from skdircol import losses, metrics
from skdircol.fewshot import few_shot_error

X, y = load_digits(return_X_y=True)
X = X / 16


def encode(layers, rows):
    return jax.nn.relu(rows @ layers[0])


def loss(layers, rows, labels, weight):
    Z = encode(layers, rows)
    log_probabilities = jax.nn.log_softmax(Z @ layers[1])
    cross_entropy = -log_probabilities[np.arange(len(labels)), labels].mean()
    return cross_entropy + weight * losses.directional_cdnv(Z, labels)


@jax.jit
def step(layers, rows, labels, weight):
    gradients = jax.grad(loss)(layers, rows, labels, weight)
    return [layer - 0.1 * gradient for layer, gradient in zip(layers, gradients, strict=True)]


def train(known_rows, weight, seed):
    rng = np.random.default_rng(seed)
    layers = [rng.normal(size=shape) / shape[0] ** 0.5 for shape in [(64, 64), (64, 10)]]
    for batch in rng.choice(known_rows, size=(300, 96)):
        layers = step(layers, X[batch], y[batch], weight)
    return np.asarray(encode(layers, X))


# %%
# Eight seeds
# -----------
# Each seed also picks the digits. The collapse is that of the training rows.
results = []
for seed in range(8):
    is_known = np.isin(y, np.random.default_rng(seed).permutation(10)[:6])
    row = {"seed": seed, "error, pixels": few_shot_error(X[~is_known], y[~is_known], 5).mean}
    for name, weight in ("without", 0.0), ("with", 10.0):
        Z = train(np.flatnonzero(is_known), weight, seed)
        row[f"error, {name}"] = few_shot_error(Z[~is_known], y[~is_known], 5).mean
        row[f"collapse, {name}"] = metrics.directional_cdnv(Z[is_known], y[is_known])
    results.append(row)
table = metrics.ResultTable(results)
print(table)

# %%
# The answer
# ----------
# The question is about a way of training, so the interval is over seeds. That of
# `~skdircol.metrics.compare_representations` would speak of two given encoders only. Here the
# term helps a little, and the pixels beat both encoders: six digits are too few to learn from.
lead = np.mean(table["error, without"]) - np.mean(table["error, with"])
low, high = ttest_rel(table["error, without"], table["error, with"]).confidence_interval()
print(f"The directional term's lead in error: {lead:+.3f}, 95% interval {low:+.3f} to {high:+.3f}")

names = ["pixels", "without", "with"]
_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.plot([table[f"error, {name}"] for name in names], "o-", color="C0", alpha=0.6)
ax.set_xticks(range(3), ["Pixels", "Cross-entropy", "With the directional term"])
ax.margins(x=0.2)
ax.set(ylabel="4-way, 5-shot error on unseen digits", title="One line for each seed")
plt.show()
