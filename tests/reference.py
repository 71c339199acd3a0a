"""Plain, slow statements of the definitions. Nothing here imports skdircol."""

from itertools import permutations

import numpy as np
import scipy.linalg


def class_moments(X, y):
    rows = [X[y == label] for label in np.unique(y)]
    means = [part.mean(axis=0) for part in rows]
    residuals = [part - mean for part, mean in zip(rows, means, strict=True)]
    covariances = [e.T @ e / len(e) for e in residuals]
    norms = [np.sum(e**2, axis=1) for e in residuals]

    def by_pair(value):
        return np.array([[value(i, j) for j in range(len(rows))] for i in range(len(rows))])

    def standardised(i, j, power):
        along = residuals[i] @ (means[j] - means[i])
        return np.mean(along**power) / np.mean(along**2) ** (power / 2) if i != j else np.nan

    return {
        "squared_distances": by_pair(lambda i, j: np.sum((means[j] - means[i]) ** 2)),
        "axis_variances": by_pair(
            lambda i, j: (means[j] - means[i]) @ covariances[i] @ (means[j] - means[i])
        ),
        "variances": np.array([np.trace(S) for S in covariances]),
        "cross_traces": by_pair(lambda i, j: np.trace(covariances[i] @ covariances[j])),
        "third_moments": by_pair(
            lambda i, j: np.mean(residuals[i] @ (means[j] - means[i]) * norms[i])
        ),
        "fourth_moments": np.array([np.mean(q**2) for q in norms]),
        "axis_skewness": by_pair(lambda i, j: standardised(i, j, 3)),
        "axis_kurtosis": by_pair(lambda i, j: standardised(i, j, 4)),
    }


def pairwise_cdnvs(X, y):
    """Return the directional CDNV and the CDNV of each ordered pair."""
    rows = [X[y == label] for label in np.unique(y)]
    directional, total = np.zeros((2, len(rows), len(rows)))
    for i, j in permutations(range(len(rows)), 2):
        gap = rows[j].mean(axis=0) - rows[i].mean(axis=0)
        distance = np.linalg.norm(gap)
        directional[i, j] = np.var(rows[i] @ gap / distance) / distance**2
        total[i, j] = (rows[i].var(axis=0).sum() + rows[j].var(axis=0).sum()) / distance**2
    return directional, total


def off_diagonal(A):
    return A[~np.eye(len(A), dtype=bool)]


def view_covariances(X, X_pos, pooled=True):
    """Return S⁺ and S."""
    if pooled:
        mean = np.vstack([X, X_pos]).mean(axis=0)
        A, B = X - mean, X_pos - mean
    else:
        A, B = X - X.mean(axis=0), X_pos - X_pos.mean(axis=0)
    total = (A.T @ A + B.T @ B) / 2 if pooled else A.T @ A
    return (A.T @ B + B.T @ A) / (2 * len(X)), total / len(X)


def group_covariances(X, ids):
    """Return S⁺ and S, by listing every ordered pair."""
    groups = [np.flatnonzero(ids == i) for i in np.unique(ids) if np.sum(ids == i) > 1]
    paired = np.concatenate(groups)
    X = X - X[paired].mean(axis=0)
    shared = sum(np.outer(X[a], X[b]) / (len(g) - 1) for g in groups for a, b in permutations(g, 2))
    return shared / len(paired), X[paired].T @ X[paired] / len(paired)


def pca_plus_plus(shared, total, k, truncation=None, shrinkage=0.0):
    """Return the top eigenvalues and, as rows, their vectors."""
    d = len(total)
    axes = np.linalg.eigh(total)[1][:, ::-1][:, :truncation]
    metric = total + shrinkage * np.trace(total) / d * np.eye(d)
    values, vectors = scipy.linalg.eigh(axes.T @ shared @ axes, axes.T @ metric @ axes)
    return values[::-1][:k], (axes @ vectors).T[::-1][:k]


def with_signs_of(rows, model):
    return rows * np.sign(np.sum(rows * model, axis=1))[:, None]
