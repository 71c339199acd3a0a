"""Plain, slow statements of what the bounds are made of. Nothing here imports skdircol."""

import numpy as np


def towards(x, rows):
    """Return the moments of a class, uniform on ``rows``, along its line to the query x."""
    e = rows - rows.mean(axis=0)
    r, norms, covariance = x - rows.mean(axis=0), np.sum(e**2, axis=1), e.T @ e / len(e)
    p = e @ r
    return {
        "variances": p.var(),
        "skewness": np.mean(p**3) / p.std() ** 3,
        "kurtosis": np.mean(p**4) / p.var() ** 2,
        "norm_correlations": np.corrcoef(p, norms)[0, 1],
        "square_correlations": np.cov(p**2, norms, bias=True)[0, 1] / (p.var() * norms.std()),
        "eigenvalue_shares": r @ covariance @ covariance @ r / (p.var() * np.trace(covariance)),
    }


def query_moments(points):
    """Return the fields of QueryMoments for classes that are uniform on ``points[c]``."""
    queries = points.swapaxes(0, 1)
    entries = [[[towards(x, rows) for rows in points] for x in row] for row in queries]
    distances = np.sum((queries[:, :, None] - points.mean(axis=1)) ** 2, axis=-1)
    return {
        "weights": np.full(queries.shape[:2], 1 / len(queries)),
        "margins": distances - np.einsum("kii->ki", distances)[:, :, None],
        **{
            name: np.array([[[entry[name] for entry in line] for line in row] for row in entries])
            for name in entries[0][0][0]
        },
    }


def quartic_tail(x, q, point):
    """Fit ``1 + c(x + q - 1) + b(x - point)²`` to 0, clip b and c, and return its mean square."""
    design = np.column_stack([x + q - 1, (x - point) ** 2])
    weights = np.maximum(np.linalg.lstsq(design, -np.ones(len(x)))[0], 0)
    return np.mean((1 + design @ weights) ** 2)
