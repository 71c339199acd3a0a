"""Hypothesis strategies, and a check of a bound against simulation.

The strategies need the ``testing`` extra.
"""

from ._simulation import check_bound, simulate_pairwise_error
from ._strategies import class_distributions, multilabel_designs, paired_view_models

__all__ = [
    "check_bound",
    "class_distributions",
    "multilabel_designs",
    "paired_view_models",
    "simulate_pairwise_error",
]
