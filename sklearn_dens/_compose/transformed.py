"""A density of transformed columns, which answers in the original units."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from .._base.density import DensityEstimator
from .._checks import check_option
from .._data.frames import Table
from .._data.resolution import distinct_values
from .._data.robust import sorted_quantiles, standard_deviation
from .._data.schema import is_auto
from .._data.source import Batch, Source
from .._kde.estimator import ParzenKDE
from .._persistence import derived
from .._table.maps import best_map
from .._typing import FloatArray
from ..distributions import Distribution, Transformed
from ..distributions._maps import ColumnMap
from .any_density import (
    Training,
    check_density,
    fit_density,
    fit_transformer,
    takes_gaps,
)
from .chain import Chain
from .units import (
    EstimatorDensity,
    check_invertible,
    distribution_of,
    invertible_steps,
    through_transformers,
)

_NAMES = {"auto": "", "log": "log", "logit": "logit", "passthrough": "identity"}
# The shares of the rows, at either end, along which an automatic map may be straight.
_STRAIGHT_SHARES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5])


class TransformedDensity(MetaEstimatorMixin, DensityEstimator):
    r"""A density fitted to transformed columns, which answers in the original units.

    .. math:: p(x) = p_z(f(x)) \, |\det f'(x)|

    Unlike a ``Pipeline``, it includes the Jacobian. So a search can compare transforms,
    and its draws, probabilities and quantiles are those of the data.

    Parameters
    ----------
    estimator : estimator, default=None
        The density of the transformed columns. By default, ``ParzenKDE()``.
    transformer : str, list, dict or transformer, default="auto"
        One of these names for all columns, or one for each, in a list or in a dict by
        column name (whose other columns are passed through):

        - "log", for positive values.
        - "logit", for values between 0 and 1.
        - "passthrough".
        - "auto": ``asinh((x - a) / b)``, with the a and b that make the column most
          nearly Gaussian; or no transform, if BIC prefers that. It goes on straight
          beyond the training values, or from within them if they end abruptly.

        Or any invertible scikit-learn transformer, or a pipeline of them. One that
        loses information, such as ``PCA`` with fewer components, is refused.

    Attributes
    ----------
    estimator_ : estimator
        The fitted density of the transformed columns.
    transformer_ : list of tuple, or transformer
        The map of each column, as `~sklearn_dens.distributions.Transformed` takes it,
        or the fitted transformer.
    distribution_ : Transformed or ChangeOfVariables
        The fitted distribution, in the original units.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string names.

    See Also
    --------
    log_likelihood : The same score for a plain pipeline.

    Notes
    -----
    The derivatives of a transformer that is not affine are numerical, to about 1e-9.
    Where its range is bounded, as that of ``PowerTransformer`` can be, the mass that
    the density puts beyond the range is lost from the score and from boxes of several
    columns. Draws, quantiles and moments are those of the rest.

    References
    ----------
    - Wand, M. P., Marron, J. S. and Ruppert, D. (1991). Transformations in density
      estimation.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens import GaussianDensity, TransformedDensity
    >>> X = np.exp([[-1.0], [1.0]])
    >>> lognormal = TransformedDensity(GaussianDensity(), "log").fit(X)
    >>> lognormal.score_samples([[1.0], [-1.0]]).round(4)
    array([-0.9189,    -inf])
    """

    def __init__(self, estimator: Any = None, transformer: Any = "auto") -> None:
        self.estimator = estimator
        self.transformer = transformer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = takes_gaps(self.estimator)
        return tags

    def _fit(self, source: Source) -> None:
        if not isinstance(source, Batch):
            raise TypeError(
                "TransformedDensity needs its rows in memory. Transform the Dask "
                "array, and fit the density to that."
            )
        given = self.estimator
        density = ParzenKDE() if given is None else check_density(given)
        rows = source.sample()
        X, weights = rows.X, rows.weights.frequencies
        is_named = not hasattr(self.transformer, "transform")
        if is_named:
            steps = self._schema(X, weights).resolution
            mapped = self._fit_maps(X, weights, steps)
        else:
            mapped = self._fit_transformer(X, weights)
        self._check_mapped(X, mapped)
        if is_named and is_auto(getattr(density, "resolution", None)):
            density.set_params(resolution=self._mapped_steps(X, weights, steps))
        table = Table(mapped, self._feature_names() if is_named else None)
        self.estimator_ = fit_density(density, Training(table, weights, {}))
        base = distribution_of(self.estimator_, mapped)
        if is_named:
            self._store(Transformed(base, self.transformer_))
        else:
            self._store(through_transformers(base, invertible_steps(self._chain()), X))

    def _fit_maps(
        self, X: FloatArray, weights: FloatArray | None, steps: FloatArray
    ) -> FloatArray:
        self.transformer_ = self._choose_maps(X, weights, steps)
        pairs = zip(self.transformer_, X.T, strict=True)
        return np.column_stack([ColumnMap(*each).forward(x) for each, x in pairs])

    def _mapped_steps(
        self, X: FloatArray, weights: FloatArray | None, steps: FloatArray
    ) -> FloatArray:
        """Return the mean width of each column's cells, once they are mapped.

        A bent grid is uneven. The density would take its finest step for the rounding,
        and so each common value for copies of one observation.
        """
        widths = steps.copy()
        for j in np.flatnonzero(steps):
            values, counts = _seen_values(X[:, j], weights)
            log_slopes = ColumnMap(*self.transformer_[j]).log_slope(values)
            widths[j] = np.average(
                np.exp(log_slopes + np.log(steps[j])), weights=counts
            )
        return widths

    def _fit_transformer(self, X: FloatArray, weights: FloatArray | None) -> FloatArray:
        self.transformer_ = clone(self.transformer)
        for step in self._chain().transformers:
            check_invertible(step.estimator)
            X = np.asarray(fit_transformer(step.estimator, X, None, weights))
        return X

    def _check_mapped(self, X: FloatArray, mapped: FloatArray) -> None:
        if mapped.shape != X.shape:
            return  # refused with its Jacobian
        if (lost := ~np.isfinite(mapped) & ~np.isnan(X)).any():
            i, j = np.argwhere(lost)[0]
            raise ValueError(
                f"Column {Table(X, self._feature_names()).name_of(j)} of X holds "
                f"{X[i, j]:g}, which transformer={self.transformer!r} does not map to "
                "a finite value. 'auto' takes any values."
            )

    def _chain(self) -> Chain:
        return Chain(Pipeline([("transformer", self.transformer_), ("end", None)]))

    def _choose_maps(
        self, X: FloatArray, weights: FloatArray | None, steps: FloatArray
    ) -> list[Any]:
        given, d = self._by_position("transformer", "passthrough"), X.shape[1]
        names = (
            [given] * d
            if isinstance(given, str) or not np.iterable(given)
            else list(given)
        )
        if len(names) != d:
            raise ValueError(
                f"transformer must be one name, or {d} of them (one a column), got "
                f"{given!r}."
            )
        maps = [
            tuple(ColumnMap(_NAMES[check_option("transformer", name, _NAMES)]))
            for name in names
        ]
        for j, name in enumerate(names):
            if name == "auto":
                column = _seen_values(X[:, j], weights)
                maps[j] = tuple(_straightened(best_map(*column, steps[j]), *column))
        return maps

    @derived
    def _proper(self) -> Distribution:  # type: ignore[override]
        """The same transform, of the version of the density that `score` uses."""
        base = EstimatorDensity(self.estimator_, self.n_features_in_)
        return type(self.distribution_)(
            **self.distribution_._arguments() | {"base": base}
        )


def _seen_values(
    x: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    seen = ~np.isnan(x)
    return distinct_values(x[seen], None if weights is None else weights[seen])


def _straightened(bent: ColumnMap, values: FloatArray, counts: FloatArray) -> ColumnMap:
    """Return the map that stops bending sooner at either end, if BIC prefers that.

    A skewed column may still end abruptly, as a percentage does. A map that bent all
    the way would squeeze its last rows together, and stretch what spills past them.
    """
    if bent.link == "identity":
        return bent
    lows = sorted_quantiles(values, counts, _STRAIGHT_SHARES).tolist()
    highs = sorted_quantiles(values, counts, 1 - _STRAIGHT_SHARES).tolist()

    def bic(curve: tuple[float, float]) -> float:
        trial, n = bent._replace(curve=curve), counts.sum()
        deviation = standard_deviation(trial.forward(values)[:, None], counts)[0]
        log_likelihood = counts @ trial.log_slope(values) - n * np.log(deviation)
        n_moved = (curve[0] != lows[0]) + (curve[1] != highs[0])
        return n_moved * np.log(n) - 2 * log_likelihood

    _, high = min(((lows[0], high) for high in highs), key=bic)
    return bent._replace(curve=min(((low, high) for low in lows), key=bic))
