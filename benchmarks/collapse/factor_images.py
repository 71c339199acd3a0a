"""Small images in which colour, shape, size and background are independent."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

SIDE = 32
COLOURS = np.array([[0.9, 0.2, 0.2], [0.2, 0.8, 0.2], [0.2, 0.3, 0.9], [0.9, 0.8, 0.2]])
# Radii of the disc with the shape's area, in pixels. Equal areas keep size apart from shape.
RADII = np.array([4.0, 5.5, 7.5])
FACTORS = {"colour": len(COLOURS), "shape": 4, "size": len(RADII), "background": 4}

Floats = NDArray[np.floating]


def full_factorial(
    n_repeats: int, rng: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return ``n_repeats`` images (3, SIDE, SIDE) of each combination, and a column a factor."""
    labels = np.repeat(list(product(*map(range, FACTORS.values()))), n_repeats, axis=0)
    return np.array([_image(*row, rng) for row in labels], dtype=np.float32), labels


def _image(colour: int, shape: int, size: int, background: int, rng: np.random.Generator) -> Floats:
    y, x = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    ground = rng.uniform(0.35, 0.55) + rng.uniform(0.1, 0.2) * _pattern(background, x, y, rng)
    radius, (dx, dy) = RADII[size] * rng.uniform(0.95, 1.05), rng.uniform(-4, 4, 2)
    points = (x - dx + 1j * (y - dy)) * np.exp(1j * rng.uniform(-0.3, 0.3))
    # A soft edge one pixel wide stands in for anti-aliasing.
    cover = np.clip(0.5 - radius * _distance_outside(shape, points / radius), 0, 1)
    paint = (COLOURS[colour] + rng.normal(0, 0.04, 3))[:, None, None]
    image = cover * paint + (1 - cover) * ground + rng.normal(0, 0.02, (3, SIDE, SIDE))
    return np.clip(image, 0, 1)


def _pattern(background: int, x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    """Return plain, horizontal stripes, vertical stripes or checks, in [-1, 1]."""
    frequency, phases = 2 * np.pi / rng.uniform(5, 8), rng.uniform(0, 2 * np.pi, 2)
    across, down = np.sin(frequency * x + phases[0]), np.sin(frequency * y + phases[1])
    return (0 * x, down, across, across * down)[background]


def _distance_outside(shape: int, points: NDArray[np.complexfloating]) -> Floats:
    """Return the signed distance to a disc, square, triangle or cross of area π."""
    x, y = np.abs(points.real), np.abs(points.imag)
    if shape == 0:
        return np.abs(points) - 1
    if shape == 1:
        return np.maximum(x, y) - np.sqrt(np.pi) / 2
    if shape == 2:
        inradius = np.sqrt(np.pi / 27**0.5)
        return np.maximum(points.imag, (3**0.5 * x - points.imag) / 2) - inradius
    half_width = np.sqrt(np.pi / 20)
    return np.maximum(np.maximum(x, y) - 3 * half_width, np.minimum(x, y) - half_width)
