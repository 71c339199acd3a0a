"""From X_pos, pair_ids, augment or y to pairs."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.dask_rows import DaskRows
from .._data.labels import by_first_appearance, read_labels
from .._data.matrix import read_matrix
from .._data.memory import require_memory
from .._data.rows import Rows, result_dtype
from ..backends._base import Array, Backend
from ..backends._select import HOST
from .views import ClassGroups, IdGroups, Pairs, TwoViews, paired_codes

Augment = Callable[[Any, np.random.Generator], Any]

_NO_SOURCE = """\
No pairs were given. They come from the first of:
  fit(X, X_pos=X_pos)     row i of X_pos is another view of row i of X
  fit(X, pair_ids=ids)    rows with one id are views of one thing
  augment=function        function(X, rng) returns another view of each row
  fit(X, y)               rows of one class are views of one thing
In a search or cross_val_score, X_pos and pair_ids reach score only with
sklearn.set_config(enable_metadata_routing=True)."""


def read_pairs(
    X: Any,
    table: Rows | DaskRows,
    y: Any,
    X_pos: Any,
    pair_ids: Any,
    *,
    augment: Augment | None,
    rng: np.random.Generator,
    backend: str | Backend,
    pooled: bool,
) -> tuple[str, Pairs]:
    """Return the name of the first source of pairs that is given, and its pairs."""
    if X_pos is not None and pair_ids is not None:
        raise ValueError("X_pos and pair_ids were both given. Pass one of them.")
    if X_pos is not None:
        _check_same_columns(X, X_pos)
        views = two_views(table, read_matrix(X_pos, backend, name="X_pos"), pooled)
        _warn_if_unlike(views)
        return "X_pos", views
    if pair_ids is not None:
        _, codes = by_first_appearance(
            read_labels(pair_ids, table.shape[0], name="pair_ids", ids=True)
        )
        return "pair_ids", IdGroups((table,), paired_codes(codes))
    if augment is not None:
        second = read_matrix(_augmented(table, augment, rng), backend, name="augment(X, rng)")
        return "augment", two_views(table, second, pooled)
    if y is not None:
        labels, codes = by_first_appearance(read_labels(y, table.shape[0]))
        return "y", ClassGroups((table,), codes, labels)
    raise ValueError(_NO_SOURCE)


def require_pairs(source: str, pairs: Pairs, *, to_fit: bool) -> None:
    """Refuse pairs from which nothing can be learnt or scored."""
    n_rows = pairs.tables[0].shape[0]
    if to_fit and n_rows == 1:
        raise ValueError("X has 1 sample, and at least 2 are needed.")
    if isinstance(pairs, TwoViews):
        return
    n_groups = int(paired_codes(pairs.codes).max()) + 1
    what = "class" if source == "y" else "id"
    if n_groups == 0:
        raise ValueError(f"{source} gives no pair: no {what} is used twice.")
    if n_groups == 1:
        raise ValueError(
            f"{source} has only 1 {what} with two rows or more, and at least 2 are needed."
        )


def two_views(first: Rows | DaskRows, second: Rows | DaskRows, pooled: bool = True) -> TwoViews:
    """Pair two tables row by row, computed in one place and cut into the same blocks."""
    if first.shape != second.shape:
        raise ValueError(
            f"{second.name} must have the shape of {first.name}, {first.shape}; got {second.shape}."
        )
    if isinstance(first, DaskRows):
        return TwoViews((first, first.like(second)), pooled)
    if isinstance(second, DaskRows):
        return TwoViews((second.like(first), second), pooled)
    return TwoViews((first, replace(second, backend=first.backend)), pooled)


def _check_same_columns(X: Any, X_pos: Any) -> None:
    if (
        hasattr(X, "columns")
        and hasattr(X_pos, "columns")
        and list(X.columns) != list(X_pos.columns)
    ):
        raise ValueError("X_pos must have the columns of X, with the same names in the same order.")


def _augmented(table: Rows | DaskRows, augment: Augment, rng: np.random.Generator) -> Any:
    if isinstance(table, DaskRows):
        # A seed for each block, so that a block that is computed again comes out the same.
        on_block = partial(_augment_block, augment, int(rng.integers(2**63)))
        dtype = result_dtype(table, HOST)
        return table.data.map_blocks(on_block, meta=table.data._meta.astype(dtype))
    if table.is_sparse:
        return augment(table.data.astype(result_dtype(table, HOST)), rng)
    require_memory(
        table.input_backend,
        2 * (4.0 if table.is_float32 else 8.0) * table.shape[0] * table.shape[1],
        "Making a second view of all of X with augment",
        "Call partial_fit on batches, or pass X as a Dask array.",
    )
    # A copy, as the function may work in place.
    copy = table.gather_results(table.blocks(table.slices(table.rows_per_block())), table.shape[1])
    return augment(copy, rng)


def _augment_block(
    augment: Augment, seed: int, block: Array, block_id: tuple[int, ...] = ()
) -> Array:
    if block.shape[0] == 0:
        return block
    second = _augmented(Rows.of(block), augment, np.random.default_rng([seed, *block_id]))
    if second.shape != block.shape:
        raise ValueError(f"augment(X, rng) must keep the shape {block.shape}; got {second.shape}.")
    return second


def _warn_if_unlike(views: TwoViews) -> None:
    first, second = views.tables[0].reduce(_samples, partial(max, key=_height), views.tables[1])
    if len(first) < 10:
        return
    with np.errstate(all="ignore"):
        low, high = sorted(
            float(sample.var(axis=0, dtype=float).sum()) for sample in (first, second)
        )
        gap = float(np.sum(np.mean(first - second, axis=0, dtype=float) ** 2))
    # The allowance is for sampling noise, which is largest when one direction holds the variance.
    allowance = 1 + 50 / len(first)
    if high > 3 * allowance * low or gap > allowance * (low + high) / 2:
        warnings.warn(
            "X and X_pos differ grossly in their means or spreads. Behind a scaler, a Pipeline "
            "passes X_pos on unscaled: stack the views in X and pass pair_ids, or build it with "
            "transform_input=['X_pos'], which covers fit but not score.",
            UserWarning,
            stacklevel=5,
        )


def _samples(first: Rows, second: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
    n_rows = max(32, min(512, 2**18 // first.shape[1]))
    return first.sample(n_rows), second.sample(n_rows)


def _height(samples: tuple[NDArray[Any], NDArray[Any]]) -> int:
    return len(samples[0])
