"""Rows with several tags, and a plain F1."""

import numpy as np


def tagged_rows(n_rows, n_tags=6, n_features=30, noise=0.35, seed=0):
    """Each tag adds its own direction to a row. Return X, Y and those directions."""
    rng = np.random.default_rng(seed)
    names = rng.normal(size=(n_tags, n_features)) / n_features**0.5
    Y = 1 * (rng.random((n_rows, n_tags)) < np.geomspace(0.4, 0.2 / n_tags**0.5, n_tags))
    return Y @ names + noise * rng.normal(size=(n_rows, n_features)), Y, names


def first_labelled(Y, n_labels):
    return np.where(np.arange(len(Y))[:, None] < n_labels, Y, -1)


def as_lists(Y, names="abcdefghij"):
    return [None if row[0] < 0 else [names[tag] for tag in np.flatnonzero(row)] for row in Y]


def micro_f1(Y, predicted):
    return 2 * np.sum(Y * predicted) / (Y.sum() + predicted.sum())
