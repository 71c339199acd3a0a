"""Learning from a pool and choosing its rows, in dense formulas that import nothing of ours."""

import numpy as np
from scipy.special import softmax


def kernel(A, B, pool, whitening=False):
    centre, (n, d) = pool.mean(axis=0), pool.shape
    root = np.eye(d)
    if whitening:
        values, vectors = np.linalg.eigh(np.cov(pool.T, bias=True))
        root = vectors / np.sqrt(values + 3 * values.sum() / min(n, d))
    lift = np.sqrt(np.mean(((pool - centre) @ root) ** 2))
    A, B = (np.column_stack([(M - centre) @ root, np.full(len(M), lift)]) for M in (A, B))
    A, B = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (A, B))
    return np.exp(-np.sum((A[:, None] - B) ** 2, axis=2))


def diffusion(K, n_neighbors):
    W = np.zeros_like(K)
    for row, similarities in enumerate(K):
        nearest = np.argsort(-similarities)[1 : n_neighbors + 1]
        W[row, nearest] = W[nearest, row] = 1
    S = W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    return sum(0.9**step * np.linalg.matrix_power(S, step + 2) for step in range(20))


def self_training(K, K_new, y, known, n_neighbors, n_landmarks):
    """Return the scores of all rows with the pool, and of new rows without it and with it.

    The first rows have the labels y, of which the ``known`` ones may be used.
    """
    n_classes, codes = y.max() + 1, y[known]
    one_hot = np.eye(n_classes)[codes]
    targets, weights = one_hot - 1 / n_classes, len(y) / n_classes / np.bincount(codes)[codes]
    ridge = np.linalg.inv(K[np.ix_(known, known)] + np.diag(0.5 / weights))
    basis = K[:, :n_landmarks]
    penalty = 0.3 * basis[:n_landmarks]

    def smooth(rows, P):
        return np.linalg.solve(basis[rows].T @ basis[rows] + penalty, basis[rows].T @ P[rows])

    every = np.arange(len(K))
    U = (K + 3 * diffusion(K, n_neighbors))[:, known] @ ridge @ targets
    for _ in range(3):
        P = softmax(16 * U / np.median(U.max(axis=1)), axis=1)
        P[known] = one_hot
        P *= np.sqrt(np.median(P.sum(axis=0)) / P.sum(axis=0))
        P -= P.mean(axis=1, keepdims=True)
        F = np.array([basis[row] @ smooth(every != row, P) for row in every])
        correction = ridge @ (targets - F[known])
        U = F + K[:, known] @ correction
    with_pool = K_new[:, :n_landmarks] @ smooth(every, P) + K_new[:, known] @ correction
    return U, K_new[:, known] @ ridge @ targets, with_pool


def facility_location(K, covered, weights, n_rows):
    chosen = []
    for _ in range(n_rows):
        totals = np.maximum(K, covered) @ weights
        chosen.append(int(np.argmax(totals)))
        covered = np.maximum(covered, K[chosen[-1]])
    return chosen
