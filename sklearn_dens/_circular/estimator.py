"""The von Mises density of angles, and its mixtures."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_per_column
from .._data.weights import drop_weightless
from .._mixture.estimator import MixtureDensity
from .._mixture.objective import Parameters, Rows
from .._mixture.search import Settings
from .._persistence import public
from .._typing import FloatArray, RandomStateLike
from ..distributions._circular import (
    FULL_TURN,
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
_ONLY_OF_MIXTURES = (
    "bic_path_",
    "_parameters",
    "_family_arguments",
    "_n_rows_seen",
    "_weight_seen",
)


@public("sklearn_dens")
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
        The number of components. "auto" chooses it by BIC.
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
        The most components that "auto" tries.
    constant_scale : float or array-like of shape (n_features,), default=1.0
        The standard deviation of a constant column, in the unit of `period`. Its
        concentration is one over the square of that in radians.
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

    Examples
    --------
    >>> from sklearn_dens import VonMisesFit
    >>> wind = VonMisesFit(period=360).fit([[350], [355], [5], [10], [20]])
    >>> wind.mean_direction_.round(2), wind.concentration_.round(2)
    (array([[3.99]]), array([[29.2]]))
    """

    distribution_: VonMises | Mixture
    _summary: Resultant
    _family_arguments: dict[str, Any]

    def __init__(
        self,
        n_components: int | str = 1,
        period: ArrayLike = FULL_TURN,
        random_state: RandomStateLike = None,
        *,
        tol: float = _DEFAULTS.tol,
        max_iter: int = _DEFAULTS.max_iter,
        n_init: int = _DEFAULTS.n_init,
        max_components: int = _DEFAULTS.max_components,
        constant_scale: ArrayLike = 1.0,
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
        self.constant_scale = constant_scale
        self.n_threads = n_threads
        self.verbose = verbose

    def _fit(self, X: FloatArray, weights: FloatArray | None) -> None:
        self._record(self._summarize(*drop_weightless(X, weights)))
        if self.n_components == 1:
            self._fit_summary(self._summary)
        else:
            super()._fit(X, weights)

    def _start(self, X: FloatArray, weights: FloatArray | None) -> None:
        if self.n_components == 1:
            self._fit(X, weights)
        else:
            self._record(self._summarize(X, weights))
            super()._start(X, weights)

    def _update(self, X: FloatArray, weights: FloatArray | None) -> None:
        exact = isinstance(self.distribution_, VonMises)
        if not exact and self._early_rows is not None:
            super()._update(X, weights)  # which starts again, on all the rows
            return
        batch = summarize_angles(X, weights, self.period_, self._workers())
        self._record(self._merge(self._summary, batch))
        if exact:
            self._fit_summary(self._summary)
            return
        # A column that was constant so far may stop being so, and starts afresh.
        before, summary = self._family_arguments, self._summary
        self._family_arguments = {**before, "resultant": summary}
        if (changed := summary["varies"] & ~before["resultant"]["varies"]).any():
            counts = np.ones(len(X)) if weights is None else weights
            caps = concentration_caps(X, counts, summary, self._constant_scale())
            self._family_arguments["caps"] = np.where(changed, caps, before["caps"])
            self._parameters = self._fitted_family().reset(self._parameters, changed)
        super()._update(X, weights)

    def _summarize(self, X: FloatArray, weights: FloatArray | None) -> Resultant:
        period = check_period(self.period, X.shape[1])
        return summarize_angles(X, weights, period, self._workers())

    def _merge(self, earlier: Resultant, later: Resultant) -> Resultant:
        return merge_resultants(earlier, later)

    def _record(self, summary: Resultant) -> None:
        """Keep the summary of all the rows so far, and warn of a likely wrong unit."""
        low, high, period = summary["low"], summary["high"], summary["period"]
        suspect = (period == FULL_TURN) & (high > low + 2 * FULL_TURN)
        if suspect.any():
            j = suspect.argmax()
            warnings.warn(
                f"Column {j} of X runs from {low[j]:g} to {high[j]:g}, more than two "
                "turns of period=2π. Set period=360 for degrees or 24 for hours; "
                "if these are radians, pass X % (2 * np.pi).",
                UserWarning,
                stacklevel=5,
            )
        self._summary, self.period_ = summary, period.copy()

    def _constant_scale(self) -> FloatArray:
        return check_per_column(
            "constant_scale", self.constant_scale, len(self.period_)
        )

    def _fit_summary(self, summary: Resultant) -> None:
        """Set the attributes of the exact fit of one component."""
        dispersion = summary["dispersion"]
        kappa = exact_concentration(summary, self._constant_scale())
        self.distribution_ = fitted = VonMises(
            summary["direction"], kappa, self.period_
        )
        self._describe([fitted])
        self.resultant_length_ = 1 - dispersion[None]
        self.weights_, self.n_components_ = np.ones(1), 1
        self.n_parameters_, self.converged_, self.n_iter_ = 2 * len(kappa), True, 1
        self.loss_curve_ = np.array([kappa @ dispersion - fitted._log_peak])
        self._early_rows = None
        for name in _ONLY_OF_MIXTURES:
            self.__dict__.pop(name, None)

    def _choose_family(self, rows: Rows) -> VonMisesComponents:
        self.period_ = period = check_period(self.period, rows.X.shape[1])
        resultant = summarize_angles(rows.X, rows.weights, period, rows.workers)
        self._family_arguments = {
            "resultant": resultant,
            "caps": concentration_caps(
                rows.X, rows.weights, resultant, self._constant_scale()
            ),
        }
        return self._fitted_family()

    def _fitted_family(self) -> VonMisesComponents:
        return VonMisesComponents(**self._family_arguments)

    def _publish(self, parameters: Parameters) -> None:
        pairs = zip(parameters["directions"], parameters["concentrations"], strict=True)
        components = [VonMises(*pair, self.period_) for pair in pairs]
        self.distribution_ = Mixture(self.weights_, components)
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
