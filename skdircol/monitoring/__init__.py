"""Checks on a model in service: has the traffic changed, and does the certificate still hold?"""

from ._drift import DriftCheck, check_drift
from ._errors import ErrorCheck, check_errors

__all__ = ["DriftCheck", "ErrorCheck", "check_drift", "check_errors"]
