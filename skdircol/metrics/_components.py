"""A permutation test of each component that two views share."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._base.entry_point import entry_point
from .._base.result_table import ResultTable
from .._blocks.products import project_on_host
from .._input.arguments import Seed, check_count, read_seed
from .._input.labels import read_ids
from .._input.matrix import read_matrix
from .._pairs.checks.diagnostics import PairSample, warn_of_data
from .._pairs.checks.outliers import find_faults, find_outliers
from .._pairs.checks.repeats import find_repeated_views
from .._pairs.permutations import alignments_and_p_values, centred_by_batch, find_held_out
from .._pairs.projector import PairProjector
from .._pairs.solving.components import Projection
from .._pairs.solving.selection import Settings
from .._pairs.solving.side_by_side import SideBySide
from .._pairs.solving.solvers import as_components, pick_solver, solve
from .._pairs.views.pairs import Pairs
from .._pairs.views.sources import are_separate, require_pairs
from ..backends import HostArray, Indices

# So many more components are tested than "auto" keeps, to show where the shared ones end.
_BEYOND_AUTO = 2


@entry_point
def permutation_test_components(
    estimator: Any,
    X: Any,
    *,
    X_pos: Any = None,
    pair_ids: Any = None,
    batch_ids: Any = None,
    n_permutations: int = 999,
    random_state: Seed = 0,
) -> ResultTable:
    """Test whether the views share each component, on pairs that the fit has not seen.

    The estimator's settings are fitted on half of the instances. On the other half, each
    component's alignment is compared with what random pairings give. **The p-values speak of the
    solutions of that half fit**, before ``"denoise"`` mixes them. A fit on all pairs finds much the
    same ones, but may order or mix those of like strength in another way. The instances must be
    independent of each other. So of those that share a view, as a copy or in a tight cluster, only
    the first is used, and rows whose order shows a time series are refused.

    Parameters
    ----------
    estimator : PCAPlusPlus or PCAPlus
        Fitted or not, and left as it is. Its ``n_components`` are tested; with ``"auto"``, two more
        than the half fit would keep. If it ends a Pipeline, the steps ahead are fitted on X, and
        applied to X_pos too unless it has other columns.
    X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
    X_pos, pair_ids : array-like, optional
        As in `skdircol.PCAPlusPlus.fit`. One is needed, unless the estimator has an ``augment``.
    batch_ids : array-like of shape (n_samples,) or (n_samples, n_columns), optional
        The plate, site or day of each row. Each batch is centred, in a dense copy, and views change
        places within their batch only. So an offset that both views share is no signal, and
        neither is any signal that is constant within each batch. A batch of one row is left out.
    n_permutations : int, default=999
        The least p-value is ``1 / (1 + n_permutations)``.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the permutations. The halves involve no chance.

    Returns
    -------
    ResultTable
        One row for each ``component``, from 0. ``alignment`` is the correlation between its
        held-out views, after the earlier components are regressed out. ``p_value`` never falls
        down the table, and is adjusted already: if the views are independent, any is at most 0.05
        with a chance of at most 0.05. Past components that are shared, that holds approximately.
        A component that rests on a few instances cannot pass, and so holds back the later ones,
        however well they align: set ``robust=True``, or tame the tails, as with log1p for counts.

    See Also
    --------
    skdircol.plotting.SpectrumDisplay : Draws the p-values.

    Examples
    --------
    >>> from skdircol import PCAPlusPlus
    >>> from skdircol.datasets import make_contrastive_factors
    >>> from skdircol.metrics import permutation_test_components
    >>> data = make_contrastive_factors(signal_variances=[20, 5, 2], random_state=0)
    >>> permutation_test_components(PCAPlusPlus(), data.X, X_pos=data.X_pos)
    component  alignment  p_value
    0             0.9484   0.0010
    1             0.8532   0.0010
    2             0.6551   0.0010
    3            -0.0917   0.9960
    4            -0.0400   0.9960
    """
    check_count("n_permutations", n_permutations)
    rng = read_seed(random_state)
    projector, pairs = _read_pairs(estimator, X, X_pos, pair_ids)
    settings = projector._settings(pairs)
    if pairs.separate:
        pairs = SideBySide.of(pairs).padded(pairs)
    n_rows = len(pairs.groups)
    batches = np.zeros(n_rows, np.intp)
    if batch_ids is not None:
        batches = read_ids(batch_ids, n_rows, "batch_ids")

    # A row that is alone in its batch has nothing left once the batch is centred.
    is_used = ~find_repeated_views(pairs, batches) & (np.bincount(batches)[batches] > 1)
    if batch_ids is not None:
        pairs = centred_by_batch(pairs, batches)
    if settings.robust and settings.robust != "auto":
        # The fit spares a group that is far as a whole. Here, those spared would align by chance.
        is_used &= ~find_outliers(pairs.tables)
    pairs, batches = pairs.select(is_used), batches[is_used]
    is_held_out = find_held_out(pairs.groups, batches)
    sample = PairSample.of(pairs)
    _require_independent(sample)

    fitted = _fit(projector, settings, pairs.select(~is_held_out))
    warn_of_data(pairs, sample, settings, fitted.choice.shrinkage)
    views = _projected_views(fitted, pairs.select(is_held_out), batches[is_held_out])
    alignments, p_values = alignments_and_p_values(*views, n_permutations, rng)
    return ResultTable(
        {"component": k, "alignment": float(alignments[k]), "p_value": float(p_values[k])}
        for k in range(len(p_values))
    )


def _read_pairs(estimator: Any, X: Any, X_pos: Any, pair_ids: Any) -> tuple[PairProjector, Pairs]:
    projector = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not isinstance(projector, PairProjector):
        raise ValueError(
            "estimator must be a PCAPlusPlus or a PCAPlus, or a Pipeline that ends in one; got "
            f"{estimator!r}."
        )
    if X_pos is None and pair_ids is None and projector.augment is None:
        raise ValueError(
            "Pass X_pos or pair_ids, or give the estimator an augment. The labels of many "
            "classes can be the pair_ids. Neighbours cannot be tested: they align by construction."
        )
    if projector is not estimator and len(estimator) > 1:
        # These steps never see the pairing, so they may see all rows.
        ahead = clone(estimator[:-1]).fit(X)
        if X_pos is not None:
            widths = tuple(getattr(view, "shape", ())[1:] for view in (X, X_pos))
            if all(widths) and are_separate(X, X_pos, projector.separate_views, widths):
                projector = clone(projector).set_params(separate_views=True)
            else:
                X_pos = ahead.transform(X_pos)
        X = ahead.transform(X)
    table = read_matrix(X, projector.backend)
    pairs = projector._read_pairs(X, table, None, X_pos, pair_ids)
    require_pairs(pairs, to_fit=True)
    return projector, pairs


def _require_independent(sample: PairSample) -> None:
    if sample.autocorrelation or sample.has_dependent_runs():
        raise ValueError(
            "Consecutive pairs depend on each other, which would make the p-values far too small. "
            "From a time series, keep only rows that lie far enough apart, such as X[::20]. Give "
            "each run of rows that were measured together one of the batch_ids. Only if the rows "
            "are independent, and merely sorted, shuffle them."
        )


def _fit(projector: PairProjector, settings: Settings, pairs: Pairs) -> Projection:
    """Solve as ``fit`` does, less its warnings of what is shared: the test answers that."""

    solver = pick_solver(pairs, settings, projector.solver)

    def solved(settings: Settings) -> Projection:
        solutions, _ = solve(pairs, settings, solver, read_seed(projector.random_state))
        return as_components(pairs, solutions, settings, None)

    if settings.robust == "auto":
        pairs = pairs.select(~find_faults(pairs, settings))
    if settings.scaling == "denoise":  # it spans the same space, but mixes the components
        settings = replace(settings, scaling="whiten")
    if settings.n_components == "auto":
        settings = replace(settings, n_components=solved(settings).filters.shape[1] + _BEYOND_AUTO)
    return solved(settings)


def _projected_views(
    fitted: Projection, pairs: Pairs, batches: Indices
) -> tuple[HostArray, Indices, Indices]:
    """Stack the views' components on the host, and return them with their instances and strata."""
    n_views = len(pairs.tables)
    Z = np.vstack([project_on_host(table, fitted.mean, fitted.filters) for table in pairs.tables])
    # X and X_pos may follow different laws, so a row of one never takes the place of the other's.
    strata = np.concatenate([batches * n_views + view for view in range(n_views)])
    return Z, np.tile(pairs.groups, n_views), strata
