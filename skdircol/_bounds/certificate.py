"""An upper limit on an error that holds with a stated confidence."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
    """An upper limit on an error, which holds with a stated confidence.

    Attributes
    ----------
    upper : float
        The limit.
    error : float
        The error that was observed.
    confidence : float
        The least probability, over the draw of the rows, that the limit holds.
    n_trials : int
        The independent trials behind it: held-out rows, or disjoint support sets.
    n_shots : int or None
        The shots that it speaks of; None for a fitted model.
    """

    upper: float
    error: float
    confidence: float
    n_trials: int
    n_shots: int | None = None

    def __repr__(self) -> str:
        subject, trials = "this fitted model's error", "held-out rows"
        if self.n_shots is not None:
            subject = f"the expected class-balanced {self.n_shots}-shot error of nearest centroid"
            trials = "disjoint support sets"
        return (
            f"Certificate(with {100 * self.confidence:.12g}% confidence, {subject} is at most "
            f"{math.ceil(1e4 * self.upper) / 1e4:.4f}; observed {self.error:.4f} on "
            f"{self.n_trials:,} {trials}; assumes i.i.d. rows that no fit has seen)"
        )
