"""Learning from a pool and choosing its rows, in dense formulas that import nothing of ours."""

import numpy as np
from scipy.special import softmax


def unit(A):
    return A / np.linalg.norm(A, axis=1, keepdims=True)


def points(A, pool, whitening=False):
    """Return rows in the robust space of the pool."""
    centre, (n, d) = pool.mean(axis=0), pool.shape
    root = np.eye(d)
    if whitening:
        directions, n_axes = unit(pool - centre), min(96, n // 5)
        values, vectors = np.linalg.eigh(directions.T @ directions / n)
        least = values[::-1][n_axes] if n_axes < d else 0
        root = vectors / np.sqrt(np.maximum(values, least) + 3 / min(n, d))
    lift = np.sqrt(np.mean(((pool - centre) @ root) ** 2))
    return unit(np.column_stack([(A - centre) @ root, np.full(len(A), lift)]))


def kernel(A, B, pool):
    return np.exp(-np.sum((points(A, pool)[:, None] - points(B, pool)) ** 2, axis=2))


def compact_kernels(Z, Z_new, members, as_if_new=False):
    """Return the kernel on prototypes among the points Z, and between new points and those."""

    def rest(cosines):
        return np.exp(2 * cosines - 2) - 2 * np.exp(-2) * cosines

    prototypes = unit(np.array([Z[members == g].mean(axis=0) for g in range(members.max() + 1)]))
    cosines = Z @ prototypes.T
    for row in np.flatnonzero((members >= 0) & as_if_new):
        others = (members == members[row]) & (np.arange(len(Z)) != row)
        cosines[row, members[row]] = Z[row] @ unit(Z[others].mean(axis=0)[None])[0]
    between = rest(prototypes @ prototypes.T) + 0.001 * np.eye(len(prototypes))
    right = np.linalg.solve(between, rest(cosines).T)
    return [
        2 * np.exp(-2) * A @ Z.T + 0.64 * rest(left) @ right
        for A, left in [(Z, cosines), (Z_new, Z_new @ prototypes.T)]
    ]


def graph(Z, n_neighbors):
    W = np.zeros((len(Z), len(Z)))
    for row, similarities in enumerate(Z @ Z.T):
        nearest = np.argsort(-similarities)[1 : n_neighbors + 1]
        W[row, nearest] = W[nearest, row] = 1
    return W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))


def label_ridge(K, y, known, ridge):
    """Return the matrix from targets on the known rows to their dual coefficients."""
    weights = len(y) / (y.max() + 1) / np.bincount(y[known])[y[known]]
    return np.linalg.inv(K[np.ix_(known, known)] + np.diag(ridge / weights))


def self_training(K, K_new, S, y, known):
    """Return the scores of all rows and of new rows: without the pool, and then with it.

    The first rows have the labels y, of which the ``known`` ones may be used.
    """
    n, n_classes = len(K), y.max() + 1
    one_hot = np.eye(n_classes)[y[known]]
    targets, ridge = one_hot - 1 / n_classes, label_ridge(K, y, known, 0.5)
    smoother = np.linalg.inv(K + 0.15 * np.eye(n))

    def without(row, P):
        rows = np.arange(n) != row
        return K[row, rows] @ np.linalg.solve(K[rows][:, rows] + 0.15 * np.eye(n - 1), P[rows])

    U = (K + 6 * np.linalg.solve(np.eye(n) - 0.9 * S, S @ S))[:, known] @ ridge @ targets
    for _ in range(3):
        P = softmax(16 * U / np.median(U.max(axis=1)), axis=1)
        P[known] = one_hot
        masses = np.maximum(P.sum(axis=0), 1)
        P *= np.sqrt(np.median(masses) / masses)
        P -= P.mean(axis=1, keepdims=True)
        F = np.array([without(row, P) for row in range(n)])
        correction = ridge @ (targets - F[known])
        U = F + K[:, known] @ correction / (1 - np.diag(K @ smoother))[:, None]
    alone = [A[:, known] @ ridge @ targets for A in (K, K_new)]
    return alone, [U, K_new @ smoother @ P + K_new[:, known] @ correction]


def facility_location(K, covered, weights, n_rows):
    chosen = []
    for _ in range(n_rows):
        totals = np.maximum(K, covered) @ weights
        chosen.append(int(np.argmax(totals)))
        covered = np.maximum(covered, K[chosen[-1]])
    return chosen
