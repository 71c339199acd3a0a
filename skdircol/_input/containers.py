"""From the containers that rows arrive in to a matrix on the host, or to a Dask array."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from .._blocks.rows import is_frame, refuse_masked
from ..backends import HOST, HostArray, backend_of
from ..backends._foreign import is_foreign, read_foreign, with_standard_dtype

_NUMERIC_COLUMNS = ("bool", "int", "uint", "float")
_VECTOR_AS_TEXT = re.compile(r"\s*((array|tensor)\()?[\[({]|\s*-?[\d.e-]+[ ,;]+-?[\d.]")
_NESTED_COLUMNS = ("list", "array", "large_list", "fixed_size_list", "struct")


def libraries_of(data: Any) -> set[str]:
    """Return the packages that define the type of ``data`` and its bases."""
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


def is_cudf(data: Any) -> bool:
    """Tell whether ``data`` is a cuDF frame or column, which refuses `numpy.asarray`."""
    return type(data).__module__.startswith("cudf.") and hasattr(data, "to_pandas")


def column_names(data: Any) -> list[Any] | None:
    """Return the names of the columns of a frame or an Arrow table, or None for anything else."""
    if hasattr(type(data), "column_names"):
        return list(data.column_names)
    has_columns = hasattr(type(data), "columns") and getattr(data, "ndim", 2) == 2
    return list(data.columns) if has_columns else None


def named_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and the values of each column. narwhals would refuse a repeated name."""
    for position, name in enumerate(column_names(frame) or ()):
        yield name, frame.iloc[:, position] if hasattr(frame, "iloc") else frame[name]


def is_missing(value: Any) -> bool:
    """Tell whether a cell holds None, NaN, NaT, pandas' NA or NumPy's masked constant."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(value, float | np.generic) and bool(value != value)


def as_host_matrix(X: Any, name: str, where: str = "") -> Any:
    """Return a 2-D NumPy array, a SciPy matrix, or a frame whose columns are plain numbers.

    ``where`` names a part of the argument in messages.
    """
    if is_foreign(X):
        X = read_foreign(X)
    refuse_masked(X, name)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf":
        return np.asarray(X)
    if scipy.sparse.issparse(X) or (is_frame(X) and all(map(_is_plain_column, set(X.dtypes)))):
        return X
    if X is None or isinstance(X, Iterator | Mapping | str):
        got = "None" if X is None else f"a {type(X).__name__}"
        raise ValueError(f"{name} must be a 2-D array; got {got}.")
    if hasattr(type(X), "collect"):
        raise ValueError(f"{name} is a lazy frame. Pass {name}.collect(), or a Dask DataFrame.")
    _refuse_wrappers(X, name)
    X = X.to_pandas() if is_cudf(X) else X
    if is_frame(X):
        return _from_frame(X, name)
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.dtype.kind == "O" and X.shape[1:] in ((), (1,)) and _holds_vectors(X.ravel()):
            X = list(X.ravel())
    if isinstance(X, list | tuple) and _holds_vectors(X):
        if len(getattr(X[0], "shape", ())) > 1 and not scipy.sparse.issparse(X[0]):
            _refuse_batches(name)
        X = stack_cells(X, name)
    return X if scipy.sparse.issparse(X) else _as_numbers(X, name, where)


def stack_cells(cells: Sequence[Any], name: str) -> Any:
    """Stack lists, arrays or tensors of one shape on the host."""
    kinds = set(map(type, cells))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        for cell in cells:
            refuse_masked(cell, name)
    backend = backend_of(cells[0])
    try:
        if scipy.sparse.issparse(cells[0]):
            rows = scipy.sparse.vstack([cell.reshape(1, -1) for cell in cells])
            return rows if all(np.prod(c.shape[:-1]) == 1 for c in cells) else _refuse_batches(name)
        if backend is HOST:
            return np.asarray(cells)
        with backend.active():
            stacked = backend.xp.stack(list(cells))
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        _explain_unlike_cells(cells, name)
        raise ValueError(f"The rows of {name} do not stack into one array. {error}") from error
    return read_foreign(stacked) if is_foreign(stacked) else backend.to_numpy(stacked)


def _is_plain_column(dtype: Any) -> bool:
    """Tell whether a column converts to floats block by block; pandas' nullable ones do not."""
    return str(dtype).lower().startswith(_NUMERIC_COLUMNS) and not hasattr(dtype, "na_value")


def _holds_vectors(cells: Any) -> bool:
    first = next((cell for cell in cells if not is_missing(cell)), None)
    return isinstance(first, list | tuple) or len(getattr(first, "shape", ())) > 0


def _from_frame(frame: Any, name: str) -> Any:
    """Read a frame with columns of vectors, of objects or of nullable numbers."""
    if not any(str(dtype).lower().startswith(_NESTED_COLUMNS) for dtype in set(frame.dtypes)):
        # Objects may turn out to be vectors. If not, the loop below names the column at fault.
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            return _as_numbers(frame, name, "")
    blocks, names = [], []
    for label, column in named_columns(frame):
        cells = column.to_numpy()
        has_vectors = cells.ndim > 1 or (cells.dtype.kind == "O" and _holds_vectors(cells))
        cells = cells if has_vectors else cells[:, None]
        blocks.append(as_host_matrix(cells, name, f" in column {label!r}"))
        names += [f"{label}[{i}]" for i in range(blocks[-1].shape[1])] if has_vectors else [label]
    if len(blocks) == 1:
        return blocks[0]
    matrix = np.hstack([b.toarray() if scipy.sparse.issparse(b) else b for b in blocks])
    if len(names) == len(blocks):
        return matrix
    # Each entry of a vector gets a name, so that columns in another order are noticed.
    return type(frame)(dict(zip(map(str, names), matrix.T, strict=True)))


def _as_numbers(X: Any, name: str, where: str) -> Any:
    X = with_standard_dtype(X) if isinstance(X, np.ndarray) else X
    try:
        checked = check_array(
            X, "csr", ensure_all_finite=False, ensure_min_samples=0, ensure_min_features=0
        )
        if checked.dtype.kind not in "biufO":
            raise ValueError(f"Its dtype is {checked.dtype}.")
        return checked.astype(np.float64) if checked.dtype.kind == "O" else checked
    except (TypeError, ValueError) as error:
        if isinstance(X, list | tuple) and len(X) and not _holds_vectors(X):
            _explain_cells(np.fromiter(X, object, len(X)), name, where)
        if isinstance(X, np.ndarray) and X.dtype.kind in "OUST":
            _explain_cells(X, name, where)
        # scikit-learn's checks ask for a TypeError if a cell is neither a number nor text.
        kind = TypeError if isinstance(error, TypeError) else ValueError
        cause = re.sub(r"\s*array=.*\n(?=Reshape)", " ", str(error), flags=re.DOTALL)  # no data
        raise kind(f"{name} is not a 2-D matrix of real numbers{where}. {cause}") from error


def _explain_cells(X: Any, name: str, where: str) -> None:
    if any(map(is_missing, X.flat)):
        raise ValueError(f"{name} has missing values{where}. Drop or impute those rows first.")
    first = X.flat[0] if X.size else None
    text = first.decode(errors="replace") if isinstance(first, bytes) else first
    if isinstance(text, str) and _VECTOR_AS_TEXT.match(text):
        raise ValueError(
            f"{name} holds vectors that were turned into text{where}. A CSV file does that, so use "
            "Parquet; so does Dask, unless its setting 'dataframe.convert-string' is False."
        )
    if isinstance(text, str) and any(map(str.isalpha, text)) and X.shape[1:] in ((), (1,)):
        raise ValueError(
            f"{name} is not a 2-D matrix of real numbers{where}: it holds strings, like "
            f"{text[:40]!r}. Embed the texts first, or put an encoder ahead in a Pipeline."
        )


def _refuse_wrappers(X: Any, name: str) -> None:
    """Refuse an object that holds rows or yields them, and say how to get them out."""
    if hasattr(X, "__array__"):
        return
    if hasattr(X, "obs") and hasattr(X, "X"):
        raise ValueError(
            f"{name} is an annotated matrix. Pass {name}.X, or an embedding in {name}.obsm."
        )
    if "torch" in libraries_of(X) or "tensorflow" in libraries_of(X):
        raise ValueError(
            f"{name} is a {type(X).__name__}, and must be a 2-D array. Concatenate its batches, "
            "as torch.cat does, or give each batch to partial_fit."
        )


def _explain_unlike_cells(cells: Sequence[Any], name: str) -> None:
    shapes = []
    for row, cell in enumerate(cells):
        if is_missing(cell):
            raise ValueError(f"Row {row} of {name} is missing. Drop or impute such rows first.")
        shapes.append(tuple(cell.shape if hasattr(cell, "shape") else np.shape(cell)))
        if len(shapes[-1]) > 1:
            _refuse_batches(name)
        if shapes[-1] != shapes[0]:
            raise ValueError(
                f"The rows of {name} differ in length: row 0 has shape {shapes[0]}, and row "
                f"{row} has {shapes[-1]}."
            )


def _refuse_batches(name: str) -> NoReturn:
    raise ValueError(
        f"{name} is not a 2-D matrix: its entries are matrices, and not rows. Concatenate "
        "batches, or pool the tokens of each sample, first. If they are two views, pass the "
        "second to PCAPlusPlus.fit as X_pos."
    )


def is_dask_frame(data: Any) -> bool:
    """Tell whether ``data`` is a Dask DataFrame or Series, without importing Dask."""
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "to_delayed")


def frame_as_array(frame: Any, name: str) -> Any:
    """Return a lazy array of the rows. Finding the shapes of its blocks reads the frame once."""
    import dask
    import dask.array

    parts = frame.to_delayed()
    layouts = dask.compute(*(dask.delayed(_layout)(part, name) for part in parts))
    filled = [(part, *layout) for part, layout in zip(parts, layouts, strict=True) if layout]
    if not filled:
        return dask.array.empty((0, 1))
    widths = sorted({shape[1] for _, shape, _ in filled})
    if len(widths) > 1:
        raise ValueError(f"The rows of {name} differ in length: from {widths[0]} to {widths[-1]}.")
    dtype = np.result_type(*{dtype for _, _, dtype in filled})
    blocks = [
        dask.array.from_delayed(dask.delayed(_block)(part, name, dtype), shape, dtype)
        for part, shape, _ in filled
    ]
    return dask.array.concatenate(blocks)


def _layout(part: Any, name: str) -> tuple[tuple[int, ...], Any] | None:
    if len(part) == 0:
        return None
    block = _block(part, name, None)
    return block.shape, block.dtype if block.dtype.kind == "f" else np.dtype(np.float64)


def _block(part: Any, name: str, dtype: Any) -> HostArray:
    matrix = as_host_matrix(part, name)
    if scipy.sparse.issparse(matrix):
        matrix = matrix.toarray()
    return np.asarray(matrix.to_numpy() if is_frame(matrix) else matrix, dtype)
