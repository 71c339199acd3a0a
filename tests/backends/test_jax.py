"""JAX arrays cannot be written to, so they are read through NumPy and results go back."""

import numpy as np
import pytest
from outcomes import assert_same, every_job, make, outcome, output, targets

from skdircol import NearestCentroidCertified
from skdircol.backends import Backend

jax = pytest.importorskip("jax")
jnp = jax.numpy


@every_job
@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
def test_results_are_jax_arrays_with_numpys_values(job, labelled, dtype):
    X, y = np.round(8 * labelled[0]), labelled[1]

    def convert(X):
        return jnp.asarray(X, dtype)

    assert_same(outcome(job, X, y, convert), outcome(job, X, y), 1e-4)
    model, arguments = make(job), targets(job, X, y, convert)
    if hasattr(model, "transform"):
        Z = model.fit_transform(convert(X), **arguments)
    else:
        Z = output(model.fit(convert(X), **arguments), convert(X))
    assert isinstance(Z, jax.Array)
    assert Z.dtype == np.float32


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.arange(4), jax.Array),
        (np.arange(4) + 2**40, np.ndarray),
        (np.arange(4) + 2.0**40, np.ndarray),
        (np.array(list("abcd")), np.ndarray),
    ],
)
def test_labels_that_32_bits_cannot_hold_stay_in_numpy(labelled, labels, kind):
    X, y = labelled
    fitted = NearestCentroidCertified().fit(X, labels[y])
    predicted = fitted.predict(jnp.asarray(X))
    assert isinstance(predicted, kind)
    assert predicted.tolist() == fitted.predict(X).tolist()


def test_jax_cannot_be_the_backend(labelled):
    with pytest.raises(ValueError, match="backend='auto', which takes JAX arrays"):
        NearestCentroidCertified(backend=Backend(jnp)).fit(*labelled)
