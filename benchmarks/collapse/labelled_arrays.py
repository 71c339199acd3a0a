"""Reading X and y from an .npz file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_arrays(path: Path, min_rows: int) -> tuple[NDArray[np.floating], NDArray[Any]]:
    """Return X and y, which has at least ``min_rows`` rows of each of two or more classes."""
    X, y = _load(path)
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "fiub":
        raise ValueError(f"{path}: X must be a 2-D array of numbers; got {X.dtype} {X.shape}.")
    if y.shape not in [(len(X),), (len(X), 1)]:
        raise ValueError(f"{path}: y must have a label for each of {len(X)} rows; got {y.shape}.")
    if not (is_finite := np.isfinite(X).all(axis=1)).all():
        raise ValueError(f"{path}: X has NaN or infinity, first in row {is_finite.argmin()}.")
    classes, counts = np.unique(y, return_counts=True)
    if len(classes) < 2:
        raise ValueError(f"{path}: y has one class, and at least 2 are needed.")
    if counts.min() < min_rows:
        raise ValueError(
            f"{path}: each class needs at least {min_rows} rows, and class "
            f"{classes[counts.argmin()].item()!r} has {counts.min()}."
        )
    return X.astype(np.result_type(X, np.float32), copy=False), y.ravel()


def read_large_classes(path: Path, min_rows: int) -> tuple[NDArray[np.floating], NDArray[Any]]:
    """Return X and labels from 0, without the classes that have fewer than ``min_rows`` rows."""
    X, y = read_arrays(path, min_rows=1)
    classes, counts = np.unique(y, return_counts=True)
    large = classes[counts >= min_rows]
    if len(large) < 2:
        raise ValueError(f"{path}: at least 2 classes must have {min_rows} rows or more.")
    is_kept = np.isin(y, large)
    return X[is_kept], np.searchsorted(large, y[is_kept])


def _load(path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    how = "Write it with numpy.savez(path, X=X, y=y)."
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as arrays:
                if "X" in arrays and "y" in arrays:
                    return arrays["X"], arrays["y"]
                names = arrays.files
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{path} is not an .npz file, or is damaged. {how}") from error
        except ValueError as error:
            # Unpickling would run code from the file.
            raise ValueError(f"{path}: {error}. Save text labels as y.astype(str).") from error
    raise ValueError(f"{path} must hold arrays named X and y; it holds {names}. {how}")
