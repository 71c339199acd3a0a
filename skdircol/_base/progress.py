"""An optional progress bar."""

from collections.abc import Iterable
from typing import TypeVar

from .._input.arguments import check_flag

T = TypeVar("T")


def with_progress(
    steps: Iterable[T], total: int | None, description: str, progress: bool
) -> Iterable[T]:
    check_flag("progress", progress)
    if not progress:
        return steps
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install tqdm.") from error
    bar: Iterable[T] = tqdm(steps, total=total, desc=description)
    return bar
