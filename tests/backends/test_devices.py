import importlib.util
import pickle

import array_api_strict
import numpy as np
import pytest
import scipy.sparse
from outcomes import assert_same, every_job, make, outcome, output, readings, targets
from sklearn.base import clone

from skdircol import NearestCentroidCertified, PCAPlusPlus
from skdircol.backends import Backend
from skdircol.labeling import rows_to_label


@every_job
def test_device_input_stays_on_the_device(job, backend, labelled, small_blocks):
    X, y = labelled
    assert_same(outcome(job, X, y, backend.asarray), outcome(job, X, y))
    fitted = make(job).fit(backend.asarray(X), **targets(job, X, y, backend.asarray))
    arrays = [
        value
        for name, value in vars(fitted).items()
        if hasattr(value, "shape") and name != "classes_"
    ]
    if job in ("few-shot", "compact"):  # it has no public matrix
        arrays.append(fitted._state.rule.coefficients)
    assert len(arrays) >= 2
    assert all(map(backend.holds, [*arrays, output(fitted, backend.asarray(X))]))


@every_job
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_host_input_is_streamed_and_gives_numpy(job, backend, labelled, small_blocks, convert):
    X, y = labelled
    assert_same(outcome(job, X, y, convert, backend=backend), outcome(job, X, y))
    arguments = targets(job, X, y, convert)
    fitted = make(job, backend=backend).fit(convert(X), **arguments)
    if hasattr(fitted, "partial_fit"):
        fitted.partial_fit(convert(X), **arguments)
    assert isinstance(output(fitted, X), np.ndarray)
    stored = pickle.dumps(fitted.set_params(backend="auto"))
    assert not any(library in stored for library in (b"array_api_strict", b"torch", b"cupy"))


@every_job
def test_fitted_arrays_follow_the_input(job, backend, labelled):
    X, y = labelled
    fitted = make(job).fit(backend.asarray(X), **targets(job, X, y, backend.asarray))
    assert isinstance(output(fitted, X), np.ndarray)
    assert_same(readings(fitted, X, targets(job, X, y)), outcome(job, X, y))


@every_job
def test_a_device_without_float64(job, labelled):
    devices = [
        d for d in array_api_strict.__array_namespace_info__().devices() if "no_float64" in repr(d)
    ]
    if not devices:
        pytest.skip("this array-api-strict has no such device")
    X, y = labelled
    assert_same(
        outcome(job, X, y, Backend(array_api_strict, devices[0]).asarray), outcome(job, X, y), 1e-3
    )


@every_job
def test_a_library_that_follows_the_2023_standard(job, labelled):
    with array_api_strict.ArrayAPIStrictFlags(api_version="2023.12"):
        result = outcome(job, *labelled, array_api_strict.asarray)
    assert_same(result, outcome(job, *labelled))


class CountingBackend(Backend):
    """A user's own backend: the strict device, with a product of its own and counters."""

    block_size = 70

    def __init__(self):
        super().__init__(array_api_strict, array_api_strict.Device("device1"))
        self.grams = self.largest_block = 0

    def gram(self, A):
        self.grams += 1
        return self.xp.tensordot(A, A, axes=([0], [0]))

    def stream(self, blocks):
        for block in blocks:
            self.largest_block = max(self.largest_block, block.size)
            yield self.asarray(block)


@every_job
def test_a_users_own_backend(job, labelled):
    own = CountingBackend()
    assert_same(outcome(job, *labelled, backend=own), outcome(job, *labelled))
    assert own.grams > 0
    assert 0 < own.largest_block <= 3 * own.block_size
    assert isinstance(clone(make(job, backend=own)).backend, CountingBackend)


@pytest.mark.parametrize("job", ["classifier", "pca++ X_pos", "pca++ y", "pca++ pair_ids"])
def test_the_host_does_not_wait_on_the_device_for_each_block(job, labelled, monkeypatch):
    def counted(method, waits):
        return lambda *arguments: waits.append(1) or method(*arguments)

    def count_waits(repeats):
        waits = []
        with monkeypatch.context() as patch:
            kind = type(array_api_strict.zeros(1))
            for owner, name in [
                (kind, "__bool__"),
                (kind, "__float__"),
                (kind, "__int__"),
                (Backend, "to_numpy"),
            ]:
                patch.setattr(owner, name, counted(getattr(owner, name), waits))
            X, y = np.tile(labelled[0], (repeats, 1)), np.tile(labelled[1], repeats)
            X += np.random.default_rng(0).normal(size=X.shape)  # or it would search for the copies
            fitted = make(job, backend=CountingBackend())
            if job != "classifier":
                fitted.set_params(n_components=2, truncation=4, shrinkage=0)
            fitted.fit(X, **targets(job, X, y))
        return len(waits)

    assert 0 < count_waits(1) == count_waits(4)


@pytest.mark.skipif(importlib.util.find_spec("cupy") is not None, reason="CuPy is installed")
def test_a_missing_backend_is_an_error(labelled):
    with pytest.raises(ImportError, match="pip install cupy-cuda12x"):
        NearestCentroidCertified(backend="cupy").fit(*labelled)


def test_string_labels_come_back_on_the_host(backend, labelled):
    X, y = backend.asarray(labelled[0]), labelled[1].astype(str)
    assert NearestCentroidCertified().fit(X, y).predict(X).dtype == y.dtype


@every_job
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32"])
def test_torch_tensors(job, labelled, dtype):
    torch = pytest.importorskip("torch")
    X, y = np.round(8 * labelled[0]), labelled[1]

    def convert(X):
        return torch.tensor(X, dtype=getattr(torch, dtype), requires_grad="float" in dtype)

    assert_same(outcome(job, X, y, convert), outcome(job, X, y), 1e-4)
    fitted = make(job, backend="torch").fit(convert(X), **targets(job, X, y, convert))
    Z = output(fitted, convert(X))
    assert Z.dtype == (torch.float64 if dtype == "int32" else torch.float32)
    assert not Z.requires_grad


def test_augment_gets_the_inputs_own_kind_of_array(backend, views):
    def second_view(X, rng):
        assert backend.holds(X)
        return backend.asarray(views.X_pos)

    assert PCAPlusPlus(augment=second_view).fit(backend.asarray(views.X)).n_components_ == 2


@pytest.mark.parametrize("job", ["classifier", "scorer", "pca++ y"])
@pytest.mark.parametrize("dtype", [float, np.uint16])
def test_labels_of_any_dtype_stay_labels(job, backend, labelled, dtype):
    X, y = backend.asarray(labelled[0]), labelled[1].astype(dtype)
    fitted = make(job).partial_fit(X[:70, :], y[:70]).partial_fit(X[70:, :], y[70:])
    assert_same(readings(fitted, X, {"y": y}), outcome(job, *labelled))


def test_views_from_two_libraries(backend, labelled):
    X, y = labelled
    arguments = targets("pca++ X_pos", X, y, backend.asarray)
    assert_same(
        readings(PCAPlusPlus().fit(X, **arguments), X, arguments), outcome("pca++ X_pos", X, y)
    )


@pytest.mark.parametrize(
    "primitive",
    ["add_rows", "cholesky", "gram", "set_products", "take", "top_eigenpairs", "triangular_factor"],
)
def test_each_primitive_can_be_replaced(labelled, primitive):
    calls = []

    def replacement(self, *arguments):
        calls.append(primitive)
        return getattr(Backend, primitive)(self, *arguments)

    own = type("Own", (Backend,), {primitive: replacement})(np)
    for job in "classifier", "pca++ X_pos":
        assert_same(outcome(job, *labelled, backend=own), outcome(job, *labelled))
    assert calls


@pytest.mark.parametrize("call", ["pool", "compact", "landmarks", "choice"])
def test_no_matrix_of_rows_by_landmarks_comes_to_the_host(call, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(1500) % 3
    device = Backend(array_api_strict, array_api_strict.Device("device1"))
    X, sizes = device.asarray(rng.normal(size=(1500, 8)) + 2 * np.eye(3, 8)[y]), []
    to_numpy, known = Backend.to_numpy, np.where(np.arange(1500) < 150, y, -1)
    monkeypatch.setattr(Backend, "to_numpy", lambda b, A: sizes.append(A.size) or to_numpy(b, A))
    {
        "pool": lambda: make("semi-supervised").fit(X, known),
        "compact": lambda: make("compact").fit(X, y),
        "landmarks": lambda: make("few-shot", n_landmarks=200).fit(X, y),
        "choice": lambda: rows_to_label(X, known),
    }[call]()
    # The widest are the 64 random projections in which clusters are sought.
    assert 0 < max(sizes) <= 1500 * 64
