"""Kernel sums written plainly, to check the fast ones against."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logsumexp

LOG_PROFILES = {
    "gaussian": lambda r: -(r**2) / 2,
    "exponential": lambda r: -r,
    "tophat": lambda r: np.log(1.0 * (r < 1)),
    "epanechnikov": lambda r: np.log(np.maximum(1 - r**2, 0)),
    "linear": lambda r: np.log(np.maximum(1 - r, 0)),
    "cosine": lambda r: np.log(np.sin(np.pi / 2 * np.maximum(1 - r, 0))),
}


def log_terms(points, queries, bandwidth, kernel="gaussian"):
    differences = queries[:, None] - points
    with np.errstate(divide="ignore", over="ignore"):
        if kernel == "box":
            inside = np.abs(differences) <= np.divide(bandwidth, 2)
            return np.log(1.0 * inside.all(axis=2))
        return LOG_PROFILES[kernel](np.linalg.norm(differences / bandwidth, axis=2))


def log_sums(points, queries, bandwidth, kernel="gaussian", weights=None):
    terms = log_terms(points, queries, bandwidth, kernel)
    with np.errstate(divide="ignore"):
        return logsumexp(terms if weights is None else terms + np.log(weights), axis=1)


def gaussian_log_density(points, queries, bandwidth):
    widths = np.broadcast_to(bandwidth, points.shape[1])
    log_volume = np.log(widths * np.sqrt(2 * np.pi)).sum()
    return log_sums(points, queries, widths) - log_volume - np.log(len(points))


def assert_within(actual, expected, rtol):
    """Logs may differ by `rtol`, plus a few roundings."""
    assert_allclose(actual, expected, rtol=4e-15, atol=rtol + 2e-13, equal_nan=False)
