"""The smoothing kernels: their normalisers, variances, tails and draws.

Every kernel has height 1 at its centre, and lengths here are in bandwidths. All
but the box depend on the radius alone, and follow from their radial moments.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._data.sphere import log_sphere_area
from .._typing import FloatArray

Generator = np.random.Generator


class Kernel(ABC):
    """A kernel, which is 0 from a radius of 1 on unless it says otherwise."""

    is_compact = True
    is_product = False  # of one factor for each column
    norm: np.ufunc = np.hypot  # joins the distances along two columns

    @abstractmethod
    def log_volume(self, n_features: int) -> float:
        """Return the log of the kernel's integral."""

    @abstractmethod
    def axis_deviation(self, n_features: int) -> float:
        """Return the kernel's standard deviation along any axis."""

    @abstractmethod
    def draw(self, n_samples: int, n_features: int, rng: Generator) -> FloatArray:
        """Return draws from the kernel."""

    def radius_of_fall(self, nats: FloatArray) -> FloatArray:
        """Return the distance beyond which the kernel has fallen by at least `nats`."""
        return np.ones(np.shape(nats))

    def reach_beyond(self, radius: float, nats: float) -> float:
        """Return how far along one axis it takes to fall by `nats`, within `radius`."""
        return radius


class _Radial(Kernel):
    """A kernel that depends on the radius alone.

    Parameters
    ----------
    log_moment : callable
        Takes m, and returns the log of the integral of r^(m - 1) k(r) over r > 0.
    draw_radii : callable
        Takes a generator, the number of columns and the number of draws.
    """

    def __init__(
        self,
        log_moment: Callable[[int], float],
        draw_radii: Callable[[Generator, int, int], FloatArray],
    ) -> None:
        self._log_moment, self._draw_radii = log_moment, draw_radii

    def log_volume(self, n_features: int) -> float:
        return log_sphere_area(n_features) + self._log_moment(n_features)

    def axis_deviation(self, n_features: int) -> float:
        log_square = self._log_moment(n_features + 2) - self._log_moment(n_features)
        return math.sqrt(math.exp(log_square) / n_features)

    def draw(self, n_samples: int, n_features: int, rng: Generator) -> FloatArray:
        noise = rng.standard_normal((n_samples, n_features))
        lengths = np.sqrt(np.einsum("ij,ij->i", noise, noise))
        noise *= (self._draw_radii(rng, n_features, n_samples) / lengths)[:, None]
        return noise


class _Gaussian(Kernel):
    is_compact, is_product = False, True

    def log_volume(self, n_features: int) -> float:
        return n_features / 2 * math.log(2 * math.pi)

    def axis_deviation(self, n_features: int) -> float:
        return 1.0

    def radius_of_fall(self, nats: FloatArray) -> FloatArray:
        return math.sqrt(2) * np.sqrt(np.maximum(nats, 0))

    def reach_beyond(self, radius: float, nats: float) -> float:
        return math.sqrt(2 * nats)

    def draw(self, n_samples: int, n_features: int, rng: Generator) -> FloatArray:
        return rng.standard_normal((n_samples, n_features))


class _Box(Kernel):
    is_product, norm = True, np.maximum

    def log_volume(self, n_features: int) -> float:
        return 0.0

    def axis_deviation(self, n_features: int) -> float:
        return math.sqrt(1 / 12)

    def radius_of_fall(self, nats: FloatArray) -> FloatArray:
        return np.full(np.shape(nats), 0.5)

    def draw(self, n_samples: int, n_features: int, rng: Generator) -> FloatArray:
        return rng.uniform(-0.5, 0.5, (n_samples, n_features))


class _Exponential(_Radial):
    is_compact = False

    def radius_of_fall(self, nats: FloatArray) -> FloatArray:
        return np.maximum(nats, 0)

    def reach_beyond(self, radius: float, nats: float) -> float:
        return math.sqrt(2 * radius * (nats + 8))


def _cosine_log_moment(m: int) -> float:
    # Expand sin(pi (1 - r) / 2) in powers of 1 - r; each is a beta integral.
    terms = [math.pi / 2 / (m * (m + 1))]
    for k in range(2, 26, 2):
        terms.append(-terms[-1] * (math.pi / 2) ** 2 / ((m + k) * (m + k + 1)))
    return math.log(math.fsum(terms))


def _cosine_radii(rng: Generator, n_features: int, n_samples: int) -> FloatArray:
    # Thin the linear kernel's draws by the ratio of the two, at least 2 / pi.
    radii = rng.beta(n_features, 2, n_samples)
    rejected = rng.random(n_samples) > np.sinc((1 - radii) / 2)
    if rejected.any():
        radii[rejected] = _cosine_radii(rng, n_features, rejected.sum())
    return radii


KERNELS: dict[str, Kernel] = {
    "gaussian": _Gaussian(),
    "box": _Box(),
    "tophat": _Radial(
        lambda m: -math.log(m), lambda rng, d, n: rng.random(n) ** (1 / d)
    ),
    "epanechnikov": _Radial(
        lambda m: -math.log(m * (m + 2) / 2),
        lambda rng, d, n: np.sqrt(rng.beta(d / 2, 2, n)),
    ),
    "exponential": _Exponential(math.lgamma, Generator.standard_gamma),
    "linear": _Radial(
        lambda m: -math.log(m * (m + 1)), lambda rng, d, n: rng.beta(d, 2, n)
    ),
    "cosine": _Radial(_cosine_log_moment, _cosine_radii),
}
