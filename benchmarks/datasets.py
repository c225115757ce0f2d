"""Seeded data. Each kind takes (n_rows, n_columns) and returns rows in random order."""

import numpy as np
import tables
from sklearn.datasets import load_sample_image

scale = 1.0  # set by --scale


def sized(n_rows: int) -> int:
    """Return a row count of the benchmarks at the scale of this run."""
    return max(round(n_rows * scale), min(n_rows, 300))


def label(n_rows: int) -> str:
    """Return a round count in the form that row names use, such as 3e4."""
    return f"{n_rows:.0e}".replace("e+0", "e")


def usual_bandwidth(X):
    return len(X) ** (-1 / (X.shape[1] + 4))


def blobs(n, d, centre_sd=3.0):
    """Return rows from 8 round Gaussians with standard deviations of 0.5 to 1.5."""
    rng = np.random.default_rng(0)
    centres, sd = rng.normal(0, centre_sd, (8, d)), rng.uniform(0.5, 1.5, (8, 1))
    blob = rng.integers(8, size=n)
    return centres[blob] + sd[blob] * rng.normal(size=(n, d))


def uniform(n, d):
    return np.random.default_rng(1).uniform(-5, 5, (n, d))


def heavy_tailed(n, d):
    return np.random.default_rng(2).standard_t(1.5, (n, d))


def rounded(n, d):
    return np.round(blobs(n, d) * 4) / 4


def thin_curve(n, d):
    rng = np.random.default_rng(3)
    position = rng.uniform(0, 2 * np.pi, (n, 1))
    curve = 4 * np.sin(position * np.arange(1, d + 1) + np.arange(d))
    return curve + rng.normal(0, 0.01, (n, d))


def photograph(n, d):
    """Return real data: runs of colour values from a photo in scikit-learn."""
    values = load_sample_image("china.jpg").ravel() / 25
    pixel = np.random.default_rng(4).integers((len(values) - d) // 3, size=(n, 1))
    return values[3 * pixel + np.arange(d)]


def duplicates(n, d):
    """Return blobs in which 9 rows in 10 are copies of one of 1,000."""
    rng = np.random.default_rng(5)
    X, copies = blobs(n, d), rng.random(n) < 0.9
    X[copies] = X[rng.integers(min(n, 1000), size=copies.sum())]
    return X


def correlated(n, d):
    rng = np.random.default_rng(6)
    mixing = np.eye(d) + rng.normal(0, 0.5 / np.sqrt(d), (d, d))
    return 5 + rng.normal(size=(n, d)) @ mixing


def three_clusters(n, d):
    centre = np.random.default_rng(7).choice([-6, 0, 7], (n, 1), p=[0.2, 0.5, 0.3])
    return correlated(n, d) + centre


def angles(n, d):
    return np.random.default_rng(8).vonmises(3.0, 4.0, (n, d)) % (2 * np.pi)


def counts(n, d):
    return np.random.default_rng(9).binomial(20, 0.3, (n, d))


def arrivals(n, d):
    return np.random.default_rng(11).poisson(6.0, (n, d))


def coin_flips(n, d):
    return counts(n, d) % 2


def count_vectors(n, d):
    return np.random.default_rng(10).multinomial(20, np.full(d, 1 / d), n)


def split(kind, n_train, n_queries, d):
    """Return training rows and fresh queries of one kind, at this run's scale."""
    n_train = sized(n_train)
    rows = kind(n_train + sized(n_queries), d)
    return rows[:n_train].copy(), rows[n_train:].copy()


def real(name):
    """Return five sixths of a real table, of 60,000 rows at most, and the rest."""
    X = tables.standardised(name)[:60_000]
    X = X[: sized(len(X))]
    return np.split(X, [5 * len(X) // 6])


def shape(X, queries=None):
    """Describe the size of a job."""
    asked = "" if queries is None else f", {len(queries):,} queries"
    return f"{len(X):,} x {X.shape[1]}{asked}"
