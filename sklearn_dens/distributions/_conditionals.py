"""One column's conditional distribution, for every row of a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_generator, check_integer
from .._native.threads import Workers, blocks
from .._typing import FloatArray, RandomStateLike
from ._arrays import check_levels, check_vector
from ._batches import Batch
from ._probabilities import within_turn

if TYPE_CHECKING:
    from ._base import Distribution

_BLOCK_TERMS = 2**19  # rows times components: each array of a batch takes 4 MB
_LEAST_TERMS = 16  # stands for a row's share of the temporary arrays


class Conditionals:
    """The distribution of one column in each row, given the row's other known cells.

    A distribution's ``conditionals`` method makes it. A row whose known cells have
    zero density is an error. Where a value `y` is missing, the answer is NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens.distributions import Gaussian
    >>> gaussian = Gaussian([0, 0], [[1, 0.8], [0.8, 1]])
    >>> second = gaussian.conditionals([[1, np.nan], [np.nan, np.nan]], 1)
    >>> second.mean().round(3)
    array([0.8, 0. ])
    >>> second.ppf([0.025, 0.975]).round(2)
    array([[-0.38,  1.98],
           [-1.96,  1.96]])
    """

    def __init__(self, distribution: Distribution, X: FloatArray, column: Any) -> None:
        self._distribution, self._column = distribution, int(column)
        self._period = distribution.domain.period[column]
        self._X = X.copy()
        self._X[:, column] = np.nan

    def _gather(self, answer: Callable[[Batch, slice], Any], *width: int) -> FloatArray:
        """Join the answers of blocks of rows, which are few enough to hold."""
        answers, workers = np.empty((len(self._X), *width)), Workers()
        size = max(self._distribution._n_terms, _LEAST_TERMS, *width)
        for rows in blocks(len(answers), size, _BLOCK_TERMS):
            batch = self._distribution._batch(self._X[rows], self._column, workers)
            self._check_possible(batch.log_marginal, self._X[rows])
            answers[rows] = answer(batch, rows)
        return answers

    @staticmethod
    def _check_possible(log_marginal: FloatArray, X: FloatArray) -> None:
        if (impossible := log_marginal == -np.inf).any():
            raise ValueError(
                f"The known cells of the row {X[impossible][0]} have zero density, so "
                "nothing can be conditioned on them."
            )

    def _values(self, y: ArrayLike, infinite: bool = False) -> FloatArray:
        column, allowed = np.array([self._column]), {"gaps": True, "infinite": infinite}
        values = self._distribution._read("y", y, column, False, **allowed)[:, 0]
        if len(values) not in (1, len(self._X)):
            raise ValueError(
                f"y must have one value for each of the {len(self._X)} rows, got "
                f"{len(values)}."
            )
        return np.broadcast_to(values, len(self._X))

    def _at(
        self, y: ArrayLike, answer: Callable[[Batch, FloatArray], Any]
    ) -> FloatArray:
        values = within_turn(self._values(y, infinite=True), self._period)
        filled = np.nan_to_num(values)
        answers = self._gather(lambda batch, rows: answer(batch, filled[rows]))
        return np.where(np.isnan(values), np.nan, answers.clip(0, 1))

    def _decode(self, values: FloatArray) -> np.ndarray:
        flat = self._distribution._decode_column(values.ravel(), self._column)
        return flat.reshape(values.shape)

    def _cut(self, batch: Batch) -> FloatArray:
        """Return the cdf opposite the mean direction, where an angle's tails meet."""
        opposite = (batch.mean() + self._period / 2) % self._period
        return batch.tail(opposite, False, np.arange(len(opposite)))

    def _means(self) -> FloatArray:
        return self._gather(lambda batch, _: batch.mean())

    def _medians(self) -> FloatArray:
        def medians(batch: Batch, _: slice) -> FloatArray:
            rows = np.arange(len(batch.log_marginal))
            levels = (self._cut(batch) if self._period else np.zeros(len(rows))) + 0.5
            return batch.quantile((levels % 1).clip(1e-16), rows)

        return self._gather(medians).clip(*self._distribution._support[:, self._column])

    def _draws(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        def draws(batch: Batch, _: slice) -> FloatArray:
            rows = np.arange(len(batch.log_marginal))
            return batch.draw(rows.repeat(n_samples), rng).reshape(len(rows), n_samples)

        return self._gather(draws, n_samples)

    def mean(self) -> np.ndarray:
        """Return each row's mean, of shape (n_rows,)."""
        return self._decode(self._means())

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """Return each row's quantiles at the levels `q`, of shape (n_rows, len(q))."""
        levels = check_levels("q", check_vector("q", q))
        inner = (levels > 0) & (levels < 1)

        def quantiles(batch: Batch, _: slice) -> FloatArray:
            rows, q = np.meshgrid(np.arange(len(batch.log_marginal)), levels[inner])
            return batch.quantile(q.ravel(), rows.ravel()).reshape(rows.shape).T

        low, high = self._distribution._support[:, self._column]
        values = np.tile(np.where(levels > 0, high, low), (len(self._X), 1))
        values[:, inner] = self._gather(quantiles, inner.sum()).clip(low, high)
        return self._decode(values)

    def cdf(self, y: ArrayLike) -> FloatArray:
        """Return each row's mass at or below its value in `y`, of shape (n_rows,)."""
        return self._at(y, lambda batch, y: batch.tail(y, False, np.arange(len(y))))

    def sf(self, y: ArrayLike) -> FloatArray:
        """Return each row's mass above its value in `y`, of shape (n_rows,)."""
        return self._at(y, lambda batch, y: batch.tail(y, True, np.arange(len(y))))

    def tail_probability(self, y: ArrayLike) -> FloatArray:
        """Return the two-sided p-value of each row's value in `y`, of shape (n_rows,).

        An angle's tails end opposite its mean direction.
        """

        def on_circle(batch: Batch, y: FloatArray) -> FloatArray:
            share = (batch.tail(y, False, np.arange(len(y))) - self._cut(batch)) % 1
            return 2 * np.minimum(share, 1 - share)

        if self._period:
            return self._at(y, on_circle)
        return self._at(y, lambda batch, y: batch.tail_probability(y))

    def logpdf(self, y: ArrayLike) -> FloatArray:
        """Return each row's log density at its value in `y`, of shape (n_rows,)."""
        joint, workers = self._X.copy(), Workers()
        joint[:, self._column] = values = self._values(y)
        known = self._distribution._log_marginal(self._X, workers)
        self._check_possible(known, self._X)
        logs = self._distribution._log_marginal(joint, workers) - known
        return np.where(np.isnan(values), np.nan, logs)

    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Return independent draws for each row, of shape (n_rows, n_samples)."""
        n_samples = check_integer("n_samples", n_samples, 0)
        return self._decode(self._draws(n_samples, as_generator(random_state)))
