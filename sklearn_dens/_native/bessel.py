"""The Bessel functions of a von Mises concentration, and their inverse."""

from typing import NamedTuple

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled

MAX_CONCENTRATION = 1e18  # a standard deviation of 1e-9 radians


class Bessel(NamedTuple):
    """Functions of k, each accurate relative to its own size."""

    log_scaled: FloatArray  # log(I0(k) / e^k)
    length: FloatArray  # A(k) = I1(k) / I0(k), the mean resultant length
    dispersion: FloatArray  # 1 - A(k)
    slope: FloatArray  # A'(k), the variance of the cosine
    sine_variance: FloatArray  # A(k) / k


def bessel_functions(concentration: FloatArray) -> Bessel:
    """Evaluate at finite, non-negative concentrations, of any shape."""
    out = np.empty((5, concentration.size))
    compiled("angles").bessel_functions(concentration.ravel(), out)
    return Bessel(*out.reshape(5, *concentration.shape))


def solve_concentration(length: FloatArray, dispersion: FloatArray) -> FloatArray:
    """Return the k, up to `MAX_CONCENTRATION`, with A(k) = length = 1 - dispersion."""
    out = np.empty(length.shape)
    solvable = np.maximum(dispersion, 0.25 / MAX_CONCENTRATION)
    solve = compiled("angles").solve_concentrations
    solve(length.ravel(), solvable.ravel(), out.ravel())
    return np.minimum(out, MAX_CONCENTRATION)
