"""Fitted models as ONNX files, to serve without Python. This needs the ``onnx`` extra.

Importing this module also registers skdircol's estimators with skl2onnx, so that
``skl2onnx.to_onnx`` converts them.
"""

from contextlib import suppress

from ._to_onnx import to_onnx

with suppress(ImportError):  # to_onnx says what to install
    from . import _converters  # noqa: F401

__all__ = ["to_onnx"]
