"""From the scores of several tags to their probabilities and thresholds. See doc/theory.rst."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from .._blocks.records import stored
from ..backends import Array, HostArray, backend_of, move
from .offsets import independent_weights
from .temperature import LeftOutScores

# Normal priors: on the coefficients that all tags share, and on one tag's departures from them.
_MEANS, _SCALES = np.array([-1.0, 1, 6, 2, -2]), np.array([3, 0.5, 10, 2, 5])
_OWN_SCALES = np.array([0.2, 0.3])
# The greatest logit. A tag that all labelled rows have gets it, and one that none has its opposite.
_SURE = 15.0
# A tag's threshold moves so far, in logarithms, from the best for all down to the best for itself.
_FOR_RARE_TAGS = 0.3
_MOST_SCORES = 2**20


@stored
@dataclass(frozen=True)
class TagLink:
    """For ``s = scores - means``, the logits are ``slopes * s + intercepts + by_top * max(s)``."""

    means: Array
    slopes: Array
    intercepts: Array
    by_top: Array

    @classmethod
    def fit(cls, left_out: LeftOutScores, tags: Any, by_tag: bool = True) -> tuple[Self, float]:
        """Return the link, and the log loss of its shared part. ``tags`` are all training rows'."""
        n, counts = tags.shape[0], tags.sum(axis=0)
        rows = slice(None, None, 1 + left_out.scores.size // _MOST_SCORES)
        labels, weights = left_out.tags[rows].toarray(), independent_weights(left_out)[rows]
        # The ridge shrinks the mean scores to this part of the shares, which a left-out row lowers.
        part = np.clip(left_out.scores.mean() * n / max(counts.mean(), 1e-9), 0, 1)
        s = left_out.scores[rows] - part * (counts - labels) / (n - 1)
        # Without its one row a tag is unknown, so its left-out scores say nothing.
        varies, used = (counts > 0) & (counts < n), (counts > 1) & (counts < n - 1)
        odds = special.logit(np.where(varies, counts / n, 0.5))[:, None]
        gains = np.cosh(odds / 2)  # a rare tag's scores are low
        s, top, labels = s.T[used], s.max(axis=1), labels.T[used]

        inputs = np.stack(np.broadcast_arrays(1, odds[used], s, gains[used] * s, top))
        inputs, all_weights = inputs.reshape(1, 5, -1), np.tile(weights, len(s))
        (w,), logits = _logistic(inputs, labels.ravel(), all_weights, _MEANS @ inputs, _SCALES)
        w, logits = w + _MEANS, logits.reshape(s.shape)
        loss = np.sum((np.logaddexp(0, logits) - labels * logits) @ weights) / len(weights)
        slopes = np.maximum(w[2] + w[3] * gains[:, 0], 0) * varies
        intercepts = np.where(varies, w[0] + w[1] * odds[:, 0], np.where(counts, _SURE, -_SURE))

        if by_tag:
            inputs = np.stack(np.broadcast_arrays(1, slopes[used, None] * s), axis=1)
            own, _ = _logistic(inputs, labels, weights, logits, _OWN_SCALES)
            intercepts[used] += own[:, 0]
            slopes[used] *= 1 + own[:, 1]
        return cls(part * counts / n, slopes, intercepts, w[4] * varies), float(loss)

    def probabilities(self, scores: Array) -> Array:
        backend, xp = backend_of(scores), backend_of(scores).xp
        parts = self.means, self.slopes, self.intercepts, self.by_top
        means, slopes, intercepts, by_top = (move(A, backend, scores.dtype) for A in parts)
        s = scores - means
        logits = slopes * s + intercepts + by_top * xp.max(s, axis=1, keepdims=True)
        return 1 / (1 + xp.exp(-xp.clip(logits, -_SURE, _SURE)))

    def thresholds(self, scores: HostArray) -> HostArray:
        """Return where to cut each tag for rows like these, in numbers that float32 holds."""
        varies, p = np.abs(self.intercepts) != _SURE, self.probabilities(scores.astype(float))
        common = _best_cuts(p[:, varies].reshape(-1, 1))
        cuts = common * np.minimum(_best_cuts(p) / common, 1) ** _FOR_RARE_TAGS
        return np.where(varies, cuts, 0.5).astype(np.float32)


def _best_cuts(probabilities: HostArray) -> HostArray:
    """The cut of a column with the greatest expected F1 lies at half of that F1."""
    hits = np.cumsum(np.sort(probabilities, axis=0)[::-1], axis=0)
    return np.asarray(np.max(hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1]), axis=0))


def _logistic(
    inputs: HostArray, labels: HostArray, weights: HostArray, start: HostArray, scales: HostArray
) -> tuple[HostArray, HostArray]:
    """Fit a stack of regressions ``start + w @ inputs`` by Newton's method. Return w and logits."""
    w, logits = np.zeros((len(inputs), len(scales))), start
    for _ in range(100):
        p = special.expit(logits)
        gradients = inputs @ (weights * (p - labels))[..., None] + (w / scales**2)[..., None]
        hessians = (inputs * (weights * p * (1 - p))[..., None, :]) @ inputs.mT
        steps = np.linalg.solve(hessians + np.diag(scales**-2), gradients)
        changes = (steps.mT @ inputs)[:, 0]
        # The curvature grows only as a logit nears 0, so a step that is cut so lowers the loss.
        inward = np.max(changes * np.sign(logits), initial=1e-9)
        damping = inward / np.log1p(inward)
        w, logits = w - steps[..., 0] / damping, logits - changes / damping
        if np.abs(changes).max(initial=0) < 1e-2:
            break
    return w, logits
