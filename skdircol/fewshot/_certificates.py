"""Certificates for a few-shot procedure, whichever shots it is given."""

import bisect
import math
from typing import Any

import numpy as np
from scipy import stats

from .._base.entry_point import entry_point
from .._base.progress import with_progress
from .._blocks.groups import ranks_in_groups
from .._confidence.betting import betting_upper, trials_needed
from .._confidence.certificate import USEFUL_WIDTH, Certificate, by_group
from .._confidence.quantiles import fewest_classifiers, quantile_upper, useful_classifiers
from .._episodes.learner import Learner
from .._episodes.pool import Episodes, LabelledPool, read_pools
from .._input.arguments import Seed, check_count, check_fraction, check_n_ways, read_seed

# More queries of a class in a block, or more classifiers or queries for a quantile, cost time and
# hardly narrow the bound.
_BLOCK_QUERIES = 16
_QUANTILE_CLASSIFIERS = 100
_QUANTILE_QUERIES = 50_000


@entry_point
def certify_few_shot(
    X: Any,
    y: Any,
    n_shots: int,
    *,
    confidence: float = 0.95,
    n_ways: int | None = None,
    quantile: float | None = None,
    estimator: Any = None,
    groups: Any = None,
    n_splits: int = 10,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    progress: bool = False,
) -> Certificate:
    """Certify the class-balanced error of a classifier trained on ``n_shots`` new rows a class.

    With N rows in the smallest class, the pool yields ``N // (n_shots + 1)`` independent trials,
    and more with ``n_ways``. Their number sets the width of the certificate.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows, i.i.d. within each class (chosen ones are not), that the representation was not
        fitted on.
    y : array-like of shape (n_samples,)
    n_shots : int
    confidence : float, default=0.95
    n_ways : int, optional
        Tasks have this many classes, drawn at random from those of ``y``; all by default.
    quantile : float, optional
        Bound this quantile of the error over draws of the shots, and not its mean. The median,
        0.5, gives a far tighter bound from a small pool of many classes.
    estimator : classifier, optional
        Cloned and fitted on each support set; by default nearest centroid. It must not have been
        tuned on these rows, and its prediction for a row must not depend on the other queries.
    groups : array-like of shape (n_samples,), optional
        Ids of rows that belong together. One row is drawn from each. Copies and tight clusters
        are treated as in `certify`.
    n_splits : int, default=10
        Random splits of the pool to average; more make the result steadier. A quantile takes one.
    n_jobs : int, optional
        Processes for ``estimator``.
    random_state : int, Generator, RandomState or None, default=0
        Fix it beforehand: the best of several seeds is no certificate.
    progress : bool, default=False
        Show a progress bar, with tqdm.

    Returns
    -------
    Certificate

    See Also
    --------
    certify : A bound for one fitted model, which is tighter.
    forecast_curve : An estimate for more shots than the pool allows.

    Notes
    -----
    The bound of the mean comes from betting against the errors of disjoint blocks of rows, and
    that of a quantile from an order statistic. :doc:`/theory` has the proofs.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol.fewshot import certify_few_shot
    >>> certificate = certify_few_shot(*load_digits(return_X_y=True), n_shots=5)
    >>> round(certificate.error, 2), round(certificate.upper, 2), certificate.n_trials
    (0.16, 0.26, 29)
    """
    check_count("n_shots", n_shots)
    check_count("n_splits", n_splits)
    check_fraction("confidence", confidence)
    check_fraction("quantile", quantile, optional=True)
    n_shots, confidence, rng = int(n_shots), float(confidence), read_seed(random_state)
    certificates = []
    for rows, pool in read_pools(X, y, "certify_few_shot", groups):
        n_ways = check_n_ways(n_ways, len(pool.classes))
        pool.require(n_shots + 1, f"A certificate for n_shots={n_shots}")
        learner = Learner(rows, pool, estimator, n_jobs)
        learner.require_feasible(n_ways, n_splits * len(pool.codes))
        task = learner, n_shots, n_ways, confidence
        if quantile is None:
            certificates.append(_certify_mean(*task, n_splits, rng, progress))
        else:
            certificates.append(_certify_quantile(*task, quantile, rng, progress))
    highest = max(certificates, key=lambda certificate: certificate.upper)
    return highest if groups is None else by_group(highest)


def _certify_mean(
    learner: Learner,
    n_shots: int,
    n_ways: int,
    confidence: float,
    n_splits: int,
    rng: np.random.Generator,
    progress: bool,
) -> Certificate:
    pool, smallest = learner.pool, int(learner.pool.sizes.min())
    n_planned = smallest // (n_shots + 1) * len(pool.classes) // n_ways
    splits = [
        learner.misses(disjoint_blocks(pool, n_shots, n_ways, n_planned, rng)).errors
        for _ in with_progress(range(n_splits), n_splits, "splits", progress)
    ]
    losses, upper = np.concatenate(splits), betting_upper(splits, n_planned, confidence)
    error, n_blocks, rows_needed = float(losses.mean()), len(losses) / n_splits, None
    if upper > error + USEFUL_WIDTH:
        growth = trials_needed(losses, error + USEFUL_WIDTH, confidence) / n_blocks
        rows_needed = math.ceil(growth * (smallest // (n_shots + 1))) * (n_shots + 1)
        rows_needed = max(rows_needed, smallest + n_shots + 1)
    subject = f"the expected {_describe(learner, n_shots, n_ways)}"
    return Certificate(upper, error, confidence, round(n_blocks), n_shots, subject, rows_needed)


def disjoint_blocks(
    pool: LabelledPool, n_shots: int, n_ways: int, most: int, rng: np.random.Generator
) -> Episodes:
    """Split the pool into episodes that share no row, not even a query.

    Each draws its classes from all of them, and the draws stop once any class runs short. To go
    on with the other classes would change the task whose error is bounded.
    """
    codes = pool.draw_classes(most, n_ways, rng)
    turns = ranks_in_groups(codes)
    is_last = np.any(turns + 1 == (pool.sizes // (n_shots + 1))[codes], axis=1)
    n_blocks = int(np.argmax(is_last)) + 1 if is_last.any() else most
    codes, turns = codes[:n_blocks, :, None], turns[:n_blocks, :, None]

    # The shots take the first rows of each class, and the rest are dealt out as queries.
    n_turns, sizes = np.bincount(codes.ravel())[codes], pool.sizes[codes]
    n_queries = min(int(np.max(-(-sizes // n_turns))) - n_shots, _BLOCK_QUERIES)
    ranks = turns + n_turns * np.arange(n_shots + n_queries)
    rows = pool.shuffled(rng)[pool.starts[codes] + np.minimum(ranks, sizes - 1)]
    return Episodes(rows[:, :, :n_shots], np.where(ranks < sizes, rows, -1)[:, :, n_shots:])


def _certify_quantile(
    learner: Learner,
    n_shots: int,
    n_ways: int,
    confidence: float,
    quantile: float,
    rng: np.random.Generator,
    progress: bool,
) -> Certificate:
    pool = learner.pool
    n_sets, n_turns = _plan_quantile(pool, n_shots, n_ways, quantile, confidence)
    n_queries = min(int(pool.sizes.min()) - n_turns * n_shots, -(-_QUANTILE_QUERIES // n_ways))
    codes = pool.draw_classes(n_sets, n_ways, rng)
    turns = ranks_in_groups(codes)
    has_rows = np.all(turns < n_turns, axis=1)
    rows, starts = pool.shuffled(rng), pool.starts[codes[has_rows]][:, :, None]
    support = rows[starts + n_queries + n_shots * turns[has_rows][:, :, None] + np.arange(n_shots)]
    misses = learner.misses(Episodes(support, rows[starts + np.arange(n_queries)]), progress)
    # A set for which the pool has no rows left counts as missing every query.
    n_errors = np.full(n_sets, n_ways * n_queries)
    n_errors[has_rows] = misses.missed.sum(axis=1)
    upper = quantile_upper(n_errors.tolist(), n_ways * n_queries, quantile, confidence)
    share = "median" if quantile == 0.5 else f"{quantile:.12g} quantile"
    subject = f"the {share}, over draws of the shots, of the {_describe(learner, n_shots, n_ways)}"
    error = float(np.quantile(misses.errors, quantile))
    return Certificate(upper, error, confidence, n_sets, n_shots, subject)


def _plan_quantile(
    pool: LabelledPool, n_shots: int, n_ways: int, quantile: float, confidence: float
) -> tuple[int, int]:
    """Return the number of support sets, and in how many a class may be, from the sizes alone."""
    n_classes, fewest = len(pool.classes), fewest_classifiers(quantile, confidence)

    def turns_for(n_sets: int) -> int:
        """With random classes, some class is drawn more often than this at most 1% of the time."""
        return max(1, int(stats.binom.isf(0.01 / n_classes, n_sets, n_ways / n_classes)))

    pool.require(
        turns_for(fewest) * n_shots + 1,
        f"A certificate for quantile={quantile} takes {fewest:,} disjoint support sets, and so",
        " Lower the quantile, the confidence or n_shots, or bound the mean with quantile=None.",
    )
    # The shots get up to half of the rows, if that is enough, and the queries the rest.
    more = range(fewest + 1, _QUANTILE_CLASSIFIERS + 1)
    most = fewest + bisect.bisect_right(more, pool.sizes.min() // (2 * n_shots), key=turns_for)
    n_sets = useful_classifiers(most, quantile, confidence)
    return n_sets, turns_for(n_sets)


def _describe(learner: Learner, n_shots: int, n_ways: int) -> str:
    error = f"class-balanced {n_shots}-shot error of {learner.name}"
    n_classes = len(learner.pool.classes)
    if n_ways == n_classes:
        return error
    return f"{error} on {n_ways} random classes of these {n_classes:,}"
