"""One call from a fitted model to an ONNX model that carries its certificate."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sklearn.base import is_classifier

from .. import __version__
from .._input.arguments import check_flag
from .._kernel.kernel import KernelRule
from ._chain import Chain
from ._compare import python_outputs, require_agreement, require_rankable, rows_to_compare
from ._labels import no_label, onnx_classes
from ._training_rows import require_no_training_rows

# ONNX Runtime has read these since 1.13. The onnx package's own defaults can be too new for it.
_OPSETS = {"": 17, "ai.onnx.ml": 3}
# The attributes that can be large.
_WEIGHTS = "centroids_", "components_", "coef_", "support_vectors_", "_fit_X"


def to_onnx(fitted: Any, X: Any = None, *, allow_training_rows: bool = False) -> Any:
    """Convert a fitted model to ONNX, with its certificate in the metadata.

    The model takes ``X``, a float32 matrix with any number of rows. A transformer has one output.
    A classifier has ``label`` and ``probabilities``, and an
    `~skdircol.fewshot.AbstainingClassifier` also ``answers``. One with no certificate answers no
    row.

    The file is run beside the model, and refused if they disagree by more than rounding.

    A row with NaN or infinity is never answered: its probabilities are NaN, and its label is the
    metadata's ``no_label``. A NaN counts as a number only if the first step is an imputer.

    Parameters
    ----------
    fitted : estimator or Pipeline
        Any of skdircol's, with any steps that skl2onnx converts. A classifier gives one label a
        row, a string or an integer. `~skdircol.MultiLabelClassifier` gives a 0/1 matrix.
    X : array-like of shape (n_samples, n_features), optional
        Rows like those in use, to compare the two on. Up to 5,000 are used, and none is stored.
        By default, synthetic rows are drawn about what the steps have learnt.
    allow_training_rows : bool, default=False
        By default, a model is refused if its file would hold training rows. That is
        `~skdircol.FewShotClassifier` without ``compact=True``, the centroid of a class of one row,
        and steps such as an SVM or nearest neighbours. :ref:`export` lists them.

    Returns
    -------
    onnx.ModelProto
        Write ``SerializeToString()`` to a file. :ref:`export` lists the metadata.

    Notes
    -----
    A runtime scores all rows of a call at once. A kernel classifier then takes about 8 bytes of
    memory for each pair of a row and a prototype or stored row, so send batches of about 1,000.

    One ONNX file holds at most 2 GB.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdircol import NearestCentroidCertified
    >>> from skdircol.export import to_onnx
    >>> model = to_onnx(NearestCentroidCertified().fit(*load_digits(return_X_y=True)))
    >>> [output.name for output in model.graph.output]
    ['label', 'probabilities']
    """
    try:
        import onnx
        import onnxruntime  # noqa: F401
        import skl2onnx
    except ImportError as error:
        raise ImportError(
            "Exporting needs onnx and skl2onnx: install skdircol's onnx extra "
            "(pip install onnx skl2onnx onnxruntime)."
        ) from error
    check_flag("allow_training_rows", allow_training_rows)
    chain = Chain.of(fitted)
    shape = [None, int(chain.reader.n_features_in_)]
    _require_one_file(chain)
    rows = rows_to_compare(chain, X)
    expected = python_outputs(chain, rows)
    require_rankable(chain, expected.get("probabilities"))
    if not allow_training_rows:
        require_no_training_rows(chain)
    metadata, inputs = _metadata(chain), [("X", skl2onnx.common.data_types.FloatTensorType(shape))]
    try:
        model = skl2onnx.convert_sklearn(chain, "skdircol", inputs, target_opset=_OPSETS)
    except Exception as error:  # its converters raise errors of every kind
        raise ValueError(
            f"skl2onnx cannot convert a step of [{chain.names}]. Replace that step, run it outside "
            "the exported model, or give it a converter with skl2onnx.update_registered_converter. "
            "The cause: " + str(error).split("\n")[0]
        ) from error
    # A runtime that lacks a declared domain refuses the file, even if no operator is of it.
    versions = {opset.domain: opset.version for opset in model.opset_import}
    del model.opset_import[:]
    for domain in sorted(set(_domains(model.graph))):
        model.opset_import.append(onnx.helper.make_opsetid(domain, versions[domain]))
    onnx.helper.set_model_props(model, metadata)
    require_agreement(chain, model.SerializeToString(), rows, expected, on_probes=X is None)
    return model


def _require_one_file(chain: Chain) -> None:
    n_bytes = 4 * sum(map(_count_weights, chain.steps))
    if n_bytes >= 2**31:
        raise ValueError(
            f"The weights of [{chain.names}] take {n_bytes / 1e9:.1f} GB, and one ONNX file holds "
            "at most 2 GB, the limit of Protocol Buffers. Use fewer features, classes or landmarks."
        )


def _count_weights(step: Any) -> int:
    rule = getattr(getattr(step, "_state", None), "rule", None)
    if isinstance(rule, KernelRule):
        return int(math.prod(rule.kernel.weights.shape) + math.prod(rule.coefficients.shape))
    return sum(math.prod(getattr(vars(step).get(name), "shape", [0])) for name in _WEIGHTS)


def _domains(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.domain
        for attribute in node.attribute:  # a loop or a branch holds a graph
            yield from _domains(attribute.g)


def _metadata(chain: Chain) -> dict[str, str]:
    entries: dict[str, Any] = {}
    if hasattr(chain.reader, "feature_names_in_"):
        entries["feature_names"] = list(chain.reader.feature_names_in_)
    if is_classifier(chain.steps[-1]):
        classes = onnx_classes(chain.steps[-1])
        entries |= {"classes": classes.tolist(), "no_label": no_label(chain.steps[-1])}
    if chain.certificate is not None:
        entries["certificate"] = {"statement": repr(chain.certificate), **asdict(chain.certificate)}
        entries["threshold"] = chain.threshold
        if chain.n_ahead == 0 and chain.wrapper and chain.wrapper._accepted_lengths:
            entries["accepted_lengths"] = chain.wrapper._accepted_lengths[:2]
    as_json = {key: json.dumps(value, ensure_ascii=False) for key, value in entries.items()}
    return {"skdircol_version": __version__, **as_json}
