"""Where the arithmetic runs: NumPy, CuPy, torch or an array library of your own.

Only the names in ``__all__`` are public. The others are for the rest of skdircol, and may change.
"""

from ._base import Array, Backend, HostArray, Indices, Mask
from ._cupy import CupyBackend
from ._numpy import NumpyBackend
from ._select import HOST, backend_of, get_backend, move
from ._torch import TorchBackend
from ._traced import device_of, full_precision, namespace_of

__all__ = ["Backend", "CupyBackend", "NumpyBackend", "TorchBackend", "get_backend"]
