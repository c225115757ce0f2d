"""What every distribution shares: immutability, checked input and sampling."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import as_generator, check_integer
from .._data.domain import Domain, check_domain
from .._data.frames import as_frame, column_names
from .._native.threads import Workers, blocks
from .._persistence import Persistent, State, is_ours
from .._typing import FloatArray, RandomStateLike
from ._arrays import check_rows


class MixtureScorer(Protocol):
    """Scores checked rows under a whole mixture."""

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of each row."""

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the probability of each component, for each row."""


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that a distribution keeps and hands out, and return it."""
    array.flags.writeable = False
    return array


def draw_in_blocks(
    draw: Callable[[int, np.random.Generator], np.ndarray],
    n_samples: int,
    row_size: float,
    rng: np.random.Generator,
    most: int | None = None,
) -> np.ndarray:
    """Join the draws of `blocks`, so that temporary arrays stay small."""
    parts = blocks(n_samples, row_size, most)
    first = draw(next(parts, slice(0)).stop, rng)
    if len(first) == n_samples:
        return first
    draws = np.empty((n_samples, first.shape[1]), dtype=first.dtype)
    draws[: len(first)] = first
    for rows in parts:
        draws[rows] = draw(rows.stop - rows.start, rng)
    return draws


def _is_locked(array: Any) -> bool:
    """Return whether nothing can write to an array, so that it needs no copy."""
    while isinstance(array, np.ndarray) and not array.flags.writeable:
        if array.base is None or isinstance(array, np.memmap):
            return True
        array = array.base
    return False


class Distribution(Persistent, ABC):
    """An immutable distribution over rows of ``n_features`` numbers.

    A subclass sets its attributes in ``__init__``, ``n_features`` among them.
    Each can be set only once, and an array is stored as a read-only copy.

    Attributes
    ----------
    n_features : int
        The number of columns.
    feature_names : tuple of str or None
        Their names, which an estimator takes from the frame that it is fitted to.
    is_discrete : bool
        Whether `logpdf` is a log probability, and not a density.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    is_discrete: Any = False
    # Whether `_from_rows` and `_log_density` take an integer array as it is.
    _fits_integers = _scores_integers = False

    @abstractmethod
    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of finite, C-ordered float64 rows."""

    @abstractmethod
    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent draws, of shape (n_samples, n_features)."""

    @classmethod
    def _mixture_scorer(
        cls, log_weights: FloatArray, components: Sequence[Any]
    ) -> MixtureScorer | None:
        """Return fused loops for a mixture of exactly this class, if it has them.

        A log weight may be ``-inf``. With None, the components are scored in turn.
        """
        return None

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        """Return `_log_density`, less the weight `removed` from a point at each row.

        Only a distribution that is made of points has any to remove.
        """
        return self._log_density(X, workers)

    def _add_to(
        self, logs: FloatArray, log_weight: float, X: FloatArray, workers: Workers
    ) -> FloatArray:
        """Return log(exp(logs) + weight * density), maybe in the place of `logs`."""
        return np.logaddexp(logs, self._log_density(X, workers) + log_weight, out=logs)

    @property
    def domain(self) -> Domain:
        """Where the columns lie.

        Its ``bounds``, of shape (n_features, 2), are infinite where a column is open.
        Its ``period``, of shape (n_features,), is 0 where a column has none.
        """
        return check_domain(None, None, self.n_features)

    def with_names(self, feature_names: Sequence[str] | None) -> Self:
        """Return the same distribution, with names for its columns.

        Parameters
        ----------
        feature_names : sequence of str or None
            One distinct name a column.

        Returns
        -------
        distribution : Distribution
            Its methods take names wherever they take the positions of columns.
        """
        names = None if feature_names is None else tuple(feature_names)
        if names == self.feature_names:
            return self
        if names is not None and not len(names) == len({*names}) == self.n_features:
            raise ValueError(
                f"feature_names must be {self.n_features} distinct names, got {names}."
            )
        named = copy.copy(self)
        vars(named)["feature_names"] = names
        return named

    def _check_rows(self, X: ArrayLike, workers: Workers, **options: Any) -> FloatArray:
        names = column_names(as_frame(X))
        if names and self.feature_names not in (None, names):
            raise ValueError(
                f"X must have the columns {self.feature_names}, got {names}."
            )
        return check_rows(X, self.n_features, workers, **options)

    def logpdf(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of each row, or its log mass if discrete.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate. A flat array is one column if ``n_features`` is 1,
            and one row otherwise.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            The natural logarithm; ``-inf`` outside the support.
        """
        workers = Workers()
        rows = self._check_rows(X, workers, keep_integers=self._scores_integers)
        return self._log_density(rows, workers)

    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        """
        n_samples = check_integer("n_samples", n_samples, 0)
        return self._draw(n_samples, as_generator(random_state))

    def _arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, which are what a pickle holds."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        with np.printoptions(threshold=36, edgeitems=2):
            shown = ", ".join(
                f"{name}={value!r}"
                for name, value in self._arguments().items()
                if parameters[name].kind != inspect.Parameter.KEYWORD_ONLY
            )
        return f"{type(self).__name__}({' '.join(shown.split())})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            self._refuse_change(name)
        if isinstance(value, np.ndarray) and not _is_locked(value):
            value = read_only(value.copy())
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)

    def _refuse_change(self, name: str) -> None:
        raise AttributeError(
            f"A {type(self).__name__} is immutable, so {name!r} cannot change. "
            "Make a new one."
        )

    def _state(self) -> State:
        if not is_ours(type(self)):  # its constructor is not known to be idempotent
            return super()._state()
        return {**self._arguments(), "feature_names": self.feature_names}

    def _set_state(self, state: State) -> None:
        if is_ours(type(self)):
            names = state.pop("feature_names", None)
            type(self).__init__(self, **state)
            state = {"feature_names": names}
        super()._set_state(state)


def check_distributions(name: str, value: Any) -> tuple[Distribution, ...]:
    """Return one or more distributions."""
    parts = tuple(value) if isinstance(value, Iterable) else None
    if parts is None or not all(isinstance(part, Distribution) for part in parts):
        raise TypeError(f"{name} must be a sequence of distributions, got {value!r}.")
    if not parts:
        raise ValueError(f"{name} must be one or more distributions, got none.")
    return parts
