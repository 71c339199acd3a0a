"""The solvers for wide data. Each finds the leading axes of S, and solves on coordinates in them.

Axes found from all the rows would lean towards the held-out ones, and make them look aligned. So
each fold finds its own axes, from its training rows alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._blocks.memory import require_memory
from ..._blocks.products import project
from ..._blocks.rows import Rows, rounding_unit
from ..._blocks.subspaces import orthonormalised
from ..._input.warn import warn
from ...backends import HOST, Array, move
from ..views.moments import N_FOLDS, Split
from ..views.pairs import Pairs, sample_size
from .components import (
    ALIGNMENT_ONLY,
    Projection,
    numerical_rank,
    patterns_of,
    solve_in_axes,
    top_axes,
)
from .krylov import krylov_eigenpairs
from .selection import MAX_SEARCHED_AXES, Overview, Settings, choose
from .stacked_views import BAND_BLOCKS, StackedViews

# How many axes "auto" searches with each solver. With few rows, "samples" searches all of them.
_SAMPLES_SEARCHED_AXES, _ITERATIVE_SEARCHED_AXES = 256, 128
_MAX_RESTARTS = 40
# At its peak, a search in s axes holds about so many s x s matrices for all its folds.
SEARCH_MATRICES = 32


def fit_in_subspace(
    pairs: Pairs, settings: Settings, name: str, rng: np.random.Generator
) -> Projection | None:
    """Solve with "samples" or "iterative", or return None if nothing varies."""
    pairs = replace(pairs, folds=pairs.dealt(N_FOLDS)).without_single_rows()
    views, rounding = StackedViews.of(pairs), rounding_unit(*pairs.tables)
    backend, d = views.backend, views.shape[1]
    solver = (_SampleSolver if name == "samples" else _IterativeSolver)(pairs, views, settings, rng)
    variances, trace, n_groups = solver.variances, solver.trace, len(np.unique(pairs.groups))
    if len(variances) == 0 or trace == 0 or n_groups < 2:
        return None
    sizes, dependence = (d, pairs.n_rows, n_groups), (pairs.autocorrelation, pairs.n_fold_ids)
    overview = Overview(backend, variances, trace, *sizes, rounding, *dependence)
    choice = choose(overview, filter(None, solver.splits()), settings)
    basis = solver.basis(choice.truncation)
    whole = _on_axes(pairs, views.mean, basis).folded(1).whole()
    assert whole is not None
    spectrum = top_axes(backend, whole, choice.truncation, rounding)
    if spectrum[0].shape[0] == 0:
        return None
    fitted = solve_in_axes(backend, whole, spectrum, choice, trace, d)
    # Go back from the coordinates to the features.
    mean, filters, patterns = (
        backend.asarray(basis @ backend.asarray(A, basis.dtype), backend.float64)
        for A in (fitted.mean, fitted.filters, fitted.patterns)
    )
    if name == "iterative":  # Its axes are not exact, so S may carry the filters out of their span.
        patterns = patterns_of(filters, views.covariance_times(filters))
    return replace(fitted, mean=views.mean + mean, filters=filters, patterns=patterns)


def require_subspace_memory(pairs: Pairs, settings: Settings, solver: str) -> None:
    n_rows, d, backend = pairs.n_rows, pairs.n_features, pairs.tables[0].backend
    if solver == "samples":
        width = min(_sample_width(pairs, settings), n_rows if pairs.pooled else n_rows // 2)
        band = min(n_rows * d / 4, BAND_BLOCKS * backend.block_size)
        n_values = (3 + 2 * settings.searches) * n_rows**2 + 5 * d * width + band
    else:
        width = iterative_width(pairs, settings)
        n_values = (5 * d + 2 * n_rows) * (2 * width + 100)
    n_values += (SEARCH_MATRICES if settings.searches else 8) * width**2
    n_values += 4 * d * sample_size(d) + backend.block_size  # for the checks, and for a pass
    require_memory(
        backend,
        8.0 * n_values,
        f"Solving for {width:,} axes of {n_rows:,} rows and {d:,} features",
        "Use solver='auto' with a smaller truncation, or fewer rows.",
    )


def iterative_width(pairs: Pairs, settings: Settings) -> int:
    k = settings.n_components
    # A given number of components says how far to look, so the search can be half as wide.
    searched = _ITERATIVE_SEARCHED_AXES // (1 if isinstance(k, str) else 2)
    searched = _with_room_for_classes(pairs, searched)
    width = settings.most_axes(searched) or (searched if isinstance(k, str) else k)
    return min(width, pairs.n_rows, pairs.n_features)


class _SampleSolver:
    """Finds the axes from the inner products of the rows."""

    def __init__(
        self, pairs: Pairs, views: StackedViews, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.pairs, self.views, self.gram = pairs, views, views.inner_products()
        self.trace = float(views.backend.xp.linalg.trace(self.gram)) / views.shape[0]
        self.values, self.vectors = self._top(self.gram, _sample_width(pairs, settings))
        self.variances = move(self.values, HOST) / views.shape[0]

    def basis(self, n_axes: int) -> Array:
        backend = self.views.backend
        basis = self.views.transposed_times(self.vectors[:, :n_axes] * self.values[:n_axes] ** -0.5)
        # Rounding leaves the weak axes not quite orthogonal.
        return orthonormalised(backend, basis, backend.gram(basis))

    def splits(self) -> Iterator[Split | None]:
        pairs, backend, xp = self.pairs, self.views.backend, self.views.backend.xp
        gram, n = self.gram, len(pairs.groups)
        if not pairs.pooled:  # The second views need coordinates too.
            gram = StackedViews.of(replace(pairs, pooled=True)).inner_products()
        folds = np.tile(pairs.dealt(N_FOLDS), len(self.views.parts))
        width = min(len(self.variances), len(folds) - np.bincount(folds, minlength=N_FOLDS).min())
        for fold in _useful_folds(pairs):
            training = np.flatnonzero(folds != fold)
            inner = backend.take(gram, training)
            inner = (inner - xp.mean(inner, axis=0)).T
            own = backend.take(inner, training)
            values, vectors = self._top(own - xp.mean(own, axis=0), int(width))
            padding = backend.zeros((gram.shape[0], int(width) - values.shape[0]))
            Z = xp.concat([inner @ (vectors * values**-0.5), padding], axis=1)
            tables = tuple(Rows.of(Z[at : at + n, :], backend) for at in range(0, Z.shape[0], n))
            yield replace(pairs, tables=tables).folded(N_FOLDS).split(fold)

    def _top(self, gram: Array, k: int) -> tuple[Array, Array]:
        """Return at most k eigenpairs of inner products, all of them above rounding."""
        backend, dtype, k = self.views.backend, self.views.parts[0].dtype, min(k, gram.shape[0])
        # Solve in float32 if the products were, unless that cannot resolve the weakest axis.
        is_coarse = dtype != backend.float64 and 4 * k < gram.shape[0]
        if is_coarse:
            values, vectors = backend.top_eigenpairs(backend.asarray(gram, dtype), k)
        if not is_coarse or not bool(values[-1] > 1e-3 * values[0]):
            values, vectors = backend.top_eigenpairs(gram, k)
        values, vectors = (backend.asarray(A, backend.float64) for A in (values, vectors))
        rounding = rounding_unit(*self.pairs.tables)
        rank = numerical_rank(values / gram.shape[0], self.views.mean, rounding)
        return values[:rank], vectors[:, :rank]


class _IterativeSolver:
    """Finds the axes from products with the rows: those of S, or for PCA+ those of S⁺."""

    def __init__(
        self, pairs: Pairs, views: StackedViews, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.pairs, self.rng, self.width = pairs, rng, iterative_width(pairs, settings)
        self.is_pca_plus, self.trace = settings.shrinkage == ALIGNMENT_ONLY, views.total_variance()
        # A search needs the axes that stand out, and those converge first.
        is_search = (settings.n_components if self.is_pca_plus else settings.truncation) == "auto"
        values, self.axes, converged = self._top(views, None if is_search else _MAX_RESTARTS)
        if not converged and not is_search:
            warn(
                f"The top {self.width} axes did not converge: the spectrum is flat there, so the "
                "last of them are arbitrary. Use 'auto' or a smaller number.",
                ConvergenceWarning,
            )
        rank = numerical_rank(values, views.mean, rounding_unit(*pairs.tables))
        # PCA+ never truncates, so only the number of its axes is used.
        self.variances = np.ones(self.width) if self.is_pca_plus else move(values, HOST)[:rank]

    def basis(self, n_axes: int) -> Array:
        return self.axes[:, :n_axes]

    def splits(self) -> Iterator[Split | None]:
        pairs = self.pairs
        # Each fold reads the rows again. So score only two, if the pairs are many and independent.
        is_large = min(pairs.n_rows, pairs.n_features) > MAX_SEARCHED_AXES
        n_scored = 2 if is_large and pairs.autocorrelation is None else None
        for fold in islice(_useful_folds(pairs), n_scored):
            views = StackedViews.of(pairs.select(pairs.dealt(N_FOLDS) != fold))
            reduced = _on_axes(pairs, views.mean, self._top(views, None)[1])
            yield reduced.folded(N_FOLDS).split(fold)

    def _top(self, views: StackedViews, max_restarts: int | None) -> tuple[Array, Array, bool]:
        return krylov_eigenpairs(
            views.shared_times if self.is_pca_plus else views.covariance_times,
            views.backend,
            views.shape[1],
            self.width,
            self.rng,
            tolerance=max(4 * rounding_unit(*self.pairs.tables), 1e-10),
            max_restarts=max_restarts,
        )


def _sample_width(pairs: Pairs, settings: Settings) -> int:
    side = min(pairs.n_rows, pairs.n_features)
    is_large = settings.searches and pairs.n_rows > MAX_SEARCHED_AXES
    searched = _SAMPLES_SEARCHED_AXES if is_large else MAX_SEARCHED_AXES
    return min(settings.most_axes(_with_room_for_classes(pairs, searched)) or side, side)


def _with_room_for_classes(pairs: Pairs, searched: int) -> int:
    n_classes = 0 if pairs.labels is None else len(pairs.labels)
    return max(searched, min(2 * n_classes, MAX_SEARCHED_AXES))


def _useful_folds(pairs: Pairs) -> Iterator[int]:
    """Yield the folds that have a pair inside and a pair outside."""
    folds = pairs.dealt(N_FOLDS)
    for fold in range(N_FOLDS):
        sides = pairs.groups[folds == fold], pairs.groups[folds != fold]
        if all(len(pairs.tables) * len(groups) > len(np.unique(groups)) for groups in sides):
            yield fold


def _on_axes(pairs: Pairs, origin: Array, axes: Array) -> Pairs:
    """Return the same pairs, as coordinates on some axes."""
    backend = pairs.tables[0].backend
    tables = (Rows.of(project(table, origin, axes), backend) for table in pairs.tables)
    return replace(pairs, tables=tuple(table.with_safe_precision() for table in tables))
