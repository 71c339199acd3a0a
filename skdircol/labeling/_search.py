"""Finding the rows of one class, by relevance feedback on the labels so far."""

from functools import partial
from typing import Any

import numpy as np

from .._blocks.ridge import exact_ridges
from .._blocks.rows import Rows, Table, concat_parts
from .._input.arguments import brief
from .._input.labels import as_classes, format_labels, positions_in, read_labels
from .._kernel.columns import auto_size, local_rows
from .._kernel.kernel import KernelRule
from .._kernel.kernel_fit import MOST_EXACT
from .._kernel.space import Space
from .._kernel.training import draw_evenly
from .._pool.sample import draw_rows
from ..backends import HOST, HostArray, Indices, Mask, move

_RIDGE = 0.3
# So many random rows give the centre of the space.
_CENTRED_ON = 2000


def are_target(labels: HostArray, target: Any) -> Mask:
    """Tell which labels are the target, of which there must be one."""
    classes, codes = np.unique(labels, return_inverse=True)
    if np.ndim(target) > 0:
        raise ValueError(f"target must be one label; got {brief(target)}.")
    label = target.to_numpy() if hasattr(target, "to_numpy") else target  # a pandas timestamp
    wanted = as_classes(read_labels([label], 1, name="target"), classes, "target")
    (code,) = positions_in(classes, wanted, "target")
    if code < 0:
        others = f" It has {format_labels(classes)}." if len(classes) else ""
        raise ValueError(
            f"No row of y has the label target={target!r}.{others} Label one example of the class, "
            "or add its embedded name to X as a row with that label."
        )
    return np.asarray(codes == code)


def likeliest_first(
    table: Table, labelled: Indices, is_target: Mask, excluded: Indices, rng: np.random.Generator
) -> Indices:
    """Order the other rows by kernel ridge regression onto 1 for the target, and 0 for the rest.

    A row that is like no labelled one scores 0, so one example with no counterexample will do.
    """
    kept = draw_evenly(is_target.astype(np.intp), MOST_EXACT, rng)
    known = local_rows(table, labelled[kept])
    some = draw_rows(table.shape[0], excluded, min(auto_size(table), _CENTRED_ON), rng)
    sample = local_rows(table, np.union1d(some, labelled[kept]))
    sample.check_values()
    space = Space.of(sample, whitening=False, robust=True)
    kernel = space.kernel(space.points(known))
    (solver,) = exact_ridges(kernel.matrix(known), np.ones(len(kept)), [_RIDGE])
    rule = KernelRule(kernel, solver.solve(is_target[kept, None]))

    # Every row is scored, as a sample would miss most of a rare class.
    scores = concat_parts(table, partial(_scores, rule))
    others = np.setdiff1d(np.arange(table.shape[0]), np.append(labelled, excluded))
    unreadable = others[~np.isfinite(scores[others])]
    if len(unreadable):
        local_rows(table, unreadable[:1]).require_finite(scores[unreadable])
    return others[np.argsort(-scores[others], kind="stable")]


def _scores(rule: KernelRule, rows: Rows) -> HostArray:
    return np.asarray(move(rule.scores_of(rows)[:, 0], HOST))
