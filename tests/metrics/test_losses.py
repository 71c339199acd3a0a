import warnings
from functools import partial

import numpy as np
import pytest

from skdircol import losses, metrics

pytestmark = pytest.mark.filterwarnings("error")
CDNVS = ["directional_cdnv", "cdnv"]
every_loss = pytest.mark.parametrize("name", [*CDNVS, "spectral_contrastive_loss"])
both_cdnvs = pytest.mark.parametrize("name", CDNVS)
Y = np.array([7, 2, 2, 5, 7, 5, 2, 7, 7, 5, 2, 7])
# Half precision holds these values exactly.
Z = np.round(16 * np.random.default_rng(0).normal(size=(12, 3)) + 8 * Y[:, None]) / 16
# Classes 0 and 1 have one mean.
MEETING = np.array([[1.0, 0], [-1, 0], [0, 2], [0, -2], [5, 1], [6, 3]]), np.arange(6) // 2


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def call(module, name, Z, y=Y):
    if name in CDNVS:
        return getattr(module, name)(Z, y, **({"debias": False} if module is metrics else {}))
    return module.spectral_contrastive_loss(Z[:6, :], Z[6:, :], tau=0.7)


@every_loss
def test_a_loss_equals_its_metric(name, backend):
    for y in Y, Y.astype(str).tolist(), backend.asarray(Y):
        loss = call(losses, name, backend.asarray(Z), y)
        assert loss.shape == ()
        assert float(loss) == pytest.approx(call(metrics, name, Z), rel=1e-12)


@every_loss
def test_the_gradient_in_torch(name, torch):
    y = torch.tensor([9, *Y[1:]])
    tensor = torch.tensor(Z, requires_grad=True)
    assert torch.autograd.gradcheck(partial(call, losses, name, y=y), tensor)


@every_loss
def test_the_gradient_in_jax_is_the_slope_of_the_metric(name, jax):
    steps = 1e-6 * np.eye(Z.size).reshape(-1, *Z.shape)
    slopes = [(call(metrics, name, Z + h) - call(metrics, name, Z - h)) / 2e-6 for h in steps]
    # Under jit the labels are traced too, so a read on the host would raise.
    value, gradient = jax.jit(jax.value_and_grad(partial(call, losses, name)))(Z, Y)
    assert float(value) == pytest.approx(call(metrics, name, Z), rel=1e-5)
    np.testing.assert_allclose(np.ravel(gradient), slopes, atol=1e-5 * np.abs(slopes).max())


@every_loss
def test_a_loss_compiles_whole_and_quietly(name, torch):
    torch._dynamo.reset()
    tensor, y = torch.tensor(Z, dtype=torch.float32), torch.tensor([-1, *Y[1:]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # torch's own, as it loads
        compiled = torch.compile(partial(call, losses, name), backend="eager", fullgraph=True)
        with torch.autocast("cpu"):
            assert compiled(tensor, y) == pytest.approx(call(losses, name, Z, y.numpy()), rel=1e-5)


def test_tau_may_be_learnt_or_traced(torch, jax):
    loss, expected = losses.spectral_contrastive_loss, metrics.spectral_contrastive_loss
    tau, tensor = torch.tensor([0.5], requires_grad=True), torch.tensor(Z)
    value = loss(tensor, tensor, tau=tau)
    value.backward()
    assert (value.shape, value.item()) == ((), pytest.approx(expected(Z, Z, tau=0.5)))
    assert tau.grad.item() == pytest.approx(expected(Z, Z, tau=1) - expected(Z, Z, tau=0))
    assert jax.jit(loss)(Z, Z, tau=0.5) == pytest.approx(value.item(), rel=1e-5)
    with pytest.raises(ValueError, match="tau must be one number"):
        loss(tensor, tensor, tau=torch.ones(2))


@every_loss
def test_jax_is_asked_for_full_products(name, jax):
    traced = str(jax.make_jaxpr(jax.grad(partial(call, losses, name)))(Z, Y))
    assert 0 < traced.count("dot_general") == traced.count("(Precision.HIGHEST, Precision.HIGHEST)")


@both_cdnvs
def test_unlabelled_rows_are_left_out(name, backend):
    rows, expected = np.vstack([Z, 5 * Z[:7] + 1]), call(metrics, name, Z)
    for gap in -1, np.nan:
        y = np.append(Y, [gap] * 7)
        for labels in y, backend.asarray(y):
            assert float(call(losses, name, backend.asarray(rows), labels)) == pytest.approx(
                expected
            )
    assert call(losses, name, rows, [*map(str, Y), *[None, "", " "] * 2, "-1"]) == pytest.approx(
        expected
    )
    signs = np.where(Y == 7, -1, 1)
    for labels in signs, backend.asarray(signs):
        found = call(losses, name, backend.asarray(Z), labels)
        assert float(found) == pytest.approx(call(metrics, name, Z, signs))


@every_loss
def test_no_value_is_read(name, torch):
    # A tensor on the meta device has a shape and no values.
    tensor = torch.empty(12, 3, device="meta", requires_grad=True)
    for y in Y, torch.tensor(Y), torch.tensor(Y, device="meta"):
        loss = call(losses, name, tensor, y)
        assert loss.is_meta
        assert loss.requires_grad


@every_loss
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_half_precision_and_autocast(name, dtype, torch):
    tensor = torch.tensor(Z, dtype=getattr(torch, dtype), requires_grad=True)
    with torch.autocast("cpu"):
        loss = call(losses, name, tensor)
    loss.backward()
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(call(metrics, name, Z), rel=1e-5)
    assert tensor.grad.isfinite().all()


@both_cdnvs
@pytest.mark.parametrize(("offset", "scale"), [(4096, 1), (0, 2.0**-80), (0, 2.0**80)])
def test_float32_at_any_origin_and_scale(name, offset, scale):
    moved = (Z * scale + offset).astype(np.float32)
    assert call(losses, name, moved) == pytest.approx(call(metrics, name, Z), rel=1e-5)


@both_cdnvs
def test_a_class_of_one_row_is_left_out(name, torch):
    tensor = torch.tensor(np.vstack([Z, [1e30, 0, 0]]), dtype=torch.float32, requires_grad=True)
    loss = call(losses, name, tensor, [*Y, 99])
    loss.backward()
    assert loss.item() == pytest.approx(call(metrics, name, Z), rel=1e-5)
    assert not tensor.grad[-1].any()


@both_cdnvs
@pytest.mark.parametrize("y", [np.arange(12), np.zeros(12), np.minimum(np.arange(12), 1)])
def test_a_batch_with_no_pair_of_classes(name, y, torch):
    tensor = torch.tensor(Z, requires_grad=True)
    loss = call(losses, name, tensor, y)
    loss.backward()
    assert loss == 0
    assert not tensor.grad.any()


@both_cdnvs
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_means_that_meet(name, dtype, torch):
    X, y = MEETING
    for rows in X, X[:4] / 3 + 0.1 * (dtype != "float16"), np.ones((6, 2)):
        tensor = torch.tensor(rows, dtype=getattr(torch, dtype), requires_grad=True)
        loss = call(losses, name, tensor, y[: len(rows)])
        loss.backward()
        assert 0.33 < loss * torch.finfo(loss.dtype).eps < 1.01
        assert tensor.grad.abs().max() < 1


def test_jax_has_a_gradient_where_means_meet_and_at_whitened_views(jax):
    for name in CDNVS:
        assert np.isfinite(jax.jit(jax.grad(getattr(losses, name)))(*MEETING)).all()
    white = np.array([[1.0, 1], [1, -1]])
    gradient = jax.jit(jax.grad(losses.spectral_contrastive_loss))(white, white)
    np.testing.assert_array_equal(gradient, -white / 2)


@every_loss
def test_nan_is_not_hidden(name):
    assert np.isnan(call(losses, name, np.vstack([Z[1:], [np.nan, 0, 0]])))


def test_bad_input(backend):
    X = backend.asarray(Z)
    for function, arguments, message in [
        (losses.cdnv, (Z.tolist(), Y), "got a list"),
        (losses.cdnv, (X[:, 0], Y), r"matrix.*shape \(12,\)"),
        (losses.cdnv, (X, backend.asarray(Y[:1])), "12"),
        (losses.spectral_contrastive_loss, (X, X[:1, :]), "shape of Z"),
        (partial(losses.spectral_contrastive_loss, tau=-1), (X, X), "tau"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(*arguments)


METRICS = {
    "directional_cdnv": lambda X: metrics.directional_cdnv(X, Y, debias=False),
    "cdnv": lambda X: metrics.cdnv(X, Y),
    "spectral_contrastive_loss": lambda X: metrics.spectral_contrastive_loss(X, X),
    "spectral_contrastive_loss, second view": lambda X: metrics.spectral_contrastive_loss(Z, X),
    "spectral_contrastive_loss, alignment": lambda X: metrics.alignment(Z, X),
    "spectral_contrastive_loss, uniformity": metrics.uniformity,
}


@pytest.mark.parametrize("name", METRICS)
def test_a_metric_says_that_it_drops_the_gradient(name, torch):
    tensor, expected = torch.tensor(Z, requires_grad=True), METRICS[name](torch.tensor(Z))
    for X in tensor, tensor.to_sparse():
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert METRICS[name](X) == pytest.approx(expected)
        assert [warning.filename for warning in caught] == [__file__]
        assert f"skdircol.losses.{name.split(',')[0]}." in str(caught[0].message)
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                METRICS[name](X)


def test_a_metric_under_jax_grad_points_to_the_loss(jax):
    with pytest.raises(UserWarning, match=r"skdircol\.losses\.cdnv"):
        jax.grad(metrics.cdnv)(Z, Y)
