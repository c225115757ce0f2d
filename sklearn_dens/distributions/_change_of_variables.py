"""A distribution seen through a transformer, which is known only by its methods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._native.threads import Workers
from .._persistence import Persistent, derived
from .._typing import FloatArray
from ._arrays import check_rows
from ._base import Distribution, check_distributions, draw_without_nan
from ._jacobian import Jacobian, evaluate_where_defined

_ROUND_TRIP = 1e-6  # the relative error within which a value comes back
_REACH = 2.0**40  # in spans of the examples; as good as infinite
_BISECTIONS = 52


class Transformer:
    """Fitted steps with `transform` and `inverse_transform`, and some rows they take.

    Where they are undefined or lose information, both ways give NaN.
    """

    def __init__(self, steps: Sequence[Any], examples: FloatArray) -> None:
        self.steps, self.examples = tuple(steps), examples

    def transform(self, X: FloatArray) -> FloatArray:
        """Apply the steps, without a check."""
        for step in self.steps:
            X = np.asarray(step.transform(X), dtype=np.float64)
        return X

    def inverse_transform(self, Z: FloatArray) -> FloatArray:
        """Undo the steps, without a check."""
        for step in reversed(self.steps):
            Z = np.asarray(step.inverse_transform(Z), dtype=np.float64)
        return Z

    @cached_property
    def jacobian(self) -> Jacobian:
        """The derivatives of `transform`."""
        return Jacobian(self.transform, self.examples)

    def forward(self, X: FloatArray) -> FloatArray:
        """Return the rows' images, or NaN where they would not come back."""
        return self._checked(X, self.transform, self.inverse_transform, self.examples)

    def inverse(self, Z: FloatArray) -> FloatArray:
        """Return the rows that have these images, or NaN where none has."""
        return self._checked(Z, self.inverse_transform, self.transform, self.images)

    @cached_property
    def images(self) -> FloatArray:
        """The transforms of the examples."""
        return self.transform(self.examples)

    @staticmethod
    def _checked(X: FloatArray, there: Any, back: Any, like: FloatArray) -> FloatArray:
        if not len(X):
            return X.copy()
        mapped = evaluate_where_defined(there, X)
        defined = np.asarray(np.isfinite(mapped).all(axis=1))
        if defined.any():
            with np.errstate(all="ignore"):
                errors = np.abs(
                    evaluate_where_defined(back, mapped[defined]) - X[defined]
                )
            sizes = np.abs(X[defined]) + np.ptp(like, axis=0)
            defined[defined] = np.all(errors <= _ROUND_TRIP * sizes, axis=1)
        return np.where(defined[:, None], mapped, np.nan)


class TransformerColumn(Persistent):
    """One column of transformers that treat each alone, as a map for `Transformed`.

    Parameters
    ----------
    steps : sequence of transformers
        Fitted objects with ``transform`` and ``inverse_transform``, in order.
    examples : array-like of shape (n_examples, n_features)
        A few typical rows, which give the derivatives their scale.
    column : int
        The position of the column, whose transform must be increasing.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.preprocessing import FunctionTransformer
    >>> from sklearn_dens.distributions import Gaussian, Transformed, TransformerColumn
    >>> log = TransformerColumn([FunctionTransformer(np.log, np.exp)], [[1], [2]], 0)
    >>> Transformed(Gaussian(0, 1), [log]).logpdf([1]).round(4)
    array([-0.9189])
    """

    def __init__(self, steps: Sequence[Any], examples: ArrayLike, column: int) -> None:
        self.steps, self.column = tuple(steps), column
        self.examples = np.asarray(examples, dtype=np.float64)

    @derived
    def _transformer(self) -> Transformer:
        return Transformer(self.steps, self.examples)

    def forward(self, x: FloatArray) -> FloatArray:
        """Map values; those beyond the transformer's reach go to an infinity."""
        low, high = self._ends[0]
        mapped = self._along(
            self._transformer.transform, self._row, np.clip(x, low, high)
        )
        return np.where(x < low, -np.inf, np.where(x > high, np.inf, mapped))

    def inverse(self, z: FloatArray) -> FloatArray:
        """Map values back; those that none maps to go to the ends of its reach."""
        transformer, row = self._transformer, self._transformer.images[0]
        return self._along(transformer.inverse_transform, row, np.clip(z, *self.image))

    def log_slope(self, x: FloatArray) -> FloatArray:
        """Return the log derivative, at values that `forward` keeps finite."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(self._along(self._transformer.jacobian.slopes, self._row, x))
        return np.where(np.isnan(logs) & ~np.isnan(x), -np.inf, logs)

    @property
    def image(self) -> FloatArray:
        """The least and the greatest value that any is mapped to."""
        return self._ends[1]

    @property
    def _row(self) -> FloatArray:
        return self.examples[0]

    def _along(self, function: Any, row: FloatArray, x: FloatArray) -> FloatArray:
        """Apply a function of rows to values of this column; NaN stays NaN."""
        values, known = np.full(np.shape(x), np.nan), ~np.isnan(x)
        if known.any():
            rows = np.tile(row, (known.sum(), 1))
            rows[:, self.column] = np.asarray(x)[known]
            values[known] = evaluate_where_defined(function, rows)[:, self.column]
        return values

    @derived
    def _ends(self) -> FloatArray:
        """The interval on which the map is one-to-one, and its image."""
        values = self.examples[:, self.column]
        inner, span = np.array([values.min(), values.max()]), np.ptp(values) or 1.0
        outward = span * np.array([-1, 1])
        # Bisect the asinh of the distance beyond the examples.
        good, bad = np.zeros(2), np.full(2, np.arcsinh(_REACH))
        for _ in range(_BISECTIONS):
            middle = (good + bad) / 2
            trial = self._along(
                self._transformer.forward, self._row, inner + outward * np.sinh(middle)
            )
            good, bad = np.where(np.isnan(trial), [good, middle], [middle, bad])
        ends = inner + outward * np.sinh(good)
        return np.array(
            [ends, self._along(self._transformer.transform, self._row, ends)]
        )


class ChangeOfVariables(Distribution):
    r"""The distribution of x, given that of a one-to-one function f of whole rows.

    .. math:: p(x) = p_\mathrm{base}(f(x)) \, |\det f'(x)|

    It is what `~sklearn_dens.TransformedDensity` holds after a transformer that mixes
    the columns, such as ``PCA``. Questions are answered from draws, and it has no
    marginals or conditionals.

    Parameters
    ----------
    base : distribution
        A continuous distribution of the transformed rows.
    steps : sequence of transformers
        Fitted objects with ``transform`` and ``inverse_transform``, in order.
    examples : array-like of shape (n_examples, n_features)
        A few typical rows, which give the derivatives their scale.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_dens.distributions import ChangeOfVariables, Gaussian
    >>> X = [[0, 0], [1, 2], [2, 1], [3, 3]]
    >>> turned = ChangeOfVariables(Gaussian([0, 0], 1), [PCA().fit(X)], X)
    >>> turned.logpdf([[1.5, 1.5]]).round(4)
    array([-1.8379])
    """

    def __init__(
        self, base: Distribution, steps: Sequence[Any], examples: ArrayLike
    ) -> None:
        (self.base,) = check_distributions("base", [base])
        self.n_features, self.steps = base.n_features, tuple(steps)
        self.examples = check_rows(examples, self.n_features, name="examples")
        self._transformer = Transformer(self.steps, self.examples)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        if np.isnan(X).any():
            raise ValueError(f"X contains NaN. {self._lacks('marginals')}")
        mapped, logs = self._transformer.forward(X), np.full(len(X), -np.inf)
        if (inside := ~np.isnan(mapped[:, 0])).any():
            log_jacobians = self._transformer.jacobian.log_determinants(X[inside])[1]
            logs[inside] = (
                self.base._log_density(mapped[inside], workers) + log_jacobians
            )
        return np.where(np.isnan(logs), -np.inf, logs)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        def draw(size: int) -> FloatArray:
            return self._transformer.inverse(self.base._draw(size, rng))

        return draw_without_nan(draw, n_samples)
