"""Holding out rows for a certificate, when the classifier is fitted on the others."""

import math

import numpy as np

from .._dependence.groups import first_of_each, independent_rows
from ..backends import Indices


def split_rows(
    rows: Indices,
    codes: Indices,
    groups: Indices,
    is_weighted: bool,
    test_size: float,
    rng: np.random.Generator,
) -> tuple[Indices, Indices]:
    """Return the training rows and the held-out ones. A group stays together."""
    groups = groups[rows]
    firsts = np.unique(groups, return_index=True)[1]
    # Groups are numbered by their values, so that a weight of 2 and a row given twice split alike.
    if not is_weighted and len(firsts) == len(rows):
        firsts = np.sort(firsts)
    shuffled = firsts[rng.permutation(len(firsts))]
    # Train on more rows if it takes more to see two classes. That rule reads no held-out label, so
    # the held-out rows stay i.i.d.
    n_for_two_classes = int(np.argmax(codes[rows[shuffled]] != codes[rows[shuffled[0]]])) + 1
    n_training = max(len(firsts) - math.ceil(test_size * len(firsts)), n_for_two_classes)
    if n_training == len(firsts):
        what = "sample(s)" if len(firsts) == len(rows) else "group(s) or distinct row(s)"
        raise ValueError(f"X has {len(firsts)} {what}, too few to fit on some and hold out others.")
    is_training = np.isin(groups, groups[shuffled[:n_training]])
    return rows[is_training], rows[~is_training]


def samples_after_split(
    groups: Indices, given: Indices | None, training: Indices, held_out: Indices
) -> list[Indices]:
    """Return the `independent_rows` after a split. None of the last depends on a training row."""
    samples = independent_rows(groups, given, held_out)
    if given is not None:
        return [samples[0], samples[-1][~np.isin(groups[samples[-1]], groups[training])]]
    # The split keeps copies together, so a common message would be missing from the traffic if it
    # went to training. Its other copies stand in for it.
    repeats = np.setdiff1d(training, first_of_each(training, groups))
    return [np.union1d(samples[0], repeats), samples[-1]]
