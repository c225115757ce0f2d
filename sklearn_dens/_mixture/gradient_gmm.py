"""Gaussian mixtures fitted by gradient ascent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._checks import (
    as_generator,
    check_flag,
    check_integer,
    check_option,
)
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._data.weights import Weights
from .._typing import FloatArray, RandomStateLike
from ..distributions._covariance import (
    Covariance,
    DiagonalCovariance,
    FullCovariance,
)
from ..distributions._gaussian import Gaussian
from ..distributions._mixture import Mixture
from .estimator import MixtureDensity
from .gaussian_arguments import describe_families, with_batch
from .gaussian_components import SPHERICAL_TYPES, GaussianComponents
from .gaussian_forms import COVARIANCE_TYPES, DIAGONAL_TYPES, gaussian_components
from .given_start import given_start
from .objective import Objective, Parameters, Rows
from .search import Settings

_DEFAULTS = Settings()


class GradientGMM(MixtureDensity):
    r"""A mixture of Gaussians, fitted by gradient ascent on its likelihood.

    .. math:: p(x) = \sum_k \pi_k \, \mathcal{N}(x \mid \mu_k, \Sigma_k)

    The logits of the weights, the means and the covariance factors are
    unconstrained, and one compiled pass gives the likelihood and its gradient.
    L-BFGS, started from the natural gradient, reaches the maximum in far fewer
    passes than EM when components overlap.

    No constant is added to a variance, so the columns' units do not matter. To
    keep it from collapsing, each component gets a hundredth of an observation
    with the covariance that the starting clusters have in common. On rounded
    data no variance falls below that of the rounding error, ``step**2 / 12``, and a
    component on each rounded value gains nothing. Components wider than 0.7 steps
    are not affected, nor is ``n_components=1``.

    Cells may be missing. The fit then maximises the likelihood of the observed cells,
    and a row scores the marginal density of its own.

    Parameters
    ----------
    n_components : int or "auto", default=1
        The number of components. ``"auto"`` tries 1, 2, ... until BIC has stopped
        improving, and keeps the best. Duplicated rows and survey or importance
        weights do not count as more evidence, and outliers share one wide component.
    covariance_type : str, default="full"
        ``"full"``, ``"tied"``, ``"diag"`` or ``"spherical"``: a matrix for each
        component, one matrix for all, a variance for each component and column, or a
        variance for each component. Or a form of mclust's, whose letters say whether
        volume, shape and orientation are Equal, Vary or are the Identity: ``"EII"``,
        ``"EEI"``, ``"VEI"``, ``"EVI"``, ``"VEE"``, ``"EVE"``, ``"VVE"``, ``"EEV"``,
        ``"VEV"`` or ``"EVV"``. ``"auto"`` chooses among them all by BIC.
    solver : {"lbfgs", "sgd"}, default="lbfgs"
        ``"sgd"`` takes natural-gradient steps on mini-batches, which double when
        an epoch gains little. Once one holds every row, L-BFGS finishes the fit.
    tol : float, default=1e-6
        The fit has converged when the predicted gain in mean log-likelihood is
        below this, and the last several gains were too, or were falling fast.
    max_iter : int, default=1000
        The most iterations, or epochs. A fit that needs more warns.
    n_init : int, default=4
        The number of k-means++ starts; half as many again if some columns look far
        more clustered than others. With many rows they are compared on subsamples,
        and the best is finished on all.
    random_state : int, RandomState, Generator or None, default=None
        Determines the starts and the mini-batches.
    weights_init : array-like of shape (n_components,), default=None
        The weights to start from.
    means_init : array-like of shape (n_components, n_features), default=None
        The means to start from, in place of k-means.
    precisions_init : array-like, default=None
        The inverse covariances to start from, in the shape of ``covariances_``.
    warm_start : bool, default=False
        Whether `fit` starts from the fitted model.
    batch_size : int, default=256
        The rows in the first mini-batches of ``solver="sgd"``.
    max_components : int, default=30
        The most components that ``n_components="auto"`` tries. It warns if it
        chooses that many.
    resolution : "auto", float or one a column, default="auto"
        The step to which each column was recorded; 0 is exact.
    constant_scale : "auto", float or one a column, default="auto"
        The standard deviation that a constant column is taken to have; "auto" is 1.
    n_threads : int, default=None
        The most threads to use. None is every core that the process may use.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The probability of each component.
    means_ : ndarray of shape (n_components, n_features)
        The means.
    covariances_ : ndarray
        Of shape (n_features, n_features) if ``"tied"``, (n_components,) if
        ``"spherical"`` or ``"EII"``, (n_components, n_features) for the other
        diagonal forms, and else (n_components, n_features, n_features).
    precisions_ : ndarray
        Their inverses, in the same shape.
    precisions_cholesky_ : ndarray
        Upper triangular factors ``U`` of those, which are ``U @ U.T``.
    covariance_type_ : str
        The form of the covariances.
    distribution_ : Mixture
        The fitted distribution.
    n_components_ : int
        The number of components.
    bic_path_ : ndarray of shape (n_tried,)
        With ``n_components="auto"``, the least BIC found for 1, 2, ... components,
        on the effective number of rows. Fits far from the best are rough. A component
        gets no credit for shrinking onto a few rows, and pays for rounding and for
        resting on the heaviest rows. It is infinite where a tenth of the rows fall to
        components too small to estimate: of fewer than 4 rows, or ``n_features + 3``
        with full covariances.
    n_parameters_ : int
        The number of free parameters.
    converged_ : bool
        Whether the fit converged.
    n_iter_ : int
        The number of iterations on all the rows, and of later stochastic steps.
    loss_curve_ : ndarray
        The negative mean log-likelihood, with the prior, after each iteration.
    resolution_ : ndarray of shape (n_features,)
        The step of each column.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Notes
    -----
    `partial_fit` keeps the rows, and fits them afresh, until it has seen 100 a
    component. Then it takes one natural-gradient step a batch, of a length that
    falls as the stream grows. A batch that the model plainly did not produce, as
    in sorted data or when a cluster appears late, is fitted together with draws
    that stand for the earlier rows. That can renumber the components, and with
    ``"auto"`` change their number. Small batches are kept, and taken as one, until
    they come to 400 rows.

    References
    ----------
    - McLachlan, G. and Peel, D. (2000). *Finite Mixture Models*.
    - Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models.
    - Amari, S. (1998). Natural gradient works efficiently in learning.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import GradientGMM
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal(8, 2, (100, 2))])
    >>> mixture = GradientGMM("auto", random_state=0).fit(X)
    >>> mixture.weights_.round(2)
    array([0.75, 0.25])
    >>> mixture.predict([[0, 1], [7, 9]])
    array([0, 1])
    """

    def __init__(
        self,
        n_components: int | str = 1,
        covariance_type: str = "full",
        solver: str = "lbfgs",
        tol: float = _DEFAULTS.tol,
        max_iter: int = _DEFAULTS.max_iter,
        n_init: int = _DEFAULTS.n_init,
        random_state: RandomStateLike = None,
        *,
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        warm_start: bool = False,
        batch_size: int = 256,
        max_components: int = _DEFAULTS.max_components,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.warm_start = warm_start
        self.batch_size = batch_size
        self.max_components = max_components
        self.resolution = resolution
        self.constant_scale = constant_scale
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def covariance_type_(self) -> str:
        """The form of the covariances."""
        return self.stream_["family"]["covariance_type"]

    @property
    def precisions_cholesky_(self) -> FloatArray:
        """Upper triangular factors of the inverse covariances."""
        factors = self.stream_["parameters"]["whitening"]
        if self.covariance_type_ in DIAGONAL_TYPES:
            spherical = self.covariance_type_ in SPHERICAL_TYPES
            return (factors[:, 0] if spherical else factors).copy()
        tied = self.covariance_type_ == "tied"
        return (factors[0] if tied else factors).swapaxes(-1, -2).copy()

    @property
    def precisions_(self) -> FloatArray:
        """The inverse covariances."""
        factors = self.precisions_cholesky_
        if self.covariance_type_ in DIAGONAL_TYPES:
            return factors**2
        return factors @ factors.swapaxes(-1, -2)

    @property
    def _inits(self) -> tuple[ArrayLike | None, ...]:
        return self.weights_init, self.means_init, self.precisions_init

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option(
            "covariance_type", self.covariance_type, (*COVARIANCE_TYPES, "auto")
        )
        check_flag("warm_start", self.warm_start)
        given = any(init is not None for init in self._inits)
        for name in ("n_components", "covariance_type"):
            if given and getattr(self, name) == "auto":
                raise ValueError(
                    f"{name} must not be 'auto' when weights_init, means_init or "
                    "precisions_init is given."
                )

    def _settings(self) -> Settings:
        stochastic = check_option("solver", self.solver, ("lbfgs", "sgd")) == "sgd"
        batch_size = check_integer("batch_size", self.batch_size)
        return (
            super()._settings()._replace(batch_size=batch_size if stochastic else None)
        )

    def _is_warm(self) -> bool:
        stream = vars(self).get("stream_")
        return bool(self.warm_start and stream and stream["early_rows"] is None)

    def _covariance_types(self, n_rows: int) -> Sequence[str]:
        """Return the forms to choose from."""
        if self.covariance_type != "auto":
            return [self.covariance_type]
        if self._is_warm():
            return [self.covariance_type_]
        if self.n_features_in_ == 1:  # the others are the same as these
            return ["full", "tied"]
        # A matrix would fit so few rows perfectly, and win.
        return DIAGONAL_TYPES if n_rows <= self.n_features_in_ + 1 else COVARIANCE_TYPES

    def _describe_families(
        self, source: Source, rows: Rows, schema: Schema
    ) -> list[dict[str, Any]]:
        kinds, names = self._covariance_types(len(rows.X)), self._feature_names()
        floor, is_lone = self._floor(schema), self.n_components == 1
        return describe_families(kinds, source, rows, schema, floor, names, is_lone)

    def _family(self, **arguments: Any) -> GaussianComponents:
        return gaussian_components(**arguments)

    def _floor(self, schema: Schema) -> FloatArray:
        """Return the steps that keep components open; a lone one cannot collapse."""
        return schema.resolution * (self.n_components != 1)

    def _given_start(self, objective: Objective) -> Parameters | None:
        if self._is_warm():
            old = self.n_components_, self.means_.shape[1], self.covariance_type_
            given = self.n_components, self.n_features_in_, self.covariance_type
            if any(
                new not in (was, "auto") for new, was in zip(given, old, strict=True)
            ):
                raise ValueError(
                    "With warm_start=True, n_components, the number of columns and "
                    f"covariance_type must stay {old}, got {given}."
                )
            return self.stream_["parameters"]
        if all(init is None for init in self._inits):
            return None
        rng = as_generator(self.random_state)
        return given_start(objective, int(self.n_components), rng, *self._inits)

    def _step(self, batch: Batch, seen: Weights) -> None:
        # A column that was constant or collinear so far may stop being so.
        known = self.stream_["family"]
        before = self._family(**known)
        with self._workers().as_default():
            self.stream_ = with_batch(self.stream_, batch, self.n_components == 1)
        arguments = self.stream_["family"]
        if (woken := before.constant & (arguments["moments"]["extent"] > 0)).any():
            steps = self._floor(self._schema(batch.X, batch.weights.frequencies))
            arguments["resolution"] = np.where(woken, steps, known["resolution"])
        family = self._family(**arguments)
        if self.n_components_ > 1 or "bic_path_" in vars(self):
            scales = np.sqrt(family.variances) / np.sqrt(before.variances)
            factors = np.where(before.constant, scales, 1.0)
            self.stream_["parameters"] = family.rescaled(
                self.stream_["parameters"], factors
            )
            super()._step(batch, seen)
        else:
            self.n_iter_ += 1
        if self.n_components_ == 1:
            exact = family.start(batch.X, np.ones(1), np.zeros(1, dtype=np.intp))
            self._adopt({**self.stream_["parameters"], **exact})

    def _publish(self, parameters: Parameters) -> None:
        kind = self.covariance_type_
        shapes = [_covariance(kind, root) for root in parameters["root"]]
        self.means_ = parameters["means"].copy()
        self.covariances_ = np.array([shape.values for shape in shapes])
        if kind == "tied":
            self.covariances_ = self.covariances_[0].copy()
        components = map(Gaussian._from_shape, parameters["means"], shapes)
        self._store(Mixture(self.weights_, components))


def _covariance(covariance_type: str, root: FloatArray) -> Covariance:
    if root.ndim == 2:
        return FullCovariance.from_root(root)
    variances = root[0] ** 2 if covariance_type in SPHERICAL_TYPES else root**2
    return DiagonalCovariance(np.asarray(variances), root)
