"""Estimates and intervals for rates among all rows of a table, from a stratified sample of them.

The rows of a stratum that were not drawn are simulated from those that were, by the Bayesian
bootstrap for a finite population (Pólya's urn). doc/theory.rst has the steps.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..backends import HostArray, Indices, Mask

# So many simulations fall outside an interval, unless that takes more than the most.
_OUTSIDE, _MOST_SIMULATIONS = 200, 20_000
_LEAST_CONCENTRATION = 0.1
# Each end of an interval allows for this much of one more row, as Jeffreys' interval does.
_ADDED = 0.5


@dataclass(frozen=True)
class Survey:
    """A sample, counted by *cell*: the drawn rows of one stratum that are alike.

    ``strata`` and ``counts`` have an entry for each cell, and ``n_drawn`` and ``n_hidden`` one for
    each stratum. ``simulated[cell]`` has the hidden rows that each simulation puts in the cell.
    """

    strata: Indices
    counts: Indices
    n_drawn: Indices
    n_hidden: Indices
    simulated: HostArray
    level: float

    @classmethod
    def of(cls, strata: Indices, counts: Indices, sizes: Indices, level: float) -> Self:
        """``sizes`` counts all rows of each stratum."""
        rng = np.random.default_rng(0)
        n_drawn = np.bincount(strata, counts).astype(np.intp)
        n_simulations = min(round(_OUTSIDE / (1 - max(level, 0.95))), _MOST_SIMULATIONS)
        simulated = np.empty((len(strata), n_simulations))
        for stratum, (n, size) in enumerate(zip(n_drawn, sizes, strict=True)):
            cells = np.flatnonzero(strata == stratum)
            # With n in place of n - 2, the variance would be (n - 1)/(n + 1) of the unbiased one.
            concentration = max(n - 2, _LEAST_CONCENTRATION)
            shares = rng.dirichlet(concentration * counts[cells] / n, n_simulations)
            simulated[cells] = rng.multinomial(size - n, shares).T
        return cls(strata, counts, n_drawn, sizes - n_drawn, simulated, level)

    def rate(
        self, is_hit: Mask, is_miss: Mask, can_hit: Mask, can_miss: Mask
    ) -> tuple[float, float, float]:
        """Return the estimate of ``hits / (hits + misses)``, and the ends of its interval.

        The first two masks are of cells. The others tell which strata could hold such rows. With
        neither in the sample, the estimate is NaN.
        """
        totals = self.counts * (1 + self.n_hidden / self.n_drawn)[self.strata]
        hits, misses = totals[is_hit].sum(), totals[is_miss].sum()
        if hits + misses == 0:
            return math.nan, 0.0, 1.0
        estimate = float(hits / (hits + misses))
        low = 1 - self._upper(is_miss, is_hit, can_miss)
        high = self._upper(is_hit, is_miss, can_hit)
        return estimate, min(low, estimate), max(high, estimate)

    def _upper(self, is_hit: Mask, is_miss: Mask, can_hit: Mask) -> float:
        """Simulate as if part of one more row were drawn, of the kind that most raises the rate.

        Without it, a kind of row that the sample lacks would be taken not to exist.
        """
        rng = np.random.default_rng(1)
        stratum = self._most_raising(is_hit, is_miss, can_hit)
        n_hidden, is_inside = self.n_hidden[stratum], self.strata == stratum
        shares = rng.beta(_ADDED, self.n_drawn[stratum], self.simulated.shape[1])
        added = rng.binomial(n_hidden, shares)

        def total(cells: Mask) -> HostArray:
            displaced = self.simulated[cells & is_inside].sum(axis=0) * added / max(n_hidden, 1)
            return np.asarray(self.counts[cells].sum() + self.simulated[cells].sum(0) - displaced)

        hits = total(is_hit) + can_hit[stratum] * added
        return float(np.quantile(hits / (hits + total(is_miss)), (1 + self.level) / 2))

    def _most_raising(self, is_hit: Mask, is_miss: Mask, can_hit: Mask) -> int:
        """Return the stratum where one more row, a hit or else neither kind, adds most."""
        hits, misses = (np.bincount(self.strata, self.counts * c) for c in (is_hit, is_miss))
        # The rows that a drawn one stands for, now and with the added row, which is not counted.
        now, then = 1 + self.n_hidden / self.n_drawn, 1 + self.n_hidden / (self.n_drawn + _ADDED)
        all_hits = hits @ now + hits * (then - now) + can_hit * _ADDED * (then - 1)
        all_misses = misses @ now + misses * (then - now)
        return int(np.argmax(all_hits / (all_hits + all_misses)))
