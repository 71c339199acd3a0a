"""Prototypes, which stand in for the training rows, and the features of a rule on them.

A *prototype* is the mean of at least `LEAST_ROWS` near points. See doc/theory.rst.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from .._blocks.groups import evenly_spread, ranks_in_groups
from .._blocks.ridge import features_of
from .._blocks.sparse_products import multiplier
from .._input.labels import positions_in
from ..backends import HOST, Array, Indices, backend_of, move
from .kernel import KernelRule, exp_in_place
from .space import Space, unit_length

LEAST_ROWS = 5
MOST_PROTOTYPES = 600
# The kernel exp(2s - 2) of a cosine s has a linear part of this slope.
_SLOPE = 2 * math.exp(-2)
# A prototype is nearer to its own rows than to new ones, so the fit should lean on it less.
_PROTOTYPE_WEIGHT = 0.8
# Added to the diagonal of their kernel. It outweighs rounding, so float32 gives the same features.
_JITTER = 1e-3


@dataclass(frozen=True)
class Features:
    """Features whose inner product is about the kernel, and which need no training row.

    The first are a point's coordinates, for the kernel's linear part. Where the points are fewer
    than their coordinates, those are taken along ``directions`` that span them. The others are
    Nyström's features of the rest of the kernel, with the prototypes as landmarks.
    """

    space: Space
    prototypes: Array
    to_features: Array
    directions: Array | None

    @classmethod
    def of(cls, space: Space, points: Array, sums: Array) -> Self:
        """``sums`` are those of the groups of points that the prototypes stand for."""
        prototypes = unit_length(sums)
        between = _nonlinear_part(prototypes @ prototypes.T)
        to_features = _PROTOTYPE_WEIGHT * features_of(between, least_jitter=_JITTER)
        directions = None
        if points.shape[0] < points.shape[1]:
            directions = points.T @ features_of(backend_of(points).gram(points.T))
        return cls(space, prototypes, to_features, directions)

    @property
    def width(self) -> int:
        linear = self.prototypes if self.directions is None else self.directions
        return int(linear.shape[1] + self.prototypes.shape[0])

    def __call__(self, points: Array, cosines: Array = None) -> Array:
        """``cosines`` replace those between the points and the prototypes, and are written to."""
        cosines = points @ self.prototypes.T if cosines is None else cosines
        linear = points if self.directions is None else points @ self.directions
        parts = [_SLOPE**0.5 * linear, _nonlinear_part(cosines) @ self.to_features]
        return backend_of(points).xp.concat(parts, axis=1)

    def slopes(self, coefficients: Array) -> Array:
        """Return the weights that these coefficients put on a point's coordinates."""
        linear = _SLOPE**0.5 * coefficients[: -self.prototypes.shape[0], :]
        return linear if self.directions is None else self.directions @ linear

    def rule(self, coefficients: Array) -> KernelRule:
        """Return the rule whose scores are the features times these coefficients."""
        on_prototypes = self.to_features @ coefficients[-self.prototypes.shape[0] :, :]
        # The rule applies the whole kernel to the prototypes, so take off its linear part.
        slopes = self.slopes(coefficients) - _SLOPE * (self.prototypes.T @ on_prototypes)
        kernel = self.space.kernel(backend_of(slopes).xp.concat([self.prototypes, slopes.T / 2]))
        return KernelRule(kernel, on_prototypes, is_compact=True)


def cut_into_groups(points: Array, codes: Indices, most: int) -> Indices:
    """Number from 0 at most so many groups of near points, each of `LEAST_ROWS` or more.

    A point joins the nearest seed of its class. A class that is too small joins other classes.
    """
    seeds = _seeds(points, codes, 2 * most)
    members = _nearest_seeds(points, codes, np.arange(len(codes)), seeds)
    while True:
        sizes = np.bincount(members, minlength=len(codes))
        seeds = seeds[np.argsort(-sizes[seeds], kind="stable")]
        spare = seeds[ranks_in_groups(codes[seeds]) > 0]  # a class keeps its largest group
        n_unwanted = max(int(np.sum(sizes[spare] < LEAST_ROWS)), len(seeds) - most)
        if n_unwanted == 0:
            return positions_in(seeds, members)
        # Dissolve only the smaller half of them, as their rows may fill the others.
        dissolved = spare[-n_unwanted // 2 :]
        seeds = seeds[~np.isin(seeds, dissolved)]
        homeless = np.flatnonzero(np.isin(members, dissolved))
        if len(homeless):
            members[homeless] = _nearest_seeds(points, codes, homeless, seeds)


def group_sums(points: Array, members: Indices) -> Array:
    """Return the sum of each group's points. Group -1 is none."""
    rows = np.flatnonzero(members >= 0)
    shape = members.max() + 1, len(members)
    membership = scipy.sparse.csr_array((np.ones(len(rows)), (members[rows], rows)), shape)
    return multiplier(membership, points)(points)


def cosines_as_if_new(points: Array, members: Indices, sums: Array) -> Array:
    """Return the points' cosines with the prototypes, with each point taken out of its own."""
    backend, xp = backend_of(points), backend_of(points).xp
    without_own = unit_length(backend.take(sums, members.clip(0)) - points)
    is_own = backend.asarray(members[:, None]) == backend.asarray(np.arange(sums.shape[0]))
    return xp.where(is_own, xp.vecdot(points, without_own)[:, None], points @ unit_length(sums).T)


def _seeds(points: Array, codes: Indices, most: int) -> Indices:
    """Return every other row of each large class, or fewer, spread evenly along some direction."""
    # The direction comes from the values, so that the order of the rows does not matter.
    heights = move(points @ backend_of(points).xp.max(points, axis=0), HOST)
    order = np.argsort(heights, kind="stable")
    pairs, places = np.divmod(ranks_in_groups(codes[order]), 2)
    is_seed = (places == 1) & (np.bincount(codes)[codes[order]] >= LEAST_ROWS)
    if not is_seed.any():
        return order[:1]
    by_priority = np.argsort(evenly_spread(pairs[is_seed]), kind="stable")
    return np.asarray(order[is_seed][by_priority[:most]])


def _nearest_seeds(points: Array, codes: Indices, rows: Indices, seeds: Indices) -> Indices:
    """Return the nearest seed of each row's class, or of any class if its own has none."""
    backend, xp, best = backend_of(points), backend_of(points).xp, []
    centres, owners = backend.take(points, seeds), backend.asarray(codes[seeds])
    height = max(backend.block_size // len(seeds), 1)
    for block in np.split(rows, range(height, len(rows), height)):
        cosines = backend.take(points, block) @ centres.T
        is_own = backend.asarray(codes[block, None]) == owners
        best.append(xp.argmax(xp.where(is_own, cosines, cosines - 3), axis=1))
    return np.asarray(seeds[move(xp.concat(best), HOST)])


def _nonlinear_part(cosines: Array) -> Array:
    """Return the kernel less its linear part, which is still a kernel. Writes to ``cosines``."""
    exponents = cosines - 1
    exponents *= 2
    result = exp_in_place(exponents)
    cosines *= _SLOPE
    result -= cosines
    return result
