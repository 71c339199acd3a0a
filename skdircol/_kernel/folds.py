"""Holding labelled rows out in folds, for the fits that have no leave-one-out formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.labelled import LabelledRows
from .._blocks.groups import count_groups, deal_groups_to_folds
from .._calibration.class_size import with_scores_for_sets
from .._calibration.temperature import LeftOutScores
from .._input.labels import by_first_appearance
from ..backends import HOST, Array, Indices, Mask, move
from .training import as_left_out, draw_evenly

# Neighbours in the deal are of one class, so this order reaches the most classes first.
_FOLDS = (0, 2, 1, 3)
# Each fold costs a fit, so no more are run once enough rows are held out. A fit's time grows with
# the classes, so with many of those, fewer rows are enough.
_LEAST_ROWS, _MOST_ROWS, _MOST_SCORES = 500, 2000, 500_000


@dataclass(frozen=True)
class Folds:
    """For each fold, the rows whose labels are ``known``, and the rows that are ``scored``.

    A class that lies wholly in one fold ``stays`` in, so that all fits know all classes. Its rows
    are then not held out, and count for nothing.
    """

    known: list[Mask]
    scored: list[Indices]
    stays: Mask

    @classmethod
    def of(cls, rows: LabelledRows, rng: np.random.Generator) -> Self:
        assert rows.keys is not None  # `merge_and_group` gives each row one
        groups = np.arange(len(rows.codes)) if rows.groups is None else rows.groups
        # By value, so that neither the order of the rows nor the names of the labels matter.
        order, folds = np.argsort(rows.keys, kind="stable"), np.empty_like(groups)
        codes = by_first_appearance(rows.codes[order])[1]
        folds[order] = deal_groups_to_folds(codes, groups[order], len(_FOLDS))
        stays = count_groups(rows.codes, folds) == 1
        can_leave = ~stays[rows.codes]
        if not can_leave.any():  # so the scores are those of one fit, on its own rows
            return cls([~can_leave], [draw_evenly(rows.codes, _MOST_ROWS, rng)], stays)
        enough = np.clip(_MOST_SCORES // len(rows.classes), _LEAST_ROWS, _MOST_ROWS)
        known: list[Mask] = []
        scored: list[Indices] = []
        for fold in _FOLDS:
            members = np.flatnonzero((folds == fold) & can_leave)
            if len(members) and sum(map(len, scored)) < enough:
                scored.append(members[draw_evenly(rows.codes[members], _MOST_ROWS, rng)])
                known.append(~(np.isin(groups, groups[scored[-1]]) & can_leave))
        return cls(known, scored, stays)

    def left_out(self, rows: LabelledRows, scores: Sequence[Array]) -> LeftOutScores:
        """Gather on the host the scores that each fold's fit gave to its ``scored`` rows."""
        on_host = np.concatenate([move(part, HOST) for part in scores])
        held_out = as_left_out(on_host, rows, np.concatenate(self.scored))
        weights = held_out.weights * ~self.stays[held_out.codes]
        return replace(held_out, weights=weights, is_single=self.stays)


def with_sets_from_folds(held_out: LeftOutScores, rows: LabelledRows) -> LeftOutScores:
    """A class's known rows take over the weight of its others, which is half the correction."""
    return with_scores_for_sets(held_out, rows.codes, rows.groups, strength=0.5)
