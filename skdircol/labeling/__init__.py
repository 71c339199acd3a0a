"""Spending few labels well: which rows to label, when to stop, and how good the result is."""

from ._audit import Audit, plan_audit
from ._choose import rows_to_label
from ._curve import labeling_curve
from ._evaluation import Evaluation, plan_evaluation

__all__ = [
    "Audit",
    "Evaluation",
    "labeling_curve",
    "plan_audit",
    "plan_evaluation",
    "rows_to_label",
]
