"""The share of each class that is expected in use."""

from typing import Any

import numpy as np

from ..backends import HOST, HostArray, move
from .arguments import brief
from .per_class import by_label, read_per_class

_WANTED = "priors must be 'uniform', 'empirical', or one positive number for each class"


def read_priors(priors: Any, classes: HostArray, counts: HostArray) -> HostArray | None:
    """Return shares that sum to 1, or None for equal ones."""
    if isinstance(priors, str):
        if priors not in ("uniform", "empirical"):
            raise ValueError(f"{_WANTED}; got {priors!r}.")
        return None if priors == "uniform" else counts / counts.sum()
    shares = read_per_class(priors, classes, "priors")
    if shares.dtype.kind not in "iuf" or not np.all((shares > 0) & np.isfinite(shares)):
        raise ValueError(f"{_WANTED}; got {brief(priors)}.")
    if shares.shape != counts.shape:
        raise ValueError(
            f"priors has shape {shares.shape} for {len(counts)} classes. Give a dict by label, or "
            "one number for each class, in sorted order; with partial_fit, name them all in "
            "classes."
        )
    return np.asarray(shares / shares.sum(dtype=float))


def priors_among(priors: Any, classes: HostArray, listed: HostArray | None) -> Any:
    """Label the priors if they are in the order of ``listed``, the classes before a drop."""
    if listed is None or isinstance(priors, str) or by_label(priors) is not None:
        return priors
    shares = move(priors, HOST)
    if shares.shape != listed.shape or len(listed) == len(classes):
        return priors
    return dict(zip(listed, shares.tolist(), strict=True))
