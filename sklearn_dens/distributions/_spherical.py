"""A von Mises-Fisher kernel on each of many places on the globe."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number
from .._data.domain import Domain
from .._data.sphere import TURN, from_unit_vectors, globe, to_unit_vectors
from .._data.weights import merge_duplicates
from .._native.discrete import draw_from_tables
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_rows
from ._base import Distribution, draw_in_blocks
from ._draws import cumulative_tables
from ._kernel_mixture import KernelMixture

_AREA = 4 * math.pi
_FLAT = 1e9  # radians; a wider kernel is uniform, to rounding


class SphericalKernelMixture(Distribution):
    r"""A mixture of von Mises-Fisher kernels: a density on the sphere, per steradian.

    .. math:: p(x) = \frac{1}{N} \sum_n w_n
        \frac{\kappa_n \exp(\kappa_n \cos \theta_n)}{4 \pi \sinh \kappa_n}

    Here :math:`\theta_n` is the angle from x to point n, and :math:`\kappa_n` is
    :math:`1 / h_n^2` for its bandwidth in radians.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        The latitude and longitude of each kernel's centre.
    bandwidth : float
        An angle: a narrow kernel's standard deviation in any direction.
    weights : array-like of shape (n_points,), default=None
        How often each point was seen.
    scales : array-like of shape (n_points,), default=None
        What multiplies the bandwidth at each point.
    uniform_share : float, default=0
        The share of the probability that is spread evenly instead.
    period : float, default=2 pi
        A full turn, in the units of the angles: 360 for degrees.
    rtol : float, default=1e-10
        As in `~sklearn_dens.ParzenKDE`. Each parameter is also an attribute.

    Examples
    --------
    >>> from sklearn_dens.distributions import SphericalKernelMixture
    >>> fiji = SphericalKernelMixture([[-17, 180]], 2, period=360)
    >>> fiji.logpdf([[-17, 179], [-17, -179]]).round(3)
    array([4.758, 4.758])
    """

    def __init__(
        self,
        points: ArrayLike,
        bandwidth: float,
        weights: ArrayLike | None = None,
        *,
        scales: ArrayLike | None = None,
        uniform_share: float = 0.0,
        period: float = TURN,
        rtol: float = 1e-10,
    ) -> None:
        self.n_features = 2
        self.period = check_number("period", period, 1e-100, 1e100)
        self.bandwidth = check_number("bandwidth", bandwidth, 1e-100 * self.period)
        self.uniform_share = check_number("uniform_share", uniform_share, 0, 1)
        self.points = check_rows(points, 2, name="points")
        width = min(self.bandwidth * (TURN / self.period), _FLAT)
        vectors = to_unit_vectors(self.points, self.period)
        plain = KernelMixture(vectors, width, weights, scales=scales, rtol=rtol)
        self.weights, self.scales, self.rtol = plain.weights, plain.scales, plain.rtol
        ones = np.ones(len(vectors))
        self._weights = ones if self.weights is None else self.weights
        self._widths = width * (ones if self.scales is None else self.scales)
        # On unit vectors a Gaussian is this kernel, but for a factor at each point.
        factors = math.sqrt(TURN) * self._widths / -np.expm1(-2 / self._widths**2)
        self._factors, self._log_unit = factors / factors.max(), math.log(factors.max())
        if self.scales is not None:
            heights = self._weights * self._factors
            plain = KernelMixture(
                plain.points, width, heights, scales=scales, rtol=rtol
            )
        self._gaussians = plain

    @property
    def domain(self) -> Domain:
        """Where the columns lie: latitude between the poles, longitude on a circle."""
        return globe(self.period)

    @derived
    def _totals(self) -> tuple[float, float]:
        """The weight of the kernels, and that of the Gaussians."""
        return self._weights.sum(), np.sum(self._weights * self._factors)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        logs = self._gaussians._log_density(to_unit_vectors(X, self.period), workers)
        return self._on_the_sphere(logs, *self._totals)

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        vectors, n = to_unit_vectors(X, self.period), len(self.points)
        places = merge_duplicates(np.vstack([self._gaussians.points, vectors]), None)[2]
        weights, heights = (
            np.bincount(places[:n], each, places.max() + 1)[places[n:]]
            for each in (self._weights, self._weights * self._factors)
        )
        shares = np.minimum(removed, weights) / np.where(weights > 0, weights, 1)
        logs = self._gaussians._held_out(vectors, shares * heights, workers)
        left = np.array(self._totals)[:, None] - shares * [weights, heights]
        return self._on_the_sphere(logs, *np.where(left > 0, left, 1))

    def _on_the_sphere(self, logs: FloatArray, weight: Any, heights: Any) -> FloatArray:
        """Turn the Gaussians' log density into this one, given both total weights."""
        with np.errstate(divide="ignore"):
            kernels, uniform = np.log(
                [1 - self.uniform_share, self.uniform_share / _AREA]
            )
        logs += np.log(heights / weight) + (self._log_unit + kernels)
        return np.logaddexp(logs, uniform, out=logs)

    @derived
    def _tables(self) -> Any:
        return cumulative_tables([self._weights])

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return draw_in_blocks(self._draw_block, n_samples, 16, rng)

    def _draw_block(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        cumulative, ends = self._tables
        chosen = draw_from_tables(cumulative, ends, n_samples, rng)[:, 0]
        centres, is_even = self._gaussians.points[chosen], rng.random(n_samples)
        variances = (
            np.where(is_even < self.uniform_share, _FLAT, self._widths[chosen]) ** 2
        )
        # 1 - cos(angle) is exponential, cut off at the antipode.
        drops = -variances * np.log1p(rng.random(n_samples) * np.expm1(-2 / variances))
        tangents = np.cross(centres, rng.standard_normal((n_samples, 3)))
        sines = np.sqrt(np.maximum(drops * (2 - drops), 0))
        tangents *= (sines / np.linalg.norm(tangents, axis=1))[:, None]
        return from_unit_vectors(centres * (1 - drops)[:, None] + tangents, self.period)
