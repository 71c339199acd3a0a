"""Recognising a row by its fingerprint, to find its copies."""

import operator
from dataclasses import replace

import numpy as np

from ..backends import HOST, HostArray, Indices, move
from .products import centred_products
from .rows import Rows, Table

# Large odd multipliers, which mix two numbers into one hash.
_MIX_PRODUCTS, _MIX_CLASS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)


def fingerprints(table: Table) -> HostArray:
    """Return a hash of each row: equal for equal rows, and almost never otherwise.

    It also refuses NaN and infinity.
    """
    return np.concatenate(table.reduce(_fingerprint_part, operator.add))


def first_copies(hashes: HostArray, codes: Indices) -> Indices:
    """Return, for each row, the first row with the same fingerprint and class; perhaps itself."""
    keys = hashes + codes.astype(np.uint64) * _MIX_CLASS
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[inverse])


def _fingerprint_part(rows: Rows) -> list[HostArray]:
    """Hash the products of each row with two random directions."""
    n_features, xp = rows.shape[1], rows.backend.xp
    # NumPy keeps this generator's stream fixed, so stored fingerprints stay comparable.
    directions = np.random.RandomState(0).uniform(1, 2, (n_features, 2))
    rows = replace(rows, in_float64=True)
    blocks = centred_products(rows, np.zeros(n_features), directions)
    products = move(xp.concat([block for block, _ in blocks]), HOST, np.float64)
    rows.require_finite(products)
    # The last 12 bits depend on the order of a sum, so round them off. Adding 0 turns -0 into 0.
    bits = ((products + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    return [bits[:, 0] * _MIX_PRODUCTS + bits[:, 1]]
