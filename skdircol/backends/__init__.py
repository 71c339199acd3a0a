"""Where the arithmetic runs: NumPy, CuPy, torch or an array library of your own."""

from ._base import Backend
from ._cupy import CupyBackend
from ._numpy import NumpyBackend
from ._select import get_backend
from ._torch import TorchBackend

__all__ = ["Backend", "CupyBackend", "NumpyBackend", "TorchBackend", "get_backend"]
