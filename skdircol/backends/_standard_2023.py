"""The two things that we use of the 2024 array API standard, for a library that follows 2023's.

scikit-learn 1.6 checks estimators against that edition.
"""

from typing import Any


class Standard2023Adapter:
    """A namespace with ``count_nonzero``, and a ``where`` that takes Python floats."""

    def __init__(self, xp: Any) -> None:
        self._xp = xp

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)

    def count_nonzero(self, mask: Any) -> Any:
        return self._xp.sum(self._xp.astype(mask, self._xp.int32))

    def where(self, condition: Any, first: Any, second: Any) -> Any:
        like = second if isinstance(first, float) else first
        first, second = (
            self._xp.asarray(value, dtype=like.dtype, device=like.device)
            if isinstance(value, float)
            else value
            for value in (first, second)
        )
        return self._xp.where(condition, first, second)
