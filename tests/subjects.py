"""Every estimator, in the settings that the shared suites run."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import sklearn_dens
from sklearn_dens import (
    DiscreteDensity,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNDensity,
    ParzenKDE,
    TableDensity,
    TransformedDensity,
    VonMisesFit,
)
from sklearn_dens.distributions._kernels import KERNELS

PERIOD = 10
ESTIMATOR_CLASSES = [
    getattr(sklearn_dens, name) for name in sklearn_dens.__all__ if name[0].isupper()
]

# Densities on the whole plane whose parameters hold no length.
UNBOUNDED = [
    *(ParzenKDE(kernel=kernel) for kernel in KERNELS),
    *(ParzenKDE(rule) for rule in ("loo", "scott", "silverman", "sj")),
    KNNDensity(),
    HistogramDensity(),
    TableDensity(random_state=0),
    *(GaussianDensity(kind) for kind in ("full", "diag", "spherical")),
    *(
        GradientGMM(2, kind, random_state=0)
        for kind in ("full", "tied", "diag", "spherical")
    ),
]
CONTINUOUS = [
    *UNBOUNDED,
    *(ParzenKDE(kernel=kernel, bounds=(0, PERIOD)) for kernel in KERNELS),
    *(ParzenKDE(kernel=kernel, period=PERIOD) for kernel in KERNELS),
    ParzenKDE(bounds=(0, None)),
    TransformedDensity(),
    TransformedDensity(GaussianDensity(), StandardScaler()),
    GradientGMM(2, "VEV", random_state=0),
    VonMisesFit(period=PERIOD),
    VonMisesFit(2, period=PERIOD, random_state=0),
]
DISCRETE = [
    DiscreteDensity(),
    DiscreteDensity("bernoulli"),
    DiscreteDensity("binomial", 4),
    DiscreteDensity("poisson"),
    DiscreteDensity("multinomial"),
]
DENSITIES = CONTINUOUS + DISCRETE


def each(estimators):
    """Run a test with a fresh copy of each estimator, as its `model`."""
    names = ["".join(repr(estimator).split()) for estimator in estimators]
    return pytest.mark.parametrize("model", estimators, ids=names, indirect=True)


def rows_for(model, n_rows=150, n_features=2, seed=0):
    """Return rows that the model can fit: two clusters in (0, PERIOD), or counts."""
    rng = np.random.default_rng(seed)
    family = getattr(model, "family", None)
    if family == "multinomial":
        return rng.multinomial(4, np.ones(n_features) / n_features, n_rows).astype(
            float
        )
    if family is not None:
        trials = 1 if family == "bernoulli" else 4
        return rng.binomial(trials, 0.4, (n_rows, n_features)).astype(float)
    centres = np.where(rng.random((n_rows, 1)) < 0.4, 1, 6)
    return np.abs(centres + rng.normal(0, 0.8, (n_rows, n_features)))
