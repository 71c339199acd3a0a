"""Hypothesis strategies. Each draws a few parameters and a seed, so failures shrink well."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import Bunch

from .._input.arguments import check_count, check_number, check_option
from ..datasets._classes import ClassDistribution
from ..datasets._contrastive import make_contrastive_factors
from ..datasets._noise import NOISES, orthonormal_rows

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def class_distributions(
    *, max_classes: int = 4, max_features: int = 6, noises: Sequence[str] = NOISES
) -> SearchStrategy[ClassDistribution]:
    """Draw anisotropic classes of unequal spread, from well apart to overlapping.

    If ``noises`` has ``"two_point"``, about half of the draws are hard cases instead: the law that
    attains Cantelli's bound, exactly or nearly. A bound that is false seldom fails on any other.

    Parameters
    ----------
    max_classes : int, default=4
    max_features : int, default=6
    noises : sequence of str
        Tail families, from ``"gaussian"``, ``"heavy_tailed"``, ``"skewed"`` and ``"two_point"``.

    Returns
    -------
    strategy of skdircol.datasets.ClassDistribution

    See Also
    --------
    check_bound : Check a bound on a drawn distribution.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> from skdircol.testing import check_bound, class_distributions
    >>> @settings(max_examples=5, deadline=None, database=None)
    ... @given(class_distributions())
    ... def test_bound(distribution):
    ...     check_bound(distribution, n_shots=5)
    >>> test_bound()
    """
    check_count("max_classes", max_classes, 2)
    check_count("max_features", max_features)
    for noise in noises:
        check_option("Each of noises", noise, NOISES)
    st = _strategies()
    ordinary = _built(
        _class_distribution,
        n_classes=st.integers(2, max_classes),
        n_features=st.integers(1, max_features),
        log_spread=st.floats(-1.3, 0.2),
        noise=st.sampled_from(list(noises)),
        rare_probability=st.floats(0.01, 0.5),
    )
    if "two_point" not in noises:
        return ordinary
    extremal = _built(
        _extremal_distribution,
        n_features=st.integers(1, max_features),
        # Where the error is large, simulation resolves a small shortfall of the bound.
        error=st.sampled_from([0.8, 0.5, 0.2]) | st.floats(0.01, 0.95),
        overshoot=st.just(0.0) | st.floats(0, 0.3),
        rival_spread=st.just(0.0) | st.floats(0, 1),
        nuisance=st.just(0.0) | st.floats(0, 0.3),
    )
    return ordinary | extremal


def paired_view_models(
    *, n_samples: int = 200, max_features: int = 20, max_background: float = 1e3
) -> SearchStrategy[Bunch]:
    """Draw pairs from the contrastive factor model, of varied rank, overlap and tails.

    Parameters
    ----------
    n_samples : int, default=200
    max_features : int, default=20
        At least 6.
    max_background : float, default=1e3
        The largest background variance; the noise has variance 1.

    Returns
    -------
    strategy of Bunch
        As `skdircol.datasets.make_contrastive_factors` returns.

    See Also
    --------
    skdircol.PCAPlusPlus : Finds the signal in such pairs.
    """
    check_count("n_samples", n_samples)
    check_count("max_features", max_features, 6)
    check_number("max_background", max_background)
    st = _strategies()
    return _built(
        make_contrastive_factors,
        n_samples=st.just(n_samples),
        n_features=st.integers(6, max_features),
        signal_variances=st.lists(st.floats(5, 50), min_size=1, max_size=3),
        background_variances=st.lists(st.floats(0, max_background), max_size=3),
        overlap=st.floats(0, 0.8),
        factors=st.sampled_from(NOISES),
    )


def multilabel_designs(
    *, n_labelings: int = 2, max_classes: int = 4, max_features: int = 8
) -> SearchStrategy[Bunch]:
    """Draw full factorial designs, with arbitrary class effects, interactions and noise.

    Parameters
    ----------
    n_labelings : int, default=2
    max_classes : int, default=4
        For each labeling.
    max_features : int, default=8

    Returns
    -------
    strategy of Bunch
        ``X``, and the labels ``Y`` with one column a labeling: exactly balanced and independent.

    See Also
    --------
    skdircol.metrics.task_interference : Its bound holds exactly on these designs.
    """
    check_count("n_labelings", n_labelings)
    check_count("max_classes", max_classes, 2)
    check_count("max_features", max_features, 2)
    st = _strategies()
    return _built(
        _factorial_design,
        class_counts=st.lists(
            st.integers(2, max_classes), min_size=n_labelings, max_size=n_labelings
        ),
        n_features=st.integers(2, max_features),
        n_repeats=st.integers(1, 4),
        interaction=st.floats(0, 1),
        noise=st.floats(0, 1),
    )


def _strategies() -> ModuleType:
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError(
            "The strategies need skdircol's extra 'testing': pip install hypothesis."
        ) from error
    return strategies


def _built(function: Any, **arguments: Any) -> SearchStrategy[Any]:
    st = _strategies()
    strategy: SearchStrategy[Any] = st.builds(
        function, random_state=st.integers(0, 2**32), **arguments
    )
    return strategy


def _class_distribution(
    n_classes: int,
    n_features: int,
    log_spread: float,
    noise: str,
    rare_probability: float,
    random_state: int,
) -> ClassDistribution:
    rng = np.random.default_rng(random_state)
    strengths = 10 ** (log_spread - rng.random((n_classes, 1, n_features)))
    loadings = strengths * rng.standard_normal((n_classes, n_features, n_features))
    return ClassDistribution(
        rng.standard_normal((n_classes, n_features)), loadings, noise, rare_probability
    )


def _extremal_distribution(
    n_features: int,
    error: float,
    overshoot: float,
    rival_spread: float,
    nuisance: float,
    random_state: int,
) -> ClassDistribution:
    """Put the share ``error`` of one class at the midpoint between two means, a unit apart.

    With the other arguments at 0, that attains Cantelli's bound for the true centroids. Estimated
    centroids move the boundary, so at few shots the hardest case lies past it, by ``overshoot``.
    """
    rng = np.random.default_rng(random_state)
    axes = orthonormal_rows(rng, n_features, n_features).T
    # The margin of one part in 10⁹ keeps rounding from breaking the tie.
    spread = (0.5 + 1e-9 + overshoot) * (error / (1 - error)) ** 0.5
    strengths = np.full((2, n_features), nuisance / n_features**0.5)
    strengths[:, 0] = spread, -rival_spread * spread
    means, loadings = np.outer([-0.5, 0.5], axes[:, 0]), axes * strengths[:, None, :]
    order = rng.permutation(2)
    return ClassDistribution(means[order], loadings[order], "two_point", error)


def _factorial_design(
    class_counts: list[int],
    n_features: int,
    n_repeats: int,
    interaction: float,
    noise: float,
    random_state: int,
) -> Bunch:
    rng = np.random.default_rng(random_state)
    cells = np.array(list(product(*map(range, class_counts))))
    means = interaction * rng.standard_normal((len(cells), n_features))
    for labels, n_classes in zip(cells.T, class_counts, strict=True):
        means += 10 ** rng.uniform(-1, 1) * rng.standard_normal((n_classes, n_features))[labels]
    rows = rng.permutation(len(cells) * n_repeats) % len(cells)
    return Bunch(
        X=means[rows] + noise * rng.standard_normal((len(rows), n_features)), Y=cells[rows]
    )
