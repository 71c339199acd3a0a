"""Picking a solver by shape. Those for many features find a basis first, and solve in it."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.memory import require_memory
from .._data.products import project
from .._data.rows import Rows, rounding_unit
from .._data.subspaces import orthonormalised
from ..backends._base import Array
from .components import ALIGNMENT_ONLY, numerical_rank, patterns_of
from .krylov import krylov_eigenpairs
from .moments import Folded
from .projection import Projection, Settings, fit_projection
from .stacked_views import StackedViews
from .views import ClassGroups, Pairs

SOLVERS = ("auto", "features", "samples", "iterative")
_ALWAYS_FEATURES = 512
_MOST_EXACT = 4096
# Products on densified sparse blocks are worth it up to this many multiplications.
_MOST_SPARSE_WORK = 2e11
_ITERATIVE_SEARCHED_RANK = 128
_MAX_RESTARTS = 40


def solve(
    pairs: Pairs, settings: Settings, solver: str, rng: np.random.Generator
) -> tuple[Projection, Folded | None]:
    """Return the projection, and the moments of all features if the solver formed them."""
    folded = None
    if solver == "features":
        require_feature_memory(pairs, settings.n_folds)
        folded = pairs.folded(settings.n_folds)
        rounding = rounding_unit(*pairs.tables)
        fitted = fit_projection(pairs.tables[0].backend, folded, settings, rounding)
    else:
        fitted = fit_in_subspace(pairs, settings, solver, rng)
    if fitted is None:
        raise ValueError("X has no variance: all of its paired rows are the same.")
    return fitted, folded


def pick_solver(pairs: Pairs, settings: Settings, solver: str) -> str:
    table = pairs.tables[0]
    if not isinstance(table, Rows):
        if solver not in ("auto", "features"):
            raise ValueError(f"solver={solver!r} does not take Dask arrays. Use solver='auto'.")
        return "features"
    can_iterate = settings.truncation is not None or settings.shrinkage == ALIGNMENT_ONLY
    if solver == "iterative" and not can_iterate:
        raise ValueError(
            "solver='iterative' finds the top axes only, so truncation cannot be None."
        )
    if solver != "auto":
        return solver
    n_rows, n_features = len(pairs.codes), table.shape[1]
    side = min(n_rows, n_features)
    is_large = side > _MOST_EXACT or (
        table.is_sparse and n_rows * n_features * side > _MOST_SPARSE_WORK
    )
    if n_features > _ALWAYS_FEATURES and is_large and can_iterate:
        return "iterative"
    return "features" if n_features <= max(n_rows, _ALWAYS_FEATURES) else "samples"


def require_feature_memory(pairs: Pairs, n_folds: int) -> None:
    table = pairs.tables[0]
    d = table.shape[1]
    require_memory(
        table.backend,
        8.0 * d**2 * (8 + 4 * n_folds),
        f"The {d:,} x {d:,} covariances of X",
        "Call fit on an array or a memory map, with solver='auto' and a truncation other than "
        "None: it then forms no such matrix.",
    )
    if isinstance(pairs, ClassGroups):
        require_memory(
            table.backend,
            5 * 8.0 * d * n_folds * len(pairs.labels),
            f"The means of the {len(pairs.labels):,} classes in y",
            "If these are ids of small groups, pass them as pair_ids.",
        )


def fit_in_subspace(
    pairs: Pairs, settings: Settings, solver: str, rng: np.random.Generator
) -> Projection | None:
    """Fit with the solver "samples" or "iterative"."""
    (n_rows, d), backend = (len(pairs.codes), pairs.tables[0].shape[1]), pairs.tables[0].backend
    n_folds = settings.n_folds
    if solver == "samples":
        width = min(settings.most_axes() or d, n_rows, d) if n_folds == 1 else min(n_rows, d)
        n_values = 4 * n_rows**2 + 2 * d * width
    else:
        width = min(_iterative_width(settings), n_rows, d)
        n_values = (4 * d + 3 * n_rows) * (width + 200)
    require_memory(
        backend,
        8.0 * (n_values + width**2 * (8 + 4 * n_folds)),
        f"Solving for {width:,} axes of {n_rows:,} rows and {d:,} features",
        "Use solver='auto' with a smaller truncation, or fewer rows.",
    )
    views = StackedViews.of(pairs)
    rounding = rounding_unit(*pairs.tables)
    if solver == "samples":
        basis, total_variance = _sample_basis(views, width, rounding)
    else:
        total_variance = views.total_variance()
        basis = _iterative_basis(views, settings, width, rounding, rng)
    if basis.shape[1] == 0 or total_variance == 0:
        return None
    reduced = tuple(
        Rows.of(project(table, views.mean, basis), backend, table.name).with_safe_precision()
        for table in pairs.tables
        if isinstance(table, Rows)
    )
    fitted = fit_projection(
        backend,
        replace(pairs, tables=reduced).folded(n_folds),
        settings,
        rounding,
        total_variance / d,
    )
    if fitted is None:
        return None
    fitted = fitted.in_basis(views.mean, basis)
    if solver == "samples":
        return fitted
    # S may carry these filters out of the basis.
    return replace(
        fitted, patterns=patterns_of(fitted.filters, views.covariance_times(fitted.filters))
    )


def _sample_basis(views: StackedViews, width: int, rounding: float) -> tuple[Array, float]:
    """Return the top axes of S, from the Gram matrix of the rows, and ``tr S``."""
    backend, n_rows = views.backend, views.shape[0]
    gram = views.inner_products()
    total_variance = float(backend.xp.linalg.trace(gram)) / n_rows
    values, vectors = _top_of_gram(views, gram, min(width, n_rows))
    rank = numerical_rank(values / n_rows, views.mean, rounding)
    if rank == 0:
        return backend.zeros((views.shape[1], 0)), 0.0
    basis = views.transposed_times(vectors[:, :rank] * values[:rank] ** -0.5)
    # Rounding bends the weak axes.
    return orthonormalised(backend, basis, backend.gram(basis)), total_variance


def _top_of_gram(views: StackedViews, gram: Array, k: int) -> tuple[Array, Array]:
    """Solve in float32 if the products were, unless that cannot resolve the weakest axis."""
    backend, dtype = views.backend, views.parts[0].dtype
    if dtype != backend.float64 and 4 * k < gram.shape[0]:
        values, vectors = backend.top_eigenpairs(backend.asarray(gram, dtype), k)
        if bool(values[-1] > 1e-3 * values[0]):
            return backend.asarray(values, backend.float64), backend.asarray(
                vectors, backend.float64
            )
    return backend.top_eigenpairs(gram, k)


def _iterative_width(settings: Settings) -> int:
    most = settings.most_axes(_ITERATIVE_SEARCHED_RANK)
    if most is not None:
        return most
    return (
        _ITERATIVE_SEARCHED_RANK
        if isinstance(settings.n_components, str)
        else settings.n_components
    )


def _iterative_basis(
    views: StackedViews, settings: Settings, width: int, rounding: float, rng: np.random.Generator
) -> Array:
    is_pca_plus = settings.shrinkage == ALIGNMENT_ONLY
    # A search needs the axes that stand out, and those converge first. The rest is a flat bulk.
    is_search = (settings.n_components if is_pca_plus else settings.truncation) == "auto"
    _, basis, converged = krylov_eigenpairs(
        views.shared_times if is_pca_plus else views.covariance_times,
        views.backend,
        views.shape[1],
        width,
        rng,
        tolerance=max(4 * rounding, 1e-10),
        max_restarts=1 if is_search else _MAX_RESTARTS,
    )
    if not converged and not is_search:
        warnings.warn(
            f"The top {width} axes did not converge: the spectrum is flat there, so the last of "
            "them are arbitrary. Use 'auto' or a smaller number.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return basis
