"""From given groups, copies and tight clusters to one group for each row."""

import numpy as np

from .._blocks.rows import Table
from ..backends import Indices
from .copies import Copies


def find_groups(table: Table, codes: Indices, given: Indices | None = None) -> Indices:
    """Number the sets of dependent rows from 0. Rows of different groups are independent."""
    firsts = Copies.of(table, codes).groups
    return np.unique(firsts if given is None else given[firsts], return_inverse=True)[1]
