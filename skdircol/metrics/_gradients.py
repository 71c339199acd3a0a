"""The warning that a metric drops its input's gradient."""

from typing import Any

from .._input.warn import warn


def warn_of_lost_gradient(loss: str, *inputs: Any) -> None:
    """Point to the function of `skdircol.losses` named ``loss``, if an input wants a gradient."""
    if any(map(_wants_gradient, inputs)):
        warn(
            "The input wants a gradient, but a metric is a plain float and has none. To train, use "
            f"skdircol.losses.{loss}. To measure only, detach the input first."
        )


def _wants_gradient(X: Any) -> bool:
    if type(X).__name__.endswith("Tracer"):  # what jax.grad passes
        return True
    # The result of an operation asks for a gradient only while torch's grad mode is on.
    return getattr(X, "requires_grad", None) is True and bool(X.sum().requires_grad)
