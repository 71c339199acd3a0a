"""What a classifier keeps of its left-out rows: a temperature, and their ranked probabilities."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special

from .._blocks.records import ON_HOST, stored
from .._dependence.fingerprints import ExactFingerprints, Fingerprints
from ..backends import HostArray, Indices, Mask
from .temperature import LeftOutScores, fit_temperature


@stored
@dataclass(frozen=True)
class Calibration:
    """What turns class scores into probabilities and label sets.

    Probabilities are ``softmax(scores / temperature + log priors)``. ``log_probabilities`` are
    those that left-out rows gave to their own label, rising. ``shares[i]`` is the share of rows
    that a set misses if it cuts just above entry i. Both are empty if no row could be left out.
    ``fingerprints`` are of some training rows, by which a certificate recognises them.

    ``n_groups`` counts the independent rows among those left out, if that is not all of them.
    ``uncalibrated`` has the labels of the classes of which no row could be left out.
    ``is_clumped`` tells that the rows seemed to lie in groups that were not given.
    ``classes[codes]`` is the label of each entry. skdircol 0.2 did not keep that.
    """

    temperature: float
    log_probabilities: HostArray = field(metadata=ON_HOST)
    shares: HostArray = field(metadata=ON_HOST)
    fingerprints: Fingerprints | ExactFingerprints | None
    is_carried_over: bool = False
    n_groups: int | None = None
    uncalibrated: HostArray = field(default_factory=partial(np.zeros, 0), metadata=ON_HOST)
    is_clumped: bool = False
    classes: HostArray | None = field(default=None, metadata=ON_HOST)
    codes: Indices | None = None

    @property
    def n_independent(self) -> int:
        return self.n_groups or len(self.shares)

    def threshold(self, confidence: float, shares: HostArray | None = None) -> float:
        """Return the least log probability that puts a class in a set of this coverage.

        ``shares`` replaces the calibration's own, to count the misses in another way.
        """
        n_rows, n = max(len(self.shares), 1), max(self.n_independent, 1)
        # A new group may be missed whole, and is one of n + 1. With equal weights and no groups,
        # this gives the floor(α(n + 1))-th lowest, for α = 1 - confidence.
        allowed = ((1 - confidence) * (n + 1) - 1) / n + 1 / n_rows
        rank = np.searchsorted(self.shares if shares is None else shares, allowed + 1e-12)
        return float(self.log_probabilities[rank - 1]) if rank else -math.inf

    def capped_by(self, unlabelled_scores: HostArray, priors: HostArray | None) -> Self:
        """Lower each threshold that would leave more of these rows' sets empty than it may miss.

        An empty set is a miss whatever the label is. This helps where the labelled rows are easier
        than the others, as the typical rows of a first batch are.
        """
        logits = unlabelled_scores / self.temperature + (0.0 if priors is None else np.log(priors))
        best = special.log_softmax(logits.astype(float), axis=1).max(axis=1)
        caps = np.quantile(best, np.minimum(self.shares, 1))
        return replace(self, log_probabilities=np.minimum(self.log_probabilities, caps))

    def carried_over(self, then: HostArray, now: HostArray) -> Self:
        """Allow for a change in the share of each class, from ``then`` to ``now``.

        At worst, every row of a class that had no share is missed, and all other misses lie in the
        class whose share has grown most.
        """
        if np.allclose(then, now, rtol=1e-9, atol=0):
            return self
        unseen = now[then == 0].sum()
        growth = np.max(now[then > 0] / then[then > 0], initial=0)
        return replace(self, shares=unseen + growth * self.shares, is_carried_over=True)


def calibrate(
    left_out: LeftOutScores,
    classes: HostArray,
    is_single: Mask,
    priors: HostArray | None,
    fingerprints: Fingerprints | ExactFingerprints | None,
    is_clumped: bool = False,
    ranked_scores: HostArray | None = None,
) -> Calibration:
    """Fit the temperature, and rank the left-out rows by the probability of their own label.

    ``is_single`` marks the classes that have only one row, or one group, to leave out.
    ``ranked_scores`` replaces the rows' scores in the ranking, and so in the label sets alone.
    """
    unknown_share = float(np.average(is_single, weights=priors))
    temperature, _ = fit_temperature(left_out, unknown_share=unknown_share)
    if not left_out.weights.any():
        return Calibration(
            temperature, np.zeros(0), np.zeros(0), fingerprints, is_clumped=is_clumped
        )
    scores = left_out.scores if ranked_scores is None else ranked_scores
    logits = scores / temperature + (0.0 if priors is None else np.log(priors))
    own = special.log_softmax(logits, axis=1)[np.arange(len(logits)), left_out.codes]
    order = np.argsort(own, kind="stable")
    order = order[left_out.weights[order] > 0]
    shares = np.cumsum(left_out.balanced_weights(priors)[order])
    n_groups = None
    if left_out.groups is not None:
        n_groups = len(np.unique(left_out.groups[order] * len(classes) + left_out.codes[order]))
    return Calibration(
        temperature,
        own[order].astype(float),
        shares,
        fingerprints,
        n_groups=n_groups,
        uncalibrated=classes[is_single],
        is_clumped=is_clumped,
        classes=classes,
        codes=left_out.codes[order],
    )
