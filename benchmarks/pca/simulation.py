"""Subspace error in the factor model of Wu, Sun and Yang (arXiv:2511.12278), beside its limits."""

from collections.abc import Callable
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from arguments import parse_arguments
from matplotlib.axes import Axes
from methods import CCA, CPCA, OURS, PUBLISHED, published, untuned
from peers import contrastive_pca, ridge_cca
from projections import Projection
from tables import Draws, by_name, mean_and_error, publish

from skdircol.datasets import make_contrastive_factors
from skdircol.metrics import subspace_distance
from skdircol.theory import fixed_aspect_error, growing_spike_error

SIGNAL = np.array([50, 25, 20, 15, 10])
BACKGROUND = np.array([500, 400, 300, 200, 100])
STYLES = {
    "PCA": ("0.5", "x"),
    "PCA+": ("C1", "v"),
    CCA: ("C2", "^"),
    CPCA: ("C4", "D"),
    PUBLISHED: ("C0", "s"),
    OURS: ("C3", "o"),
}


@dataclass(frozen=True)
class Model:
    n_pairs: int
    aspect_ratio: float
    signal: np.ndarray
    background: np.ndarray


@dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    label: str
    values: tuple[float, ...]
    model: Callable[[float], Model]
    formula: Callable[..., float]
    scale: str

    def limit(self, value: float, pool_views: bool) -> float:
        model = self.model(value)
        return self.formula(model.signal.min(), model.aspect_ratio, pool_views=pool_views)


SWEEPS = (
    Sweep(
        "background",
        "Background strength (n = 500, d = 100)",
        "largest background variance",
        (1, 10, 100, 1e3, 1e4, 1e5),
        lambda largest: Model(500, 0.2, SIGNAL, BACKGROUND * largest / BACKGROUND.max()),
        fixed_aspect_error,
        "log",
    ),
    Sweep(
        "aspect",
        "Fixed aspect ratio (n = 250)",
        "d / n",
        (0.1, 0.4, 0.9, 1.3, 1.8),
        lambda ratio: Model(250, ratio, SIGNAL, BACKGROUND),
        fixed_aspect_error,
        "linear",
    ),
    Sweep(
        "spikes",
        "Growing spikes (n = 100, variances × 10)",
        "d / n",
        (1, 4, 9, 13, 18),
        lambda ratio: Model(100, ratio, 10 * SIGNAL, 10 * BACKGROUND),
        growing_spike_error,
        "linear",
    ),
)


def errors(model: Model, seed: int) -> dict[str, float]:
    data = make_contrastive_factors(
        model.n_pairs,
        round(model.n_pairs * model.aspect_ratio),
        signal_variances=model.signal,
        background_variances=model.background,
        random_state=seed,
    )
    task = data.X, data.X_pos, len(model.signal)
    fits = untuned(*task) | {
        PUBLISHED: published(*task)(len(model.signal) + len(model.background)),
        CCA: ridge_cca(*task),
        CPCA: contrastive_pca(*task),
    }

    def closeness(projection: Projection, *_: np.ndarray) -> float:
        return -subspace_distance(projection.filters, data.signal)

    # The best of each grid shows how much of a peer's error is due to our tuning of it.
    fits = {name: fits[name] for name in STYLES} | {
        f"{CCA} at best": ridge_cca(*task, closeness, in_hindsight=True),
        f"{CPCA} at best": contrastive_pca(*task, closeness, in_hindsight=True),
    }
    return {name: subspace_distance(fit.filters, data.signal) for name, fit in fits.items()}


def table(sweep: Sweep, results: list[Draws]) -> list[list[str]]:
    rows = [[sweep.label, *results[0], "limit", "limit, pooled"]]
    for value, draws in zip(sweep.values, results, strict=True):
        limits = [f"{sweep.limit(value, pooled):.3f}" for pooled in (False, True)]
        rows.append([f"{value:g}", *map(mean_and_error, draws.values()), *limits])
    return rows


def draw(axes: Axes, sweep: Sweep, results: list[Draws]) -> None:
    for name, (colour, marker) in STYLES.items():
        values = np.array([draws[name] for draws in results])
        spread = values.std(axis=1, ddof=1) / values.shape[1] ** 0.5
        style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1}
        axes.errorbar(sweep.values, values.mean(axis=1), spread, label=name, **style)
    grid = np.geomspace(sweep.values[0], sweep.values[-1])
    for pooled, line, label in (False, "k--", "limit"), (True, "k:", "limit, pooled views"):
        axes.plot(grid, [sweep.limit(value, pooled) for value in grid], line, label=label, zorder=3)
    axes.set(title=sweep.title, xlabel=sweep.label, xscale=sweep.scale, ylim=(0, 1.03))


def main() -> None:
    arguments = parse_arguments(__doc__, draws=5)
    figure, panels = plt.subplots(1, 3, figsize=(12, 4.4), sharey=True, layout="constrained")
    for axes, sweep in zip(panels, SWEEPS, strict=True):
        results: list[Draws] = [
            by_name([errors(sweep.model(value), seed) for seed in range(arguments.draws)])
            for value in sweep.values
        ]
        publish(sweep.title, table(sweep, results), arguments.output / f"pca_{sweep.name}.txt")
        draw(axes, sweep, results)
    panels[0].set_ylabel("sine of the largest angle to the signal")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=8)
    figure.savefig(arguments.output / "pca_simulation.png", dpi=100)


if __name__ == "__main__":
    main()
