"""The von Mises distribution, the counterpart of the Gaussian on a circle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from typing_extensions import Self

from .._data.domain import Domain, check_domain
from .._data.sphere import TURN
from .._native import angles
from .._native.bessel import (
    MAX_CONCENTRATION,
    Bessel,
    bessel_functions,
    solve_concentration,
)
from .._native.threads import Workers
from .._persistence import State, derived
from .._typing import FloatArray, IndexArray
from ._arrays import check_vector
from ._circular import check_period, summarize_angles, versine_of
from ._exponential_family import ExponentialFamily
from ._gaussian_questions import BELL_KNOTS
from ._independent import Independent

_ROUNDING = 1e-12


class VonMises(Independent, ExponentialFamily):
    r"""The von Mises distribution of angles, with independent columns.

    .. math:: p(x) = \prod_j
        \frac{\exp\left(\kappa_j \cos(2\pi (x_j - \mu_j) / P_j)\right)}
        {P_j \, I_0(\kappa_j)}

    The density is per unit of the period :math:`P`, and repeats with it. The
    sufficient statistics are the cosine and sine of each column, side by side.

    Parameters
    ----------
    mean_direction : float or array-like of shape (n_features,)
        The mode, in the unit of `period`.
    concentration : float or array-like of shape (n_features,)
        From 0, the uniform density, to 1e18. It has no unit: when large, it is
        one over the variance in radians.
    period : float or array-like of shape (n_features,), default=2π
        A full turn: 360 for degrees, 24 for hours.

    Attributes
    ----------
    mean_direction : ndarray of shape (n_features,)
        In ``[0, period)``, as draws are.
    concentration : ndarray of shape (n_features,)
    period : ndarray of shape (n_features,)
    n_features : int

    Examples
    --------
    >>> from sklearn_dens.distributions import VonMises
    >>> wind = VonMises(-10, 4, period=360)
    >>> wind.mean_direction
    array([350.])
    >>> wind.logpdf([340, 0, 170]).round(3)
    array([ -4.372,  -4.372, -12.311])
    """

    is_discrete = False

    def __init__(
        self,
        mean_direction: ArrayLike,
        concentration: ArrayLike,
        period: ArrayLike = TURN,
    ) -> None:
        direction = check_vector("mean_direction", mean_direction)
        kappa = check_vector("concentration", concentration)
        if kappa.min() < 0 or kappa.max() > MAX_CONCENTRATION:
            raise ValueError(
                f"concentration must be from 0 to {MAX_CONCENTRATION:g}, "
                f"got {concentration!r}."
            )
        self.n_features = max(direction.size, kappa.size, np.size(period))
        if not {direction.size, kappa.size} <= {1, self.n_features}:
            raise ValueError(
                "mean_direction, concentration and period must each be a number or "
                f"have one length, got lengths {direction.size}, {kappa.size} and "
                f"{np.size(period)}."
            )
        self.period = check_period(period, self.n_features)
        self.concentration = np.full(self.n_features, kappa)
        # Signed, because adding a period would round a small negative direction.
        self._centre = angles.arcs(
            0.0, np.full(self.n_features, direction), self.period
        )
        self.mean_direction = angles.on_circle(self._centre, self.period)

    def _state(self) -> State:
        return {**super()._state(), "mean_direction": self._centre}

    @property
    def domain(self) -> Domain:
        """Where the columns lie: each on a circle."""
        return check_domain(None, self.period, self.n_features)

    @derived
    def _bessel(self) -> Bessel:
        return bessel_functions(self.concentration)

    @derived
    def _log_peak(self) -> float:
        return -float(np.sum(np.log(self.period) + self._bessel.log_scaled))

    @property
    def resultant_length(self) -> FloatArray:
        r"""The length of each column's mean unit vector, :math:`I_1 / I_0`."""
        return self._bessel.length.copy()

    @property
    def circular_variance(self) -> FloatArray:
        """One less `resultant_length`, with all its digits however small it is."""
        return self._bessel.dispersion.copy()

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The period, which the class methods take by keyword."""
        return {"period": self.period}

    @property
    def natural_parameters(self) -> FloatArray:
        r""":math:`(\kappa \cos\mu, \kappa \sin\mu)` of each column in turn."""
        return (self.concentration[:, None] * self._unit_vectors()).ravel()

    @property
    def statistics_mean(self) -> FloatArray:
        """The mean cosine and sine of each column in turn."""
        return (self._bessel.length[:, None] * self._unit_vectors()).ravel()

    @property
    def statistics_covariance(self) -> FloatArray:
        """The covariance of the cosines and sines: a 2 x 2 block for each column."""
        along = self._unit_vectors()
        across = along[:, ::-1] * [-1, 1]
        blocks = np.einsum("j,ja,jb->jab", self._bessel.slope, along, along)
        blocks += np.einsum("j,ja,jb->jab", self._bessel.sine_variance, across, across)
        return block_diag(*blocks)

    @classmethod
    def from_natural(
        cls, natural_parameters: ArrayLike, period: ArrayLike = TURN
    ) -> Self:
        r"""Return the distribution with these natural parameters.

        Parameters
        ----------
        natural_parameters : array-like of shape (2 * n_features,)
            :math:`(\kappa \cos\mu, \kappa \sin\mu)` of each column in turn.
        period : float or array-like of shape (n_features,), default=2π
            A full turn.

        Returns
        -------
        distribution : VonMises
        """
        direction, kappa = _polar(
            "natural_parameters", natural_parameters, period, MAX_CONCENTRATION
        )
        return cls(direction, kappa, period)

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike, period: ArrayLike = TURN) -> Self:
        """Return the distribution with this mean cosine and sine.

        These hold a concentration k to about ``1e-16 * k`` of its size; `from_data`
        loses no such digits.

        Parameters
        ----------
        statistics_mean : array-like of shape (2 * n_features,)
            The mean cosine and sine of each column in turn.
        period : float or array-like of shape (n_features,), default=2π
            A full turn.

        Returns
        -------
        distribution : VonMises
        """
        direction, length = _polar("statistics_mean", statistics_mean, period, 1.0)
        return cls(direction, solve_concentration(length, 1 - length), period)

    def log_normalizer(self) -> float:
        r"""Return :math:`\sum_j \log P_j I_0(\kappa_j)`."""
        return float(self.concentration.sum()) - self._log_peak

    def entropy(self) -> float:
        """Return the entropy in nats, of the density per unit of the period."""
        return float(self.concentration @ self._bessel.dispersion) - self._log_peak

    def _kl_divergence(self, other: Self) -> float:
        own, arc = self._bessel, angles.arcs(self._centre, other._centre, self.period)
        terms = other._bessel.log_scaled - own.log_scaled
        terms += (other.concentration - self.concentration) * own.dispersion
        terms += other.concentration * own.length * versine_of(arc, self.period)
        return float(terms.sum())

    def _unit_vectors(self) -> FloatArray:
        return self._statistics(self._centre[None], self.period).reshape(-1, 2)

    @classmethod
    def _statistics(cls, X: FloatArray, period: ArrayLike = TURN) -> FloatArray:
        return angles.encode(X, check_period(period, X.shape[1]), Workers())

    @classmethod
    def _from_rows(
        cls, X: FloatArray, shares: FloatArray | None, period: ArrayLike = TURN
    ) -> Self:
        periods = check_period(period, X.shape[1])
        resultant = summarize_angles(X, shares, periods, Workers())
        dispersion = resultant["dispersion"]
        kappa = solve_concentration(1 - dispersion, dispersion)
        return cls(resultant["direction"], kappa, periods)

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        return np.zeros(len(X))

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._loops.log_density(X, workers)

    @derived
    def _loops(self) -> angles.VonMisesLoops:
        return _loops_of(np.zeros(1), [self])

    @classmethod
    def _mixture_scorer(
        cls, log_weights: FloatArray, components: Sequence[VonMises]
    ) -> angles.VonMisesLoops | None:
        if any(np.any(each.period != components[0].period) for each in components):
            return None
        return _loops_of(log_weights, components)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return angles.draw(
            n_samples, self.period, self._centre, self.concentration, rng
        )

    def _marginal(self, kept: IndexArray) -> VonMises:
        return VonMises(self._centre[kept], self.concentration[kept], self.period[kept])

    def _knots(self) -> FloatArray:
        turns = BELL_KNOTS / max(TURN * self.concentration[0] ** 0.5, 18)
        return np.sort(
            angles.on_circle(self._centre + turns * self.period, self.period)
        )

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        return self.mean_direction, super()._moments()[1]

    def _modes(self) -> FloatArray:
        return self.mean_direction[None]


def _loops_of(
    log_weights: FloatArray, components: Sequence[VonMises]
) -> angles.VonMisesLoops:
    return angles.VonMisesLoops(
        components[0].period,
        log_weights + [each._log_peak for each in components],
        np.array([each._centre for each in components]),
        np.array([each.concentration for each in components]),
    )


def _polar(
    name: str, value: ArrayLike, period: ArrayLike, longest: float
) -> tuple[FloatArray, FloatArray]:
    """Return the direction and the length of each (cosine, sine) pair."""
    pairs = check_vector(name, value)
    if pairs.size % 2:
        raise ValueError(
            f"{name} must hold two numbers a column, got {pairs.size} numbers."
        )
    with np.errstate(over="ignore"):
        lengths = np.hypot(pairs[::2], pairs[1::2])
    if lengths.max() > longest * (1 + _ROUNDING):
        raise ValueError(
            f"Each pair in {name} must have a length of at most {longest:g}, "
            f"got {lengths.max():g}."
        )
    turns = np.arctan2(pairs[1::2], pairs[::2]) / TURN
    return turns * check_period(period, len(turns)), np.minimum(lengths, longest)
