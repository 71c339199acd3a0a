"""Testing a certificate against spot checks, as they come in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.any_classifier import classes_of, predicted_labels
from .._base.entry_point import entry_point
from .._certify.abstain import abstainer_in, answered_rows
from .._confidence.change_point import p_value_of_rise
from .._input.labels import are_wrong, read_held_out
from .._input.partial_labels import read_known_labels, refuse_skipped


@dataclass(frozen=True)
class ErrorCheck:
    """What `check_errors` found.

    Attributes
    ----------
    p_value : float
        While the error rate is at most ``upper``, it ever falls to α with a probability of at most
        α. Further spot checks never raise it.
    n_answered : int
        The spot checks that the model answers. The others tell nothing of its certificate.
    n_errors : int
        The wrong ones among those.
    upper : float
        The certified error rate.
    """

    p_value: float
    n_answered: int
    n_errors: int
    upper: float


@entry_point
def check_errors(model: Any, X: Any, y: Any) -> ErrorCheck:
    """Test whether a certified model errs more often than its certificate allows.

    This is an anytime-valid sequential test, by betting. Call it after each new label if you like,
    and raise the alarm when the p-value first falls below a level that you fixed beforehand. It
    also finds a rise after a long run of right answers. A large p-value certifies nothing.

    Parameters
    ----------
    model : AbstainingClassifier, or a Pipeline that ends in one
        Fitted, as `skdircol.labeling.Audit.certify` returns it. If its certificate covers one pool
        alone, an alarm tells that the bound does not carry over to the traffic.
    X : whatever ``model`` takes
        **All spot checks since it was certified, oldest first.** They must be random rows of the
        traffic, or of its answered rows, and not complaints or rows that `check_drift` named. If
        the certificate is by group, take one row from a group.
    y : array-like of shape (n_samples,)
        Their true labels. None may be missing. One that the model does not know is an error.

    Returns
    -------
    ErrorCheck

    See Also
    --------
    check_drift : Notice a change with no labels.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.model_selection import train_test_split
    >>> from skdircol import FewShotClassifier
    >>> from skdircol.fewshot import AbstainingClassifier
    >>> from skdircol.monitoring import check_errors
    >>> X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    >>> model = AbstainingClassifier(FewShotClassifier()).fit(X, y)
    >>> check_errors(model, X_new, y_new).p_value > 0.05
    True
    >>> y_new[300:] //= 2  # the labels change their meaning
    >>> check_errors(model, X_new, y_new).p_value < 0.001
    True
    """
    abstainer = abstainer_in(model)
    if abstainer is None:
        raise ValueError(
            f"model must carry a certificate, and a {type(model).__name__} has none. Pass a fitted "
            "AbstainingClassifier. To certify all of a classifier's answers, get one from "
            "skdircol.labeling.plan_audit with coverage=1."
        )
    certificate = abstainer.certificate_
    if certificate is None:
        raise ValueError(
            "model has no certificate to test, as nothing could be certified, or its classifier "
            "has changed since. Certify it again."
        )
    predicted = predicted_labels(model, X, "model")
    classes, n_rows = classes_of(abstainer, predicted), len(predicted)
    given, labels = read_known_labels(y, n_rows, classes)
    refuse_skipped(np.delete(np.arange(n_rows), given), "check")
    is_wrong = are_wrong(predicted, read_held_out(labels, n_rows, classes))[answered_rows(model, X)]
    p_value = p_value_of_rise(is_wrong, certificate.upper)
    return ErrorCheck(p_value, len(is_wrong), int(is_wrong.sum()), certificate.upper)
