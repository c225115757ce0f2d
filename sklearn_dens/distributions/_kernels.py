"""The kernels as distributions: normalisers, variances, tails and draws.

Every kernel has height 1 at its centre, and lengths here are in bandwidths. All
but the box depend on the radius alone, and follow from their radial moments.
"""

import math

import numpy as np

from .._typing import FloatArray

KERNELS = (
    "gaussian",
    "box",
    "tophat",
    "epanechnikov",
    "exponential",
    "linear",
    "cosine",
)


def is_compact(kernel: str) -> bool:
    """Return whether the kernel is zero beyond some distance."""
    return kernel not in ("gaussian", "exponential")


def log_volume(kernel: str, n_features: int) -> float:
    """Return the log of the kernel's integral."""
    if kernel == "box":
        return 0.0
    half = n_features / 2
    if kernel == "gaussian":
        return half * math.log(2 * math.pi)
    log_sphere = math.log(2) + half * math.log(math.pi) - math.lgamma(half)
    return log_sphere + _log_radial_moment(kernel, n_features)


def axis_deviation(kernel: str, n_features: int) -> float:
    """Return the kernel's standard deviation along any axis."""
    if kernel == "box":
        return math.sqrt(1 / 12)
    if kernel == "gaussian":
        return 1.0
    lower, upper = (_log_radial_moment(kernel, n_features + k) for k in (0, 2))
    return math.sqrt(math.exp(upper - lower) / n_features)


def radius_of_fall(kernel: str, nats: FloatArray) -> FloatArray:
    """Return the distance beyond which the kernel has fallen by at least `nats`."""
    if is_compact(kernel):
        return np.full(np.shape(nats), 0.5 if kernel == "box" else 1.0)
    nats = np.maximum(nats, 0)
    return math.sqrt(2) * np.sqrt(nats) if kernel == "gaussian" else nats


def draw_noise(
    kernel: str, n_samples: int, n_features: int, rng: np.random.Generator
) -> FloatArray:
    """Return draws from the kernel."""
    if kernel == "box":
        return rng.uniform(-0.5, 0.5, (n_samples, n_features))
    noise = rng.standard_normal((n_samples, n_features))
    if kernel != "gaussian":
        lengths = np.sqrt(np.einsum("ij,ij->i", noise, noise))
        noise *= (_draw_radii(kernel, n_samples, n_features, rng) / lengths)[:, None]
    return noise


def _log_radial_moment(kernel: str, m: int) -> float:
    """Return the log of the integral of r^(m - 1) k(r) over r > 0."""
    if kernel == "exponential":
        return math.lgamma(m)
    if kernel == "cosine":
        # Expand sin(pi (1 - r) / 2) in powers of 1 - r; each is a beta integral.
        terms = [math.pi / 2 / (m * (m + 1))]
        for k in range(2, 26, 2):
            terms.append(-terms[-1] * (math.pi / 2) ** 2 / ((m + k) * (m + k + 1)))
        return math.log(math.fsum(terms))
    inverse = {"tophat": m, "epanechnikov": m * (m + 2) / 2, "linear": m * (m + 1)}
    return -math.log(inverse[kernel])


def _draw_radii(
    kernel: str, n_samples: int, n_features: int, rng: np.random.Generator
) -> FloatArray:
    if kernel == "exponential":
        return rng.standard_gamma(n_features, n_samples)
    if kernel == "tophat":
        return rng.random(n_samples) ** (1 / n_features)
    if kernel == "epanechnikov":
        return np.sqrt(rng.beta(n_features / 2, 2, n_samples))
    radii = rng.beta(n_features, 2, n_samples)
    if kernel == "cosine":
        # Thin the linear kernel's draws by the ratio of the two, at least 2 / pi.
        rejected = rng.random(n_samples) > np.sinc((1 - radii) / 2)
        if rejected.any():
            radii[rejected] = _draw_radii(kernel, rejected.sum(), n_features, rng)
    return radii
