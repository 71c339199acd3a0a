"""The alignment, on one fold, of components that were solved on the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._moments.view_moments import ViewMoments
from ..backends._base import Array, Backend
from ..backends._select import HOST, move
from .components import Spectrum, alignments
from .subspaces import orthonormalised


@dataclass(frozen=True)
class Fold:
    """A training spectrum, and the held-out moments on its axes."""

    spectrum: Spectrum
    total: Array
    shared: Array
    n_groups: int
    n_links: int
    n_training_links: int

    @classmethod
    def of(
        cls,
        backend: Backend,
        training: ViewMoments,
        held_out: ViewMoments,
        most: int,
        rounding: float,
    ) -> Fold:
        spectrum = Spectrum.of(backend, training, most, rounding)
        # About the training mean: a small fold's own mean would take alignment away.
        held_out = held_out.about(training)
        total, shared = (
            spectrum.axes.T @ (S @ spectrum.axes) for S in (held_out.total, held_out.shared)
        )
        return cls(spectrum, total, shared, held_out.n_groups, held_out.n_links, training.n_links)

    @property
    def null_variance(self) -> float:
        """The variance of a held-out alignment between unrelated views."""
        return 2 * self.n_groups / ((self.n_groups + self.n_links) * self.n_links)

    def alignments(self, truncation: int, ridge: float, k: int, *, net: bool) -> NDArray[Any]:
        """Return the training and held-out alignment of k components, padded with zeros."""
        result = np.zeros((2, k))
        if self.spectrum.rank:
            _, filters = self.spectrum.solve(truncation, ridge, k)
            training = move(self.spectrum.alignments(filters), HOST)
            can_smear = 2 * truncation > self.n_training_links
            held_out = self._net(filters) if net and can_smear else self._plain(filters)
            result[:, : len(training)] = training, held_out
        return result

    def _plain(self, filters: Array) -> NDArray[Any]:
        s = filters.shape[0]
        return np.asarray(move(alignments(filters, self.total[:s, :s], self.shared[:s, :s]), HOST))

    def _net(self, filters: Array) -> NDArray[Any]:
        """Judge each component by what it adds, on the held-out views, to those before it.

        With few pairs for the axes, one signal can be smeared over many components.
        """
        backend, (s, k) = self.spectrum.backend, filters.shape
        xp, total = backend.xp, self.total[:s, :s]
        # More regressors than this would leave too little of the fold.
        n_first = min(k, max(1, min(self.n_groups, self.n_links) // 2))
        first = filters[:, :n_first]
        inner = first.T @ (total @ first)
        # The jitter admits components that are constant, or alike, on this fold.
        jitter = float(xp.finfo(inner.dtype).eps) ** 0.75 * float(xp.linalg.trace(inner)) or 1.0
        first = orthonormalised(
            backend,
            first,
            inner + jitter * xp.eye(n_first, dtype=inner.dtype, device=backend.device),
        )
        if n_first < k:
            rest = filters[:, n_first:]
            first = xp.concat([first, rest - first @ ((total @ first).T @ rest)], axis=1)
        net = np.clip(self._plain(first), -1, 1)
        # By chance, each regressor also takes a degree of freedom, from between or within groups.
        shares = np.stack([1 + net, 1 - net]) / 2
        regressors = shares * (np.arange(k) < n_first)
        lost = (np.cumsum(regressors, axis=1) - regressors) / np.maximum(
            [[self.n_groups], [self.n_links]], 2
        )
        between, within = shares / (1 - lost)
        return np.asarray((between - within) / (between + within))
