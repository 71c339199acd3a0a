"""What a fitted kernel classifier keeps, and the training rows that it can point to."""

import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base.entry_point import entry_point
from .._base.labelled import LabelledRows
from .._blocks.records import ON_HOST, move_record, stored
from .._blocks.rows import Rows, Table, result_dtype
from .._calibration.calibration import Calibration, calibrate
from .._calibration.shares import PoolScores, estimate_shares, meet_priors
from .._dependence.fingerprints import ExactFingerprints, Fingerprints
from .._input.arguments import check_count
from .._kernel.kernel import Kernel, KernelRule
from .._kernel.kernel_fit import KernelFit
from ..backends import HOST, Array, HostArray, Indices, backend_of, move
from .classifier import ScoringClassifierMixin


@stored
@dataclass(frozen=True)
class KernelState:
    """What a fitted kernel classifier answers from.

    `kneighbors` searches the first landmarks of ``neighbors``, or else of a rule that is not
    compact. ``positions`` has their places in the fitted X. skdircol 0.2 did not keep those.
    ``revealed`` has the classes of which a compact rule gives a row away.
    """

    classes: HostArray = field(metadata=ON_HOST)
    counts: HostArray = field(metadata=ON_HOST)
    rule: KernelRule
    calibrated: Calibration
    priors: HostArray | None = field(metadata=ON_HOST)
    fingerprints: Fingerprints | ExactFingerprints
    positions: Indices | None = None
    neighbors: Kernel | None = None
    revealed: HostArray = field(default_factory=partial(np.zeros, 0), metadata=ON_HOST)

    @classmethod
    def of(
        cls,
        fit: KernelFit,
        samples: LabelledRows,
        priors: HostArray | str,
        fingerprints: Fingerprints,
        counts: HostArray,
        pool: PoolScores | None = None,
    ) -> Self:
        """Calibrate a fit on the ``samples``. ``priors`` is from `read_kernel_priors`."""
        classes, given, weighting = samples.classes, None, None
        if not isinstance(priors, str):
            given, weighting = priors, meet_priors(fit.left_out, priors, pool)
        elif priors == "empirical":  # These counts are noisy, so a pool is not made to match them.
            given = counts / counts.sum()
            weighting = meet_priors(fit.left_out, given, None)
        elif priors == "auto":
            weighting = estimate_shares(fit.left_out, np.bincount(samples.codes), pool)
        pool_scores = None if pool is None else pool.scores
        calibrated = calibrate(fit.left_out, classes, given, pool_scores, weighting)
        shares = None if weighting is None else weighting.shares
        known_rows = fingerprints, fit.positions, fit.neighbors, classes[fit.revealed]
        return cls(classes, counts, fit.rule, calibrated, shares, *known_rows)

    @property
    def remembered(self) -> Fingerprints | ExactFingerprints:
        return self.fingerprints

    def attributes(self, table: Table, y: Any) -> dict[str, Any]:
        """Return the fitted attributes that `ScoringClassifierMixin` reads."""
        return {
            "_state": move_record(self, table.input_backend),
            "classes_": backend_of(y).asarray(self.classes),
            "class_counts_": table.input_backend.asarray(self.counts.copy()),
        }


class KernelClassifierMixin(ScoringClassifierMixin):
    """The methods that need a `KernelState`."""

    _state: KernelState
    class_counts_: Array

    @property
    def class_prior_(self) -> Array:
        """The share of each class that is expected in use: given, or estimated."""
        check_is_fitted(self, "class_counts_")
        priors, n_classes = self._state.priors, len(self._state.classes)
        shares = np.full(n_classes, 1 / n_classes) if priors is None else priors.copy()
        return backend_of(self.class_counts_).asarray(shares)

    @entry_point
    def kneighbors(self, X: Any, n_neighbors: int = 3) -> tuple[Array, Array]:
        """Return the labelled training rows that are nearest to each row, in the learned space.

        They weigh most in the row's scores, so they show why it got its answer, and often which
        label to correct. The answer is not their vote, and can differ from it.

        Only rows that the model stores can be found: the first of each set of copies, and with
        over 3,000 distinct rows, or with ``n_landmarks``, perhaps a sample. A `FewShotClassifier`
        with ``compact=True`` stores none.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            A Dask array is computed.
        n_neighbors : int, default=3

        Returns
        -------
        distances : array of shape (n_samples, n_neighbors)
            Rising. Rows have unit length in that space, so distances lie between 0 and 2. After a
            fit in float32, one below 0.002 is rounding.
        positions : int array of shape (n_samples, n_neighbors)
            In the X that was fitted, counted from 0 whatever a frame's index is.
        """
        check_count("n_neighbors", n_neighbors)
        table, _ = self._read("kneighbors", X)
        state = self._state
        kernel, positions = state.neighbors or state.rule.kernel, state.positions
        if state.rule.is_compact and state.neighbors is None:
            raise ValueError(
                "With compact=True the model keeps no training row, so it has no neighbours to "
                "return. Fit one with compact=False to look them up."
            )
        if positions is None:
            raise ValueError(
                f"This {type(self).__name__} was fitted by skdircol 0.2, which did not keep the "
                "positions of its rows. Refit it."
            )
        if n_neighbors > len(positions):
            raise ValueError(
                f"n_neighbors={n_neighbors} is more than the {len(positions):,} distinct labelled "
                "rows that this model stores."
            )
        search = partial(_nearest_landmarks, kernel, len(positions), n_neighbors)
        parts = table.reduce(search, operator.add)
        squares, columns = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((columns, squares))
        distances = np.sqrt(np.take_along_axis(squares, order, axis=1).clip(0))
        nearest = positions[np.take_along_axis(columns, order, axis=1)]
        backend = table.input_backend
        return backend.asarray(distances, result_dtype(table, backend)), backend.asarray(nearest)


def _nearest_landmarks(
    kernel: Kernel, n_labelled: int, k: int, rows: Rows
) -> list[tuple[HostArray, Indices]]:
    """Return the squared distances to the k nearest labelled landmarks, and which those are."""
    xp, cosines, columns = rows.backend.xp, [], []
    # The terms of a small distance cancel, and its root would magnify their rounding.
    for block in kernel.doubled_cosines(replace(rows, in_float64=True)):
        columns.append(rows.backend.largest(block[:, :n_labelled], k))
        cosines.append(xp.take_along_axis(block, columns[-1], axis=1))
    found = xp.concat(cosines)
    rows.require_finite(found)
    return [(2 - move(found, HOST), move(xp.concat(columns), HOST))]
