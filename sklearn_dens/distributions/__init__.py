"""Probability distributions as immutable objects."""

from importlib import import_module
from typing import Any

_MODULES = {
    "ExponentialFamily": "._exponential_family",
    "Gaussian": "._gaussian",
    "Mixture": "._mixture",
    "VonMises": "._von_mises",
    "circular_mean": "._circular",
    "resultant_length": "._circular",
    "Bernoulli": "._bernoulli",
    "Binomial": "._binomial",
    "Categorical": "._categorical",
    "Multinomial": "._multinomial",
    "Poisson": "._poisson",
    "binary_cross_entropy": "._losses",
    "binary_cross_entropy_gradient": "._losses",
    "cross_entropy": "._losses",
    "cross_entropy_gradient": "._losses",
    "poisson_loss": "._losses",
    "poisson_loss_gradient": "._losses",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name], __name__), name)
