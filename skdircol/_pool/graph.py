"""The graph of nearest neighbours, along which the scores of labelled rows spread."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from .._blocks.neighbors import link_both_ways
from .._blocks.rows import Rows
from .._classify.kernel import Kernel
from ..backends import HOST, HostArray, move

_DECAY, _N_STEPS = 0.9, 20


@dataclass(frozen=True)
class Graph:
    """``links`` is ``S = D^-½ W D^-½``, where W joins two rows if either is near the other."""

    links: Any

    @classmethod
    def of(cls, kernel: Kernel, rows: Rows, n_neighbors: int, dtype: Any) -> Self:
        """The rows must be the kernel's landmarks."""
        backend, k = rows.backend, min(n_neighbors + 1, rows.shape[0])
        nearest = backend.xp.concat([backend.largest(block, k) for block in kernel.blocks(rows)])
        links = link_both_ways(np.asarray(move(nearest, HOST), np.intp))
        links = links - scipy.sparse.diags_array(links.diagonal())  # each row found itself too
        scaling = scipy.sparse.diags_array(links.sum(axis=1) ** -0.5)
        return cls((scaling @ links @ scaling).astype(dtype))

    def diffuse(self, values: HostArray) -> HostArray:
        """Return ``S (I - 0.9 S)⁻¹ S values``, to the first terms of its series."""
        start = total = self.links @ (self.links @ values)
        for _ in range(_N_STEPS - 1):
            total = start + _DECAY * (self.links @ total)
        return np.asarray(total)
