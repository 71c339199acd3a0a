"""An X_pos that skipped a step of a Pipeline is refused, and views that merely differ are not."""

import warnings

import numpy as np
import pytest
import sklearn
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, Normalizer, StandardScaler

from skdircol import PCAPlus, PCAPlusPlus
from skdircol.datasets import load_digits_on_photos, make_contrastive_factors

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kind", [PCAPlusPlus, PCAPlus])
@pytest.mark.parametrize(
    ("step", "offset", "sign"),
    [
        (StandardScaler(), 0, "much larger in one"),
        (MinMaxScaler(), 0, "much larger in one"),
        (Normalizer(), 0, "much larger in one"),
        (FunctionTransformer(lambda X: 255 * X), 0, "much larger in one"),
        (StandardScaler(with_std=False), 9, "X is centred"),
    ],
)
def test_a_skipped_step_is_refused(kind, step, offset, sign):
    data = make_contrastive_factors(random_state=0)
    pipeline = Pipeline([("step", step), ("project", kind())])
    with pytest.raises(ValueError, match=f"X_pos.*{sign}.*pair_ids.*transform_input"):
        pipeline.fit(data.X + offset, project__X_pos=data.X_pos + offset)


@pytest.mark.parametrize("seed", range(8))
def test_a_skipped_rotation_is_refused_or_harmless(seed):
    data = make_contrastive_factors(random_state=seed)
    for step in PCA(), FunctionTransformer(np.fliplr):
        pipeline = make_pipeline(step, PCAPlusPlus())
        try:
            Z = pipeline.fit_transform(data.X, pcaplusplus__X_pos=data.X_pos)
        except ValueError as error:
            assert "different directions" in str(error)  # noqa: PT017
        else:
            assert LinearRegression().fit(Z, data.latent).score(Z, data.latent) > 0.85


def test_a_skipped_rotation_is_refused():
    data = make_contrastive_factors(random_state=0)
    with pytest.raises(ValueError, match="different directions"):
        make_pipeline(PCA(), PCAPlusPlus()).fit(data.X, pcaplusplus__X_pos=data.X_pos)


def test_a_scale_shows_in_the_covariance_where_one_column_is_on_both():
    rng = np.random.default_rng(0)
    X, X_pos = rng.normal(size=(300, 20)) + rng.normal(size=(2, 300, 20)) / 3
    with pytest.raises(ValueError, match="much larger in one"):
        PCAPlusPlus().partial_fit(X * [1, *[4] * 19], X_pos=X_pos)


def test_transform_input_covers_fit_and_score_is_refused(views):
    if sklearn.__version__.startswith("1.6"):
        pytest.skip("scikit-learn 1.6 routes no metadata to a Pipeline's own score")
    steps = [("scale", StandardScaler()), ("project", PCAPlusPlus(2))]
    with sklearn.config_context(enable_metadata_routing=True):
        fitted = Pipeline(steps, transform_input=["X_pos"]).fit(views.X, X_pos=views.X_pos)
        assert fitted[-1].eigenvalues_[1] > 0.7
        with pytest.raises(ValueError, match="not in the same coordinates"):
            fitted.score(views.X, X_pos=views.X_pos)


def test_views_with_unlike_backgrounds_are_fitted():
    data, photos = make_contrastive_factors(random_state=0), load_digits_on_photos()
    signal, rng = data.latent @ data.signal, np.random.default_rng(0)
    clean = signal + rng.normal(size=signal.shape)
    with_outliers = data.X_pos.copy()
    with_outliers[:5] *= 1e3
    assert PCAPlusPlus().fit(clean, X_pos=data.X_pos).n_components_ == 5
    assert PCAPlusPlus().fit(data.X + 50, X_pos=data.X_pos + 90).n_components_ == 5
    assert PCAPlusPlus().fit(photos.digits, X_pos=photos.X_pos).n_components_ > 20
    assert PCAPlus(5).fit(clean, X_pos=data.X_pos).n_components_ == 5
    noisy = photos.digits + 0.3 * rng.normal(size=photos.digits.shape)
    shifted = np.roll(photos.digits, 1, axis=1)
    for X_pos in noisy, shifted:
        assert PCAPlusPlus().fit(photos.digits, X_pos=X_pos).n_components_ > 3
    assert PCAPlusPlus().fit(data.X, X_pos=data.X_pos).score(data.X, X_pos=with_outliers) < 0.5


def test_views_that_share_only_rare_events_are_fitted():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        events = 50 * (rng.random((200, 1)) < 0.05) * rng.normal(size=4)
        X, X_pos = events + rng.normal(size=(2, 200, 4)) * [5, 1, 1, 1]
        assert PCAPlusPlus(1).fit(X, X_pos=X_pos).eigenvalues_[0] > 0.5


@pytest.mark.simulation
@pytest.mark.parametrize(("n", "d", "memory"), [(20, 50, 0), (40, 12, 0), (300, 12, 0.95)])
def test_good_views_are_never_refused(n, d, memory, n_runs):
    for seed in range(n_runs(quick=30, long=1000)):
        factors, sizes = ["gaussian", "heavy_tailed", "two_point"][seed % 3], [20 * (seed % 2)]
        data = make_contrastive_factors(
            n, d, signal_variances=sizes, factors=factors, random_state=seed
        )
        X, X_pos = lfilter([1], [1, -memory], [data.X, data.X_pos], axis=1)
        with warnings.catch_warnings(action="ignore"):
            assert PCAPlusPlus().fit(X, X_pos=X_pos).n_components_ >= 1


@pytest.mark.simulation
@pytest.mark.parametrize("n", [60, 500])
def test_one_strong_background_is_not_taken_for_a_rotation(n, n_runs):
    model = PCAPlusPlus(2, truncation=None, shrinkage=0)
    for seed in range(n_runs(quick=300, long=3000)):
        data = make_contrastive_factors(
            n, 20, signal_variances=[20, 10], background_variances=[1e4], random_state=seed
        )
        assert model.fit(data.X, X_pos=data.X_pos).eigenvalues_[0] > 0.8
