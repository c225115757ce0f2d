"""Small problems that several test files share."""

import numpy as np
from scipy.stats import norm


def column(*values):
    return np.array(values, dtype=float)[:, None]


def three_peaks():
    """Return 100 training rows, 2,000 validation rows and the true density."""
    rng = np.random.default_rng(41)
    shares, means, deviations = np.array(
        [[0.25, 0.55, 0.2], [-2, 0.3, 2.5], [0.4, 0.8, 0.3]]
    )

    def draw(n):
        peak = rng.choice(3, n, p=shares)
        return rng.normal(means[peak], deviations[peak])[:, None]

    return draw(100), draw(2000), lambda X: norm.pdf(X, means, deviations) @ shares


class Asinh:
    """A transformer whose pickle, unlike scikit-learn's, records no version."""

    def fit(self, X, y=None):
        return self

    def get_params(self, deep=True):
        return {}

    transform, inverse_transform = staticmethod(np.arcsinh), staticmethod(np.sinh)
