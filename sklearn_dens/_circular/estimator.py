"""The von Mises density of angles, and its mixtures."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import caller_level
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._data.sphere import TURN
from .._data.weights import Weights
from .._mixture.estimator import MixtureDensity
from .._mixture.objective import Parameters, Rows
from .._mixture.search import Settings
from .._typing import FloatArray, RandomStateLike
from ..distributions._circular import (
    Resultant,
    check_period,
    merge_resultants,
    summarize_angles,
)
from ..distributions._mixture import Mixture
from ..distributions._von_mises import VonMises
from .components import (
    VonMisesComponents,
    concentration_caps,
    exact_concentration,
)

_DEFAULTS = Settings()


class VonMisesFit(MixtureDensity):
    r"""A von Mises density of angles, or a mixture of them.

    .. math:: p(x) = \sum_k \pi_k \prod_j
        \frac{\exp\left(\kappa_{kj} \cos(2\pi (x_j - \mu_{kj}) / P_j)\right)}
        {P_j \, I_0(\kappa_{kj})}

    One component is the exact maximum likelihood, however the rows are split
    between calls of `partial_fit`. More are fitted by the gradient ascent of
    `GradientGMM`, and streamed in the same way.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of components. "auto" chooses it by BIC, as `GradientGMM` does.
    period : float or array-like of shape (n_features,), default=2π
        A full turn :math:`P`: 360 for degrees, 24 for hours. Densities are per
        that unit. With radians, a column that spans more than two turns gets a
        warning, as it is probably in another unit.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts of a mixture.
    tol : float, default=1e-6
        A mixture has converged when less mean log-likelihood is left to gain.
    max_iter : int, default=1000
        The most iterations of the ascent.
    n_init : int, default=4
        The number of starts.
    max_components : int, default=30
        The most components that "auto" tries. It warns if it chooses that many.
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation of a constant column, in the unit of `period`; "auto"
        is 1. Its concentration is one over the square of that in radians.
    n_threads : int, default=None
        The most threads to use. None means every core that the process may use.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    mean_direction_ : ndarray of shape (n_components, n_features)
        The mode of each component, in ``[0, period)``.
    concentration_ : ndarray of shape (n_components, n_features)
        From 0, which is uniform, to 1e18.
    resultant_length_ : ndarray of shape (n_components, n_features)
        The length of each component's mean unit vector; with one, that of the data.
    weights_ : ndarray of shape (n_components,)
        The probability of each component.
    period_ : ndarray of shape (n_features,)
        The period of each column.
    distribution_ : VonMises or Mixture
        The fitted density: a mixture unless ``n_components=1``.
    n_components_ : int
        The number of components.
    n_parameters_ : int
        The number of free parameters.
    bic_path_ : ndarray
        With "auto", the BIC of 1, 2, ... components; infinite where a tenth of the
        rows fall to components of fewer than 4.
    converged_ : bool
        Whether the ascent reached `tol`.
    n_iter_ : int
        Its number of iterations; 1 for the exact fit.
    loss_curve_ : ndarray of shape (n_iterations,)
        The negated objective after each.
    resolution_ : ndarray of shape (n_features,) or None
        The step of each column; None if the fit had no use for it.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ParzenKDE : With ``period``, an estimate that assumes no shape.
    CircularEncoder : Angles as features for any other model.

    Notes
    -----
    No component of a mixture collapses onto a value. Each has a prior worth a
    hundredth of an observation, and where angles are rounded, none is narrower
    than 0.7 of the rounding step, unless the whole column is.

    References
    ----------
    - Mardia, K. V. and Jupp, P. E. (2000). *Directional Statistics*.

    Examples
    --------
    >>> from sklearn_dens import VonMisesFit
    >>> wind = VonMisesFit(period=360).fit([[350], [355], [5], [10], [20]])
    >>> wind.mean_direction_.round(2), wind.concentration_.round(2)
    (array([[3.99]]), array([[29.2]]))
    """

    def __init__(
        self,
        n_components: int | str = 1,
        period: ArrayLike = TURN,
        random_state: RandomStateLike = None,
        *,
        tol: float = _DEFAULTS.tol,
        max_iter: int = _DEFAULTS.max_iter,
        n_init: int = _DEFAULTS.n_init,
        max_components: int = _DEFAULTS.max_components,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.period = period
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.max_components = max_components
        self.resolution = resolution
        self.constant_scale = constant_scale
        self.n_threads = n_threads
        self.verbose = verbose

    def _fit(self, source: Source) -> None:
        if self.n_components == 1:
            self._fit_exactly(self._resultant(source))
        else:
            super()._fit(source)

    def _start(self, batch: Batch) -> None:
        (self._fit if self.n_components == 1 else super()._start)(batch)

    def _update(self, batch: Batch) -> None:
        if isinstance(self.distribution_, VonMises):
            self._fit_exactly(
                self._resultant(batch, self.stream_["family"]["resultant"])
            )
        else:
            super()._update(batch)

    def _step(self, batch: Batch, seen: Weights) -> None:
        known = self.stream_["family"]
        resultant = self._resultant(batch, known["resultant"])
        self.stream_["family"] = arguments = {**known, "resultant": resultant}
        # A column that was constant so far may stop being so, and starts afresh.
        if (woken := resultant["varies"] & ~known["resultant"]["varies"]).any():
            schema = self._schema(batch.X, batch.weights.frequencies)
            caps = concentration_caps(schema, resultant)
            arguments["caps"] = np.where(woken, caps, known["caps"])
            family, parameters = self._family(**arguments), self.stream_["parameters"]
            self.stream_["parameters"] = family.reset(parameters, woken)
        super()._step(batch, seen)

    def _by_position(self, name: str, default: Any = None) -> Any:
        return super()._by_position(name, TURN if name == "period" else default)

    def _resultant(self, source: Source, past: Resultant | None = None) -> Resultant:
        """Summarise the rows, with any before them, and warn of a likely wrong unit."""
        given = self._by_position("period") if past is None else past["period"]
        self.period_ = period = check_period(given, self.n_features_in_)
        summary = source.reduce(
            lambda batch: summarize_angles(
                batch.X, batch.weights.given, period.copy(), self._workers()
            ),
            merge_resultants,
        )
        summary = summary if past is None else merge_resultants(past, summary)
        low, high = summary["low"], summary["high"]
        suspect = (period == TURN) & (high > low + 2 * TURN)
        if suspect.any():
            j = suspect.argmax()
            warnings.warn(
                f"Column {j} of X runs from {low[j]:g} to {high[j]:g}, more than two "
                "turns of period=2π. Set period=360 for degrees or 24 for hours; "
                "if these are radians, pass X % (2 * np.pi).",
                UserWarning,
                stacklevel=caller_level(),
            )
        return summary

    def _fit_exactly(self, summary: Resultant) -> None:
        """Set the attributes of the maximum likelihood of one component."""
        dispersion = summary["dispersion"]
        kappa = exact_concentration(summary, self._constant_scale())
        fitted = VonMises(summary["direction"], kappa, self.period_)
        self._store(fitted)
        self._describe([fitted])
        self.resultant_length_ = 1 - dispersion[None]
        self.weights_, self.n_components_ = np.ones(1), 1
        self.n_parameters_, self.converged_, self.n_iter_ = 2 * len(kappa), True, 1
        self.loss_curve_ = np.array([kappa @ dispersion - fitted._log_peak])
        self.__dict__.pop("bic_path_", None)
        self.resolution_, self.stream_ = None, {"family": {"resultant": summary}}  # type: ignore[typeddict-item]

    def _describe_families(
        self, source: Source, rows: Rows, schema: Schema
    ) -> list[dict[str, Any]]:
        resultant = self._resultant(source)
        caps = concentration_caps(schema, resultant)
        return [{"family": {"resultant": resultant, "caps": caps}}]

    def _family(self, **arguments: Any) -> VonMisesComponents:
        return VonMisesComponents(**arguments)

    def _publish(self, parameters: Parameters) -> None:
        pairs = zip(parameters["directions"], parameters["concentrations"], strict=True)
        components = [VonMises(*pair, self.period_) for pair in pairs]
        self._store(Mixture(self.weights_, components))
        self._describe(components)

    def _describe(self, components: list[VonMises]) -> None:
        self.mean_direction_ = np.array([each.mean_direction for each in components])
        self.concentration_ = np.array([each.concentration for each in components])
        self.resultant_length_ = np.array(
            [each.resultant_length for each in components]
        )

    def _responsibilities(self, X: FloatArray) -> FloatArray:
        if isinstance(self.distribution_, VonMises):
            return np.ones((len(X), 1))
        return super()._responsibilities(X)
