"""An upper confidence bound on an error."""

import math
from dataclasses import dataclass, replace
from typing import Any

# A few-shot certificate that is wider than this says how many rows would bring it there.
USEFUL_WIDTH = 0.05
_MOST_NAMED = 20
_FITTED_MODEL = "this fitted model's error"


@dataclass(frozen=True)
class Certificate:
    """An upper bound on an error, which holds with a stated confidence.

    Attributes
    ----------
    upper : float
        The upper confidence bound.
    error : float
        The error that was observed.
    confidence : float
        The least probability, over the draw of the rows, that the bound holds.
    n_trials : int
        The independent trials behind it: held-out rows, or disjoint support sets.
    n_shots : int or None
        The shots that it speaks of; None for a fitted model.
    subject : str or None
        What is bounded, in words. None is a fitted model's error or, with ``n_shots``, the
        expected class-balanced error of nearest centroid on all classes.
    rows_needed : int or None
        For an expected few-shot error whose bound is more than 0.05 above ``error``: an estimate
        of the rows a class that would bring it within 0.05, which tends to be high.
    holds_for_new_rows : bool
        False after an audit of a pool that the model was fitted on: it covers that pool alone.
    never_answered : tuple
        For a model that abstains: its classes that it gave to no answered row, among those that it
        was certified on. A row of such a class is passed over or missed.

    See Also
    --------
    certify, certify_few_shot : The functions that return one.
    """

    upper: float
    error: float
    confidence: float
    n_trials: int
    n_shots: int | None = None
    subject: str | None = None
    rows_needed: int | None = None
    holds_for_new_rows: bool = True
    never_answered: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "never_answered", tuple(self.never_answered))  # JSON gives a list

    def __repr__(self) -> str:
        subject, trials = _FITTED_MODEL, "held-out rows"
        if self.n_shots is not None:
            subject = f"the expected class-balanced {self.n_shots}-shot error of nearest centroid"
            trials = "disjoint support sets"
        scope = "assumes i.i.d. rows that no fit has seen"
        if not self.holds_for_new_rows:
            trials = "of them"
            scope = "new rows are not covered, as the fit may have seen this pool"
        advice = ""
        if self.never_answered:
            advice = f"; it never answers {_listed(self.never_answered)}"
        if self.rows_needed is not None:
            advice = (
                f"; there are too few labelled rows: about {self.rows_needed:,} rows a class would "
                f"bring it within {USEFUL_WIDTH} of the observed error"
            )
        return (
            f"Certificate(with {100 * self.confidence:.12g}% confidence, {self.subject or subject} "
            f"is at most {math.ceil(1e4 * self.upper) / 1e4:.4f}; observed {self.error:.4f} on "
            f"{self.n_trials:,} {trials}; {scope}{advice})"
        )


def _listed(classes: tuple[Any, ...]) -> str:
    shown = ", ".join(map(repr, classes[:_MOST_NAMED]))
    n_more = len(classes) - _MOST_NAMED
    return f"{shown} and {n_more:,} more classes" if n_more > 0 else shown


def qualified(certificate: Certificate, words: str) -> Certificate:
    """Add words to what a certificate says that it bounds."""
    return replace(certificate, subject=(certificate.subject or _FITTED_MODEL) + words)


def by_group(certificate: Certificate) -> Certificate:
    """Say that one row was drawn from each group."""
    return qualified(certificate, ", on a random row of a random group,")
