"""Tail inequalities: from the moments of a margin to the chance that it is not positive."""

from dataclasses import dataclass

from ..backends import Array, backend_of


def cantelli_tail(mean: Array, variance: Array) -> Array:
    """Return Cantelli's bound, which is 1 where the mean is not positive."""
    xp = backend_of(mean).xp
    variance = xp.where(variance > 0, variance, 0.0)
    return xp.where(mean > 0, variance / xp.where(mean > 0, variance + mean**2, 1.0), 1.0)


@dataclass(frozen=True)
class MarginNoise:
    """A margin over its mean, written ``1 - x - q``, where x and q have mean zero.

    Four moments of x are known. Of the remainder q only its variance is, and its covariances
    with x and x².
    """

    second: Array
    third: Array
    fourth: Array
    remainder: Array
    with_x: Array = 0.0
    with_square: Array = 0.0


def quartic_tail(noise: MarginNoise, point: Array) -> Array:
    """Return ``E f²`` for the best ``f = 1 + c(x + q - 1) + b(x - point)²`` with b, c >= 0.

    Such an f is at least 1 wherever the margin is not positive, so every ``point`` gives a bound.
    """
    xp = backend_of(noise.second).xp
    second, third, fourth = noise.second, noise.third, noise.fourth
    # Least squares over the line x + q - 1 and the parabola (x - point)².
    point_squared = point * point
    parabola = second + point_squared
    line_line = 1 + second + 2 * noise.with_x + noise.remainder
    line_parabola = third + noise.with_square - 2 * point * (second + noise.with_x) - parabola
    parabola_parabola = fourth - 4 * point * third + (6 * second + point_squared) * point_squared
    determinant = line_line * parabola_parabola - line_parabola**2
    determinant = xp.where(determinant > 1e-12, determinant, 1.0)
    c = (parabola_parabola + line_parabola * parabola) / determinant
    b = -(line_line * parabola + line_parabola) / determinant
    # The solution is clipped first and evaluated afterwards, so the result is always a bound.
    c, b = xp.where(c > 0, c, 0.0), xp.where(b > 0, b, 0.0)
    slope = c - 2 * b * point
    bound = (
        (1 - c + b * parabola) ** 2
        + slope * (slope * second + 2 * b * third)
        + b**2 * (fourth - second**2)
        + c * (c * noise.remainder + 2 * (slope * noise.with_x + b * noise.with_square))
    )
    return xp.where(bound > 0, bound, 0.0)
