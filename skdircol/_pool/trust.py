"""What to take from the pool, judged on held-out labelled rows: its whitening, and its scores."""

from dataclasses import replace

import numpy as np

from .._blocks.rows import Rows
from .._calibration.temperature import LeftOutScores
from .._classify.kernel import Kernel
from .._classify.tuning import TunedRidge
from .folds import Folds, last_of_the_best
from .self_training import Pool, SelfTraining

# Even the least weight takes the pool's centre and whitening. A weight of 0 takes nothing.
_POOL_WEIGHTS = (0.05, 0.4, 1.0)
# The pool helps more often than not, so it gets the benefit of this much doubt.
_STD_ERRORS = 0.5


def choose_kernel(rows: Rows, folds: Folds) -> Kernel:
    """Return the kernel on all rows, whitened if that serves the labelled ones. They are first."""
    n_labelled = len(folds.numbers)
    kernels = [Kernel.of(rows, whitening) for whitening in (True, False)]
    grams = (k.on_first(n_labelled).on_host(rows.select(np.arange(n_labelled))) for k in kernels)
    return kernels[last_of_the_best([folds.hold_out_of_ridge(gram) for gram in grams])]


def choose_pool_weight(
    pool: Pool, rows: Rows, folds: Folds, supervised: TunedRidge
) -> tuple[float, LeftOutScores]:
    """Return the weight of the pool's scores, and the held-out scores at that weight."""
    labelled = Rows.of(rows.take(np.arange(len(folds.numbers))), rows.backend)
    gram = Kernel.of(labelled, supervised.whitening).on_host(labelled)
    candidates = {0.0: folds.hold_out_of_ridge(gram, supervised.ridge)}

    alone = folds.hold_out_of_ridge(pool.gram)
    with_pool = folds.hold_out(
        lambda is_known: SelfTraining.of(pool, is_known).scores[: len(is_known)]
    )
    for weight in _POOL_WEIGHTS:
        blend = (1 - weight) * alone.scores + weight * with_pool.scores
        candidates[weight] = replace(alone, scores=blend)
    return list(candidates.items())[last_of_the_best(list(candidates.values()), _STD_ERRORS)]
