"""From X_pos, pair_ids, neighbours, augment or y to pairs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._blocks.dask_rows import DaskRows
from .._blocks.memory import require_memory
from .._blocks.neighbors import neighbor_means
from .._blocks.rows import Rows, result_dtype
from .._input.containers import column_names
from .._input.labels import by_first_appearance, read_labels
from .._input.matrix import read_matrix
from ..backends import HOST, Array, Backend, Indices
from .moments import N_FOLDS
from .views import Pairs, paired_codes

Augment = Callable[[Any, np.random.Generator], Any]

_NO_SOURCE = """\
No pairs were given. They come from the first of:
  fit(X, X_pos=X_pos)     row i of X_pos is another view of row i of X
  fit(X, pair_ids=ids)    rows with one id are views of one thing
  augment=function        function(X, rng) returns another view of each row, or two
  n_neighbors=k           in PCAPlusPlus, a row's nearest neighbours are views of it
  fit(X, y)               rows of one class are views of one thing
In a search or cross_val_score, X_pos and pair_ids reach score only with
sklearn.set_config(enable_metadata_routing=True)."""
_AUGMENTED = "augment(X, rng)"


def read_pairs(
    X: Any,
    table: Rows | DaskRows,
    y: Any,
    X_pos: Any,
    pair_ids: Any,
    *,
    augment: Augment | None,
    n_neighbors: int | None,
    rng: np.random.Generator,
    backend: str | Backend,
    pooled: bool,
) -> Pairs:
    """Return the pairs from the first source that is given."""
    n_rows = table.shape[0]
    if X_pos is not None and pair_ids is not None:
        raise ValueError("X_pos and pair_ids were both given. Pass one of them.")
    if augment is not None and n_neighbors is not None:
        raise ValueError("augment and n_neighbors are both set. Set one of them to None.")
    if X_pos is not None:
        _check_same_columns(X, X_pos)
        views = two_views(table, read_matrix(X_pos, backend, name="X_pos"))
        return Pairs("X_pos", views, np.arange(n_rows), pooled)
    if pair_ids is not None:
        return Pairs("pair_ids", (table,), paired_codes(read_ids(pair_ids, n_rows, "pair_ids")))
    if augment is not None:
        first, second = (
            table if view is None else read_matrix(view, backend, name=_AUGMENTED)
            for view in _augmented(table, augment, rng)
        )
        return Pairs(
            "augment", two_views(two_views(table, first)[1], second), np.arange(n_rows), pooled
        )
    if n_neighbors is not None:
        if not isinstance(table, Rows):
            raise ValueError(
                "n_neighbors does not take a Dask array, as it compares all pairs of rows. Pass a "
                "sample, such as X[:50_000].compute(), or a memory map."
            )
        second = read_matrix(neighbor_means(table, n_neighbors), backend)
        # A mean of neighbours varies less than a row does, so S is taken over X alone.
        return Pairs("neighbors", two_views(table, second), np.arange(n_rows), pooled=False)
    if y is not None:
        labels, codes = by_first_appearance(read_labels(y, n_rows))
        return Pairs("y", (table,), codes, labels=labels)
    raise ValueError(_NO_SOURCE)


def with_fold_ids(pairs: Pairs, fold_ids: Any) -> Pairs:
    """Deal the ids to the folds in turn, so that the rows of one id are held out together."""
    if fold_ids is None:
        return pairs
    codes = read_ids(fold_ids, len(pairs.groups), "fold_ids")
    if codes.max() == 0:
        raise ValueError("fold_ids has only 1 id, and at least 2 are needed to hold one out.")
    return replace(pairs, folds=codes % N_FOLDS, autocorrelation=0.0)


def read_ids(ids: Any, n_rows: int, name: str) -> Indices:
    """Number ids by first appearance. In several columns, each distinct row is one id."""
    codes = np.zeros(n_rows, np.intp)
    for column in _columns_of(ids):
        _, own = by_first_appearance(read_labels(column, n_rows, name=name, ids=True))
        codes = by_first_appearance(codes * n_rows + own)[1] if codes.any() else own
    return codes


def require_pairs(pairs: Pairs, *, to_fit: bool) -> None:
    """Refuse pairs from which nothing can be learnt or scored."""
    if to_fit and len(pairs.groups) == 1:
        raise ValueError("X has 1 sample, and at least 2 are needed.")
    if len(pairs.tables) == 2:
        return
    n_groups = int(paired_codes(pairs.groups).max()) + 1
    source, what = pairs.source, "class" if pairs.source == "y" else "id"
    if n_groups == 0:
        raise ValueError(f"{source} gives no pair: no {what} is used twice.")
    if n_groups == 1:
        raise ValueError(
            f"{source} has only 1 {what} with two rows or more, and at least 2 are needed."
        )


def two_views(
    first: Rows | DaskRows, second: Rows | DaskRows
) -> tuple[Rows | DaskRows, Rows | DaskRows]:
    """Pair two tables row by row, computed in one place and cut into the same blocks."""
    if first.shape != second.shape:
        raise ValueError(
            f"{second.name} must have the shape of {first.name}, {first.shape}; got {second.shape}."
        )
    if isinstance(first, DaskRows):
        return first, first.like(second)
    if isinstance(second, DaskRows):
        return second.like(first), second
    return first, replace(second, backend=first.backend)


def _columns_of(ids: Any) -> list[Any]:
    """Split a frame, a matrix, a MultiIndex or a list of tuples into columns of their own types."""
    if getattr(ids, "nlevels", 1) > 1:
        return [ids.get_level_values(level) for level in range(ids.nlevels)]
    if (names := column_names(ids)) is not None and len(names) > 1:
        if hasattr(ids, "iloc"):
            return [ids.iloc[:, position] for position in range(len(names))]
        return [ids[name] for name in names]
    if getattr(ids, "ndim", 1) == 2 and ids.shape[1] > 1:
        return [ids[:, position] for position in range(ids.shape[1])]
    is_list = isinstance(ids, list | tuple) and all(isinstance(row, list | tuple) for row in ids)
    if is_list and len({len(row) for row in ids}) == 1 and len(ids[0]) > 1:
        return [list(column) for column in zip(*ids, strict=True)]
    return [ids]


def _check_same_columns(X: Any, X_pos: Any) -> None:
    first, second = column_names(X), column_names(X_pos)
    if first is not None and second is not None and list(first) != list(second):
        raise ValueError("X_pos must have the columns of X, with the same names in the same order.")


def _augmented(
    table: Rows | DaskRows, augment: Augment, rng: np.random.Generator
) -> tuple[Any, Any]:
    """Return both views. The first is None if it is X itself."""
    if isinstance(table, DaskRows):
        # A seed for each block, so that a block that is computed again comes out the same.
        on_block = partial(_augment_block, augment, int(rng.integers(2**63)))
        meta = table.data._meta.astype(result_dtype(table, HOST))
        return tuple(table.data.map_blocks(partial(on_block, view), meta=meta) for view in (0, 1))
    if table.is_sparse:
        copy = table.data.astype(result_dtype(table, HOST))
    else:
        require_memory(
            table.input_backend,
            2 * (4.0 if table.is_float32 else 8.0) * table.shape[0] * table.shape[1],
            "Making a second view of all of X with augment",
            "Call partial_fit on batches, or pass X as a Dask array.",
        )
        # A copy, as the function may work in place.
        blocks = table.blocks(table.slices(table.rows_per_block()))
        copy = table.gather_results(blocks, table.shape[1])
    views = augment(copy, rng)
    if not isinstance(views, tuple):
        return None, views
    if len(views) != 2:
        raise ValueError(f"{_AUGMENTED} must return one view or a tuple of two; got {len(views)}.")
    return views


def _augment_block(
    augment: Augment, seed: int, which: int, block: Array, block_id: tuple[int, ...] = ()
) -> Array:
    if block.shape[0] == 0:
        return block
    view = _augmented(Rows.of(block), augment, np.random.default_rng([seed, *block_id]))[which]
    if view is not None and view.shape != block.shape:
        raise ValueError(f"{_AUGMENTED} must keep the shape {block.shape}; got {view.shape}.")
    return block if view is None else view
