"""Picking a solver by its cost, and the solver that works on the two d x d covariances."""

import numpy as np

from ..._blocks.memory import require_memory
from ..._blocks.rows import Rows, rounding_unit
from ...backends import HOST, Backend, move
from ..views.moments import Folded
from ..views.pairs import Pairs
from ..views.passes import tall_height
from .components import ALIGNMENT_ONLY, Projection, solve_in_axes, top_axes
from .scaling import scaled
from .selection import Overview, Settings, choose
from .side_by_side import SideBySide
from .wide_solvers import SEARCH_MATRICES, fit_in_subspace, iterative_width, require_subspace_memory

SOLVERS = ("auto", "features", "samples", "iterative")
# Up to this many features the covariances are cheap, and partial_fit can go on from them.
_ALWAYS_FEATURES = 512
# An exact eigenproblem is always affordable up to the first side, and never past the second.
_SMALL_SIDE, _LARGEST_SIDE = 1024, 4096
# What a multiplication costs in an eigenproblem and in a sparse product, against a dense product.
_EIGH_COST, _SPARSE_COST = 10, 30


def pick_solver(pairs: Pairs, settings: Settings, solver: str) -> str:
    """Return the solver to use, and refuse it if it cannot fit in memory."""
    can_iterate = settings.truncation is not None or settings.shrinkage == ALIGNMENT_ONLY
    if not isinstance(pairs.tables[0], Rows):
        if solver not in ("auto", "features"):
            raise ValueError(f"solver={solver!r} does not take Dask arrays. Use solver='auto'.")
        solver = "features"
    elif solver == "iterative" and not can_iterate:
        raise ValueError(
            "solver='iterative' finds the top axes only, so truncation cannot be None."
        )
    elif solver == "auto":
        is_wide = pairs.n_features > max(pairs.n_rows, _ALWAYS_FEATURES)
        solver = "samples" if is_wide else "features"
        solver = "iterative" if can_iterate and _iterating_is_cheaper(pairs, settings) else solver
    if solver == "features":
        require_feature_memory(pairs, settings, settings.n_folds)
    else:
        require_subspace_memory(pairs, settings, solver)
    return solver


def solve(
    pairs: Pairs, settings: Settings, solver: str, rng: np.random.Generator
) -> tuple[Projection | None, Folded | None]:
    """Return the solutions, unless nothing varies, and the moments of the folds if formed."""
    if solver != "features":
        return fit_in_subspace(pairs, settings, solver, rng), None
    folded, backend = pairs.folded(settings.n_folds), pairs.tables[0].backend
    rounding = rounding_unit(*pairs.tables)
    fitted = fit_moments(
        backend, folded, settings, rounding, pairs.autocorrelation, pairs.n_fold_ids
    )
    return fitted, folded


def as_components(
    pairs: Pairs, solutions: Projection | None, settings: Settings, layout: SideBySide | None
) -> Projection:
    """Scale the solutions. ``layout`` is that of views with different columns."""
    if solutions is None:
        raise ValueError("X has no variance: all of its paired rows are the same.")
    solutions = solutions if layout is None else layout.split(solutions)
    return scaled(pairs.tables[0].backend, solutions, settings.scaling)


def fit_moments(
    backend: Backend,
    folded: Folded,
    settings: Settings,
    rounding: float,
    autocorrelation: float | None = None,
    n_fold_ids: int = 0,
) -> Projection | None:
    """Choose the settings and solve, or return None if no two groups differ yet."""
    whole = folded.whole()
    if whole is None or whole.n_groups < 2:
        return None
    d = whole.total.shape[0]
    spectrum = top_axes(backend, whole, settings.most_axes() or d, rounding)
    variances = move(spectrum[0], HOST)
    if len(variances) == 0:
        return None
    trace = float(backend.xp.linalg.trace(whole.total)) / whole.n_rows
    sizes = d, whole.n_rows, whole.n_groups
    overview = Overview(backend, variances, trace, *sizes, rounding, autocorrelation, n_fold_ids)
    splits = filter(None, map(folded.split, range(settings.n_folds)))
    return solve_in_axes(backend, whole, spectrum, choose(overview, splits, settings), trace, d)


def require_feature_memory(pairs: Pairs, settings: Settings, n_folds: int) -> None:
    """Refuse the d x d matrices that the folds and their eigenproblems hold at once."""
    d, backend = pairs.n_features, pairs.tables[0].backend
    width = min(d, settings.most_axes() or d) if settings.searches else 0
    in_blocks = d * min(pairs.n_rows, 4 * tall_height(backend, d))
    require_memory(
        backend,
        8.0 * ((12 + 4 * n_folds) * d**2 + SEARCH_MATRICES * width**2 + in_blocks),
        f"The {d:,} x {d:,} covariances of X",
        "Call fit on an array or a memory map, with solver='auto' and a truncation other than "
        "None: it then forms no such matrix.",
    )


def _iterating_is_cheaper(pairs: Pairs, settings: Settings) -> bool:
    tables = [table for table in pairs.tables if isinstance(table, Rows)]
    n_rows, d = pairs.n_rows, pairs.n_features
    side = min(n_rows, d)
    is_sparse = all(table.is_sparse for table in tables) and not pairs.separate
    if side <= _SMALL_SIDE or side > _LARGEST_SIDE or not is_sparse:
        return side > _LARGEST_SIDE
    n_solves = 1 + settings.n_folds * settings.searches
    exact = n_rows * d * side + _EIGH_COST * n_solves * side**3
    # A search stops after about 2 products an axis. Convergence takes many more.
    n_products = iterative_width(pairs, settings) * (2 if settings.truncation == "auto" else 30)
    n_values = sum(table.data.nnz for table in tables)
    return bool(n_solves * n_products * 4 * n_values * _SPARSE_COST < exact)
