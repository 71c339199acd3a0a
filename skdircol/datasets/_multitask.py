"""One representation that carries several independent binary tasks."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._input.arguments import Seed, check_count, check_number, read_seed
from ._noise import orthonormal_rows, read_sizes


def make_multitask_factors(
    n_samples: int = 1024,
    n_features: int = 50,
    *,
    n_tasks: int = 3,
    gaps: ArrayLike = 1.0,
    noise_variance: float = 0.01,
    nuisance_variance: float = 10.0,
    random_state: Seed = None,
) -> Bunch:
    """Draw rows that carry several independent binary tasks, each along its own axis.

    A row is ``Σ (gap / 2) t v + η + ξ``, with a sign t and an orthonormal axis v for each task,
    nuisance η orthogonal to all axes, and isotropic noise ξ. The combinations of labels come in
    turn, so the design is a full factorial if ``2 ** n_tasks`` divides ``n_samples``.

    Parameters
    ----------
    n_samples : int, default=1024
    n_features : int, default=50
        More than ``n_tasks``.
    n_tasks : int, default=3
    gaps : float or array-like of shape (n_tasks,), default=1.0
        The distance between the two class means of each task.
    noise_variance : float, default=0.01
        The variance of ξ in every direction.
    nuisance_variance : float, default=10.0
        The total variance of η.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    Bunch
        ``X``, the 0/1 labels ``Y`` with one column a task, the true ``axes`` as rows, and the
        true ``directional_cdnv`` and ``cdnv`` of each task.

    See Also
    --------
    skdircol.metrics.task_interference : Measure the overlap of two tasks' axes.

    References
    ----------
    Luthra, Salunkhe and Galanti, *Directional Neural Collapse Explains Few-Shot Transfer in
    Self-Supervised Learning*, arXiv:2603.03530, section 4.3.

    Examples
    --------
    >>> from skdircol.datasets import make_multitask_factors
    >>> data = make_multitask_factors(random_state=0)
    >>> data.Y.shape, data.directional_cdnv, data.cdnv
    ((1024, 3), array([0.01, 0.01, 0.01]), array([22., 22., 22.]))
    """
    check_count("n_samples", n_samples)
    check_count("n_tasks", n_tasks)
    check_count("n_features", n_features, n_tasks + 1)
    check_number("noise_variance", noise_variance)
    check_number("nuisance_variance", nuisance_variance)
    sizes = read_sizes("gaps", gaps)
    if len(sizes) not in (1, n_tasks) or not sizes.all():
        raise ValueError(f"gaps must be one positive number, or one for each task; got {gaps!r}.")
    sizes, rng = sizes * np.ones(n_tasks), read_seed(random_state)
    axes = orthonormal_rows(rng, n_tasks, n_features)
    # Whole factorials first; the rows that are left get independent signs.
    Y = rng.integers(2, size=(n_samples, n_tasks))
    n_whole = n_samples - n_samples % 2 ** int(n_tasks)
    if n_whole:
        Y[:n_whole] = np.arange(n_whole)[:, None] >> np.arange(n_tasks) & 1
    Y = rng.permutation(Y)
    shape = (n_samples, n_features)
    nuisance = rng.normal(scale=(nuisance_variance / (n_features - n_tasks)) ** 0.5, size=shape)
    X = ((Y - 0.5) * sizes - nuisance @ axes.T) @ axes + nuisance
    X += rng.normal(scale=noise_variance**0.5, size=shape)
    within = nuisance_variance + n_features * noise_variance + (np.sum(sizes**2) - sizes**2) / 4
    return Bunch(
        X=X, Y=Y, axes=axes, directional_cdnv=noise_variance / sizes**2, cdnv=2 * within / sizes**2
    )
