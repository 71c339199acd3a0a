"""Faint digits over crops of photographs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits, load_sample_images
from sklearn.utils import Bunch

from .._input.arguments import Seed, read_seed


def load_digits_on_photos(*, random_state: Seed = 0) -> Bunch:
    """Lay each of scikit-learn's digits over two different crops of its sample photographs.

    The digits are scaled to [0, 0.25] and the 8 x 8 grey crops to [0, 1], so the background holds
    most of the variance. The digits are the UCI set of E. Alpaydin and C. Kaynak. The photographs
    are by danielbuechele and vultilion, under CC BY 2.0. Reading them needs Pillow, which the
    ``plot`` extra brings.

    Parameters
    ----------
    random_state : int, Generator, RandomState or None, default=0
        Picks the crops.

    Returns
    -------
    Bunch
        The views ``X`` and ``X_pos``, of shape (1797, 64), the labels ``y``, and the scaled
        ``digits`` alone.

    See Also
    --------
    make_contrastive_factors : Pairs with a known signal subspace.

    Examples
    --------
    >>> from skdircol.datasets import load_digits_on_photos
    >>> load_digits_on_photos().X_pos.shape
    (1797, 64)
    """
    digits, y = load_digits(return_X_y=True)
    digits = digits / 64
    grey = np.mean(load_sample_images().images, axis=-1) / 255
    crops = sliding_window_view(grey, (8, 8), axis=(1, 2))
    places = read_seed(random_state).choice(np.prod(crops.shape[:3]), (2, len(y)), replace=False)
    X, X_pos = digits + crops[np.unravel_index(places, crops.shape[:3])].reshape(2, len(y), 64)
    return Bunch(X=X, X_pos=X_pos, y=y, digits=digits)
