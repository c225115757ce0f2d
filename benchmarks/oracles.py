"""Plain, slow answers, and the distance of another answer from them."""

import numpy as np
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist

# Each kernel's log, up to a constant, at a distance of r bandwidths.
LOG_KERNELS = {
    "gaussian": lambda r: -(r**2) / 2,
    "exponential": lambda r: -r,
    "box": lambda r: np.log(1.0 * (r <= 0.5)),
    "tophat": lambda r: np.log(1.0 * (r < 1)),
    "epanechnikov": lambda r: np.log(np.maximum(1 - r**2, 0)),
    "linear": lambda r: np.log(np.maximum(1 - r, 0)),
    "cosine": lambda r: np.log(np.where(r < 1, np.cos(np.pi * r / 2), 0)),
}


def ball_volume(d):
    return np.pi ** (d / 2) / special.gamma(d / 2 + 1)


def kernel_integral(kernel, d):
    if kernel == "box":
        return 1.0
    if kernel == "gaussian":
        return (2 * np.pi) ** (d / 2)
    if kernel == "exponential":
        return ball_volume(d) * special.factorial(d)
    profile = LOG_KERNELS[kernel]
    radial, _ = integrate.quad(lambda r: r ** (d - 1) * np.exp(profile(r)), 0, 1)
    return d * ball_volume(d) * radial


def kde(X, queries, bandwidth, kernel="gaussian", leave_nearest_out=False):
    """Return log kernel density estimates, one query at a time."""
    d = X.shape[1]
    order = np.inf if kernel == "box" else 2
    sums = []
    for query in queries:
        r = np.linalg.norm((X - query) / bandwidth, order, axis=1)
        if leave_nearest_out:
            r[r.argmin()] = np.inf
        with np.errstate(divide="ignore"):
            sums.append(special.logsumexp(LOG_KERNELS[kernel](r)))
    volume = kernel_integral(kernel, d) * np.prod(np.broadcast_to(bandwidth, d))
    return np.array(sums) - np.log((len(X) - leave_nearest_out) * volume)


def neighbor_distances(X, queries, k):
    rows = (np.partition(cdist([query], X)[0], k - 1)[:k] for query in queries)
    return np.array([np.sort(row) for row in rows])


def mixture_terms(model, X):
    """Return log(weight x density) for each row and full-covariance component."""
    parts = zip(model.means_, model.covariances_, strict=True)
    terms = [stats.multivariate_normal(*part).logpdf(X) for part in parts]
    return np.column_stack(terms) + np.log(model.weights_)


def mixture(model, X):
    return special.logsumexp(mixture_terms(model, X), axis=1)


def spot_rows(n_queries, n_train):
    """Return the indices of as many queries as an oracle answers quickly."""
    count = min(n_queries, max(16, min(200, 4_000_000 // n_train)))
    return np.linspace(0, n_queries - 1, count).astype(int)


def gap(answer, expected):
    """Return the largest absolute error; past 10,000 it becomes a relative one.

    A log density in the far tails is so large that its own rounding exceeds any
    absolute tolerance.
    """
    expected = np.asarray(expected, float)
    answer = np.asarray(answer, float).reshape(expected.shape)
    with np.errstate(invalid="ignore"):
        gaps = abs(answer - expected) / np.maximum(1, abs(expected) / 1e4)
    gaps = np.where(answer == expected, 0, gaps)
    return np.where(np.isnan(gaps), np.inf, gaps).max()


def draws_gap(draws, reference):
    """Return the largest Kolmogorov-Smirnov distance of a column of two samples."""
    first, second = (
        np.asarray(rows[:5000], float).reshape(len(rows[:5000]), -1)
        for rows in (draws, reference)
    )
    pairs = zip(first.T, second.T, strict=True)
    return max(stats.ks_2samp(*pair, method="asymp").statistic for pair in pairs)


def draws_tolerance(n_draws):
    return 0.02 + 3 / np.sqrt(min(n_draws, 5000))
