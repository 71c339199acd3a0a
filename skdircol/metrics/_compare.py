"""The table that ranks representations, and tells whether a lead is real."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._base.any_classifier import count_rows
from .._base.progress import with_progress
from .._base.representations import Representations, read_labelings, read_representations
from .._base.result_table import ResultTable
from .._blocks.rows import Rows
from .._classes.collapse import mean_cdnv
from .._dependence.groups import find_groups, independent_rows
from .._episodes.jackknife import Jackknife, lead_interval
from .._episodes.learner import Learner
from .._episodes.measure import affordable_queries, draw_episodes, fit_for_bounds, mean_error
from .._episodes.pool import pool_of
from .._input.arguments import Seed, brief, check_count, check_flag, check_fraction, fixed_seed
from .._input.containers import column_names
from .._input.indexes import check_index
from .._input.labels import format_labels, read_classes, read_groups
from .._input.matrix import read_local_matrix
from .._input.warn import warn
from .._tags.read import has_tags, read_tags
from ..backends import HostArray, Indices


def compare_representations(
    representations: Representations,
    y: Any,
    *,
    n_shots: int = 5,
    n_ways: int | None = 2,
    method: str = "cantelli",
    debias: bool = True,
    estimator: Any = None,
    groups: Any = None,
    baseline: Any = None,
    level: float = 0.95,
    n_episodes: int = 500,
    random_state: Seed = 0,
    progress: bool = False,
) -> ResultTable:
    """Compare encoders, layers or checkpoints on the same labelled rows.

    Parameters
    ----------
    representations : dict, or iterable of (name, X)
        One matrix for each name, with the same rows in the same order. A generator lets you hold
        one at a time.
    y : array-like of shape (n_samples,), or a dict or data frame of them
        One labeling, or several by name, such as classes and superclasses. Or the ``Y`` of
        `~skdircol.MultiLabelClassifier`: each tag is then a labeling of the labelled rows.
    n_shots : int, default=5
        Each class needs one more row, to query, or two more with a ``baseline``. If a labeling's
        smallest class has too few, its figures are for as many shots as that class allows, with a
        warning.
    n_ways : int or None, default=2
        The classes in a task, for the bound and the error; None is all of them.
    method : str, default="cantelli"
        See `skdircol.theory.pairwise_error_bound`. With many ways, use ``"conditional"``: the
        others reach 1, and then rank nothing.
    debias : bool, default=True
        Correct the moments for the optimism of a small sample, which favours wide
        representations. False gives the published CDNVs.
    estimator : classifier, optional
        The one whose ``error`` is measured, cloned and fitted for each episode; by default nearest
        centroid. The leads are in that error too. The other columns speak of nearest centroid.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together. One row is drawn from each group, as from the copies and
        tight clusters that any representation shows. Of a generator, the first must show them.
    baseline : str or any other name, optional
        The representation that the others are measured against. Name it before you see the table.
    level : float, default=0.95
        How often all the intervals of one table are meant to cover their true leads at once.
    n_episodes : int, default=500
        Every representation is measured on the same episodes. A large episode is scored on a
        sample of about 500 of its queries, and ``std_error`` allows for that.
    random_state : int, Generator, RandomState or None, default=0
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    ResultTable
        One row for each representation and labeling, in the order given, with the columns
        ``representation``, ``labeling``, ``directional_cdnv``, ``cdnv``, ``bound``, ``error`` and
        ``std_error``. Lower is better in each.

        ``std_error`` is that of ``error``, over the draws of both the labelled rows and the
        episodes. The representations share those draws, so a difference is often far more precise.

        A ``baseline`` adds that difference: ``lead``, its error less this row's, between
        ``lead_low`` and ``lead_high``. A positive lead is better, and the baseline's own three are
        0. The interval is approximate, and speaks of these classes and encoders, not of others
        like them.

    See Also
    --------
    skdircol.plotting.LeadDisplay : The leads as a picture.
    skdircol.plotting.CollapseDisplay : The two CDNVs as a picture.
    skdircol.fewshot.forecast_curve : How many labels the winner needs.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.metrics import compare_representations
    >>> X, y = load_digits(return_X_y=True)
    >>> table = compare_representations({"top half": X[:, :32], "whole": X}, y)
    >>> table.sorted("bound")["representation"]
    ['whole', 'top half']
    >>> table = compare_representations({"top half": X[:, :32], "whole": X}, y, baseline="top half")
    >>> [round(table[1][column], 3) for column in ("lead_low", "lead", "lead_high")]
    [0.033, 0.042, 0.051]
    """
    check_flag("debias", debias)
    check_count("n_shots", n_shots)
    check_fraction("level", level)
    has_leads = baseline is not None
    check_count("n_episodes", n_episodes, 2 if has_leads else 1)
    if has_leads and isinstance(representations, Mapping):
        _require_baseline(baseline, list(representations))
    items = read_representations(representations, "pass a dict such as {'mine': X}")
    labelings, labelled = _read_labelings(y, least=3 if has_leads else 2)
    total = len(representations) if isinstance(representations, Mapping) else None
    seed = fixed_seed(random_state)
    table, jackknives, fewer_shots = [], [], {}
    # All are measured on the same rows, so look at every representation that is at hand first.
    kept: dict[Any, Indices] = {}
    for name, X in read_representations(representations, "") if total is not None else ():
        for labeling, labels in labelings.items():
            rows, _, codes = _read(name, X, labeling, labels, groups, y)
            kept[labeling] = _independent(rows, codes, groups, kept.get(labeling, labelled))
    for name, X in with_progress(items, total, "representations", progress):
        for labeling, labels in labelings.items():
            rows, classes, codes = _read(name, X, labeling, labels, groups, y)
            if total is None:
                own = _independent(rows, codes, groups, kept.get(labeling, labelled))
                if len(own) < len(kept.setdefault(labeling, own)):
                    raise ValueError(
                        f"{rows.name} shows copies or tight clusters that the first representation "
                        "does not. Pass a dict, or groups: np.arange(len(y)) for independent rows."
                    )
            rows, pool = pool_of(rows, classes, codes, kept[labeling])
            learner, n_queries = Learner(rows, pool, estimator), affordable_queries(pool, n_ways)
            shots = min(n_shots, max(1, int(pool.sizes.min()) - (2 if has_leads else 1)))
            if shots < n_shots:
                fewer_shots[labeling] = shots, pool.sizes.min()
            episodes = draw_episodes(learner, shots, n_ways, n_episodes, n_queries, seed)
            with rows.backend.active():
                jackknife = Jackknife.of(learner, episodes)
                fitted = fit_for_bounds(rows, pool, [method], debias)
            if has_leads:
                pool.require(shots + 2, "An interval, with a row to query and one to leave out,")
                jackknives.append(jackknife)
            measured = mean_error(jackknife)
            collapse = partial(mean_cdnv, fitted.moments_, pool.sizes, debias=debias)
            table.append(
                {
                    "representation": name,
                    "labeling": labeling,
                    "directional_cdnv": collapse(directional=True),
                    "cdnv": collapse(directional=False),
                    "bound": fitted.error_bound(shots, n_ways=n_ways, method=method),
                    "error": measured.mean,
                    "std_error": measured.std_error,
                }
            )
    if not table:
        raise ValueError("representations and y must each hold at least one entry.")
    if has_leads:
        _require_baseline(baseline, [row["representation"] for row in table[:: len(labelings)]])
        _add_leads(table, jackknives, baseline, level)
    for labeling, (shots, size) in fewer_shots.items():
        spare = "two rows more for an interval" if has_leads else "a row to query"
        warn(
            f"The smallest class of {labeling} has {size} rows, too few for n_shots={n_shots} and "
            f"{spare}. So its bound and error are for n_shots={shots}. Pass that, or drop the "
            "small classes."
        )
    return ResultTable(table)


def _read_labelings(y: Any, least: int) -> tuple[Mapping[Any, Any], Indices | None]:
    """Return the labelings by name, and for tags the labelled rows. A side needs ``least`` rows."""
    is_frame = column_names(y) is not None
    try:
        if not has_tags(y):
            return read_labelings(y), None
        labelled, names, tags = read_tags(y, None, name="y")
    except (TypeError, ValueError):
        if not is_frame:
            raise
        return read_labelings(y), None  # a frame of other labelings
    if is_frame and len(labelled) < count_rows(y) <= 2 * len(labelled):
        warn("Rows of y that are all -1 or NaN are unlabelled. If -1 is a class, pass dict(y).")
    counts = tags.sum(axis=0)
    is_kept = np.minimum(counts, len(labelled) - counts) >= least
    if not is_kept.all():
        warn(f"Too few rows have, or lack, the tags {format_labels(names[~is_kept])}: left out.")
    columns = np.zeros((is_kept.sum(), count_rows(y)), np.int8)
    columns[:, labelled] = tags[:, is_kept].T.toarray()
    return dict(zip(names[is_kept].tolist(), columns, strict=True)), labelled


def _read(
    name: Any, X: Any, labeling: Any, labels: Any, groups: Any, y: Any
) -> tuple[Rows, HostArray, Indices]:
    rows = read_local_matrix(X, "compare_representations", name=f"representations[{name!r}]")
    check_index(**{rows.name: X, "y": y, str(labeling): labels, "groups": groups})
    return rows, *read_classes(labels, rows.shape[0], name=str(labeling))


def _independent(rows: Rows, codes: Indices, groups: Any, among: Indices | None) -> Indices:
    """Return one row of each group, among those that earlier representations have left."""
    given = read_groups(groups, len(codes))
    return independent_rows(find_groups(rows, codes, given), given, among)[-1]


def _require_baseline(baseline: Any, names: list[Any]) -> None:
    # A matrix is a likely slip, and cannot be compared with a name.
    if getattr(baseline, "ndim", 0) or names.count(baseline) != 1:
        raise ValueError(
            f"baseline must be the name of exactly one of the representations, {brief(names)}; "
            f"got {brief(baseline)}."
        )


def _add_leads(
    table: list[dict[str, Any]], jackknives: list[Jackknife], baseline: Any, level: float
) -> None:
    """Add each row's lead over the baseline's row for the same labeling."""
    rows = list(zip(table, jackknives, strict=True))
    baselines = {row["labeling"]: own for row, own in rows if row["representation"] == baseline}
    n_intervals = len(table) - len(baselines)
    for row, own in rows:
        lead = low = high = 0.0
        if row["representation"] != baseline:
            # Bonferroni's share of the misses, so that the intervals hold together.
            own_level = 1 - (1 - level) / n_intervals
            lead, low, high = lead_interval(baselines[row["labeling"]], own, own_level)
        row |= {"lead": lead, "lead_low": low, "lead_high": high}
