"""One call from a fitted model to an ONNX model that carries its certificate."""

import json
from dataclasses import asdict
from typing import Any

from sklearn.base import is_classifier

from .. import __version__
from ._chain import Chain
from ._labels import no_label, onnx_classes
from ._tested_steps import warn_of_untested

# ONNX Runtime has read these since 1.13. The onnx package's own defaults can be too new for it.
_OPSETS = {"": 17, "ai.onnx.ml": 3}


def to_onnx(fitted: Any) -> Any:
    """Convert a fitted model to ONNX, with its certificate in the metadata.

    The model takes ``X``, a float32 matrix with any number of rows. A transformer has one output.
    A classifier has ``label`` and ``probabilities``, and an
    `~skdircol.fewshot.AbstainingClassifier` also ``answers``. One with no certificate answers no
    row. A threshold above 0.9999 is refused unless the classifier is one of skdircol's, as ONNX
    gives the probabilities of others in float32.

    A row with NaN or infinity is never answered: its probabilities are NaN, and its label is the
    metadata's ``no_label``. A NaN counts as a number only if the first step is an imputer.

    Parameters
    ----------
    fitted : estimator or Pipeline
        Any of skdircol's, with any steps that skl2onnx converts. Labels are strings or integers.
        skl2onnx converts some steps wrongly, so any that skdircol has not tested draws a warning.

    Returns
    -------
    onnx.ModelProto
        Write ``SerializeToString()`` to a file. That of a kernel classifier holds training rows.
        :ref:`export` lists them, and the metadata.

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
        import skl2onnx
    except ImportError as error:
        raise ImportError(
            "Exporting needs onnx and skl2onnx: install skdircol's onnx extra "
            "(pip install onnx skl2onnx)."
        ) from error
    chain = Chain.of(fitted)
    X = skl2onnx.common.data_types.FloatTensorType([None, int(chain.reader.n_features_in_)])
    metadata = _metadata(chain)
    try:
        model = skl2onnx.convert_sklearn(chain, "skdircol", [("X", X)], target_opset=_OPSETS)
    except Exception as error:  # its converters raise errors of every kind
        names = ", ".join(type(step).__name__ for step in chain.steps)
        raise ValueError(
            f"skl2onnx cannot convert a step of [{names}]. Replace that step, run it outside the "
            "exported model, or give it a converter with skl2onnx.update_registered_converter. "
            "The cause: " + str(error).split("\n")[0]
        ) from error
    warn_of_untested(chain.steps)
    onnx.helper.set_model_props(model, metadata)
    return model


def _metadata(chain: Chain) -> dict[str, str]:
    entries: dict[str, Any] = {}
    if hasattr(chain.reader, "feature_names_in_"):
        entries["feature_names"] = list(chain.reader.feature_names_in_)
    if is_classifier(chain.steps[-1]):
        classes = onnx_classes(chain.steps[-1])
        entries |= {"classes": classes.tolist(), "no_label": no_label(classes)}
    if chain.certificate is not None:
        entries["certificate"] = {"statement": repr(chain.certificate), **asdict(chain.certificate)}
        entries["threshold"] = chain.threshold
    as_json = {key: json.dumps(value, ensure_ascii=False) for key, value in entries.items()}
    return {"skdircol_version": __version__, **as_json}
