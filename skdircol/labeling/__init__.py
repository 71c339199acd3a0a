"""Spending few labels well: which rows to label, when to stop, and how to certify the result."""

from ._audit import Audit, plan_audit
from ._choose import rows_to_label
from ._curve import labeling_curve

__all__ = ["Audit", "labeling_curve", "plan_audit", "rows_to_label"]
