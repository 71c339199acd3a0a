"""Learning a kernel rule with a pool, as far as held-out labelled rows show that it helps."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from .._base.labelled import LabelledRows
from .._blocks.groups import count_groups, deal_groups_to_folds
from .._blocks.rows import Rows
from .._calibration.class_size import with_scores_for_sets
from .._calibration.temperature import LeftOutScores, fit_temperature
from .._classify.kernel import Kernel, KernelRule
from .._classify.kernel_fit import KernelFit
from .._classify.training import as_left_out
from .._input.labels import by_first_appearance
from ..backends import HostArray, Mask
from .self_training import RIDGE, SelfTrainer, label_ridge

_N_FOLDS = 4
# The weights of self-training in the blend. At 0 the rule is the supervised one, which has its own
# kernel. At any other, it has the pool's centre and whitening.
_POOL_WEIGHTS = (0.0, 0.05, 0.4, 1.0)
# The pool helps more often than not, so it gets the benefit of this much doubt.
_STD_ERRORS = 0.5


def learn_from_pool(
    rows: Rows, labelled: LabelledRows, supervised: KernelFit, n_neighbors: int
) -> tuple[KernelFit, float, HostArray | None]:
    """Return the fit, the pool's weight in it, and the unlabelled rows' scores if it has any.

    The labelled rows are the first of ``rows``. ``supervised`` is the fit on those alone.
    """
    n_labelled = len(labelled.codes)
    first = Rows.of(rows.take(np.arange(n_labelled)), rows.backend)

    # Take the pool's kernel with whitening or without, whichever serves the labelled rows.
    kernels = [Kernel.of(rows, whitening) for whitening in (True, False)]
    trials = [_ridge_held_out(k.on_first(n_labelled).on_host(first), labelled) for k in kernels]
    best = _last_of_the_best(trials)
    whitening, on_pool_kernel = best == 0, trials[best]
    trainer = SelfTrainer.of(rows, n_labelled, kernels[best], n_neighbors)

    # Score each weight. The supervised fit is scored again on the same folds, as its leave-one-out
    # scores had more labels to learn from.
    self_trained = _held_out(labelled, lambda known: trainer.fit(labelled, known)[1][:n_labelled])
    own_gram = Kernel.of(first, supervised.whitening).on_host(first)
    candidates = [_ridge_held_out(own_gram, labelled, supervised.ridge)]
    for weight in _POOL_WEIGHTS[1:]:
        blend = (1 - weight) * on_pool_kernel.scores + weight * self_trained.scores
        candidates.append(replace(on_pool_kernel, scores=blend))
    best = _last_of_the_best(candidates, _STD_ERRORS)
    weight = _POOL_WEIGHTS[best]
    if weight == 0:
        return supervised, weight, None

    # Fit that blend on all labels.
    everyone = np.ones(n_labelled, bool)
    label_coefficients = _fit_labels(trainer.to_labelled, labelled, everyone)
    coefficients, scores = trainer.fit(labelled, everyone)
    coefficients *= weight
    coefficients[:n_labelled] += (1 - weight) * label_coefficients
    scores = weight * scores + (1 - weight) * (trainer.to_labelled @ label_coefficients)
    rule = KernelRule(trainer.kernel, coefficients)
    # A fold lacks more rows than this makes up for, which errs toward larger sets.
    left_out = with_scores_for_sets(candidates[best], labelled.codes, labelled.groups)
    fit = KernelFit(rule, left_out, RIDGE, whitening, labelled.positions, supervised.lengths)
    return fit, weight, scores[n_labelled:]


def _held_out(labelled: LabelledRows, score: Callable[[Mask], HostArray]) -> LeftOutScores:
    """Score each row without its fold. ``score`` takes the rows whose labels it may use."""
    codes = by_first_appearance(labelled.codes)[1]  # so that no label's name matters
    folds = deal_groups_to_folds(codes, labelled.groups, _N_FOLDS)
    # A class that lies wholly in one fold stays in, so that all fits know all classes. Its rows are
    # then not held out, and count for nothing.
    stays = count_groups(labelled.codes, folds) == 1
    by_fold = {fold: score((folds != fold) | stays[labelled.codes]) for fold in np.unique(folds)}
    scores = np.stack([by_fold[fold][row] for row, fold in enumerate(folds)])
    held_out = as_left_out(scores, labelled)
    return replace(held_out, weights=held_out.weights * ~stays[labelled.codes], is_single=stays)


def _ridge_held_out(gram: HostArray, labelled: LabelledRows, ridge: float = RIDGE) -> LeftOutScores:
    """`_held_out` for ridge regression on the labels alone."""
    return _held_out(
        labelled, lambda known: gram[:, known] @ _fit_labels(gram, labelled, known, ridge)
    )


def _fit_labels(
    gram: HostArray, labelled: LabelledRows, is_known: Mask, ridge: float = RIDGE
) -> HostArray:
    """Return the coefficients on the known rows."""
    solver, targets = label_ridge(gram, labelled, is_known, ridge)
    return np.asarray(solver.solve(targets))


def _last_of_the_best(candidates: Sequence[LeftOutScores], std_errors: float = 0.0) -> int:
    """Return the last candidate whose Brier score is within so many standard errors of the least.

    So candidates come in rising order of preference. The log loss would follow the few rows that a
    candidate is sure of and gets wrong.
    """
    if not candidates[0].weights.any():
        return len(candidates) - 1
    weights, losses = candidates[0].balanced_weights(), np.array(list(map(_brier, candidates)))
    excess = losses - losses[np.argmin(losses @ weights)]
    means = excess @ weights
    errors = np.sqrt((excess - means[:, None]) ** 2 @ weights**2)
    # The small allowance keeps float noise from breaking a tie.
    return int(np.flatnonzero(means <= std_errors * errors + 1e-5)[-1])


def _brier(held_out: LeftOutScores) -> HostArray:
    """Return each row's squared distance from its label, at the best temperature."""
    temperature, _ = fit_temperature(held_out)
    gaps = special.softmax(held_out.scores.astype(float) / temperature, axis=1)
    gaps[np.arange(len(gaps)), held_out.codes] -= 1
    return np.asarray(np.vecdot(gaps, gaps))
