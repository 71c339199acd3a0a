"""The share of each class that is expected in use."""

from typing import Any

import numpy as np

from ..backends import HOST, HostArray, move
from .arguments import brief
from .per_class import by_label, read_per_class


def read_priors(priors: Any, classes: HostArray, counts: HostArray) -> HostArray | None:
    """Return nearest centroid's shares, or None for equal ones."""
    read = _read(priors, classes, ["uniform", "empirical"])
    if isinstance(read, str):
        return counts / counts.sum() if read == "empirical" else None
    return read


def read_kernel_priors(priors: Any, classes: HostArray) -> HostArray | str:
    return _read(priors, classes, ["auto", "uniform", "empirical"])


def _read(priors: Any, classes: HostArray, options: list[str]) -> HostArray | str:
    """Return one of the options, or shares that sum to 1."""
    wanted = (
        f"priors must be {', '.join(map(repr, options))}, or one positive number for each class"
    )
    if isinstance(priors, str):
        if priors not in options:
            raise ValueError(f"{wanted}; got {priors!r}.")
        return priors
    shares = read_per_class(priors, classes, "priors")
    if shares.dtype.kind not in "iuf" or not np.all((shares > 0) & np.isfinite(shares)):
        raise ValueError(f"{wanted}; got {brief(priors)}.")
    if shares.shape != classes.shape:
        raise ValueError(
            f"priors has shape {shares.shape} for {len(classes)} classes. Give a dict by label, "
            "or one number for each class, in sorted order; with partial_fit, name them all "
            "in classes."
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
