"""What every distribution shares: immutability, checked input and sampling."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from .._checks import as_generator, check_integer
from .._native.threads import Workers
from .._persistence import Persistent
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


class Distribution(Persistent, ABC):
    """An immutable distribution over rows of ``n_features`` numbers.

    A subclass sets its attributes in ``__init__``, ``n_features`` among them.
    Each can be set only once, and an array is stored as a read-only copy.
    """

    n_features: int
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
        keep = self._scores_integers
        rows = check_rows(X, self.n_features, workers, keep_integers=keep)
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
        """Return the constructor's arguments, for `repr`."""
        names = inspect.signature(type(self)).parameters
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __repr__(self) -> str:
        with np.printoptions(threshold=36, edgeitems=2):
            arguments = (f"{k}={v!r}" for k, v in self._arguments().items())
            return f"{type(self).__name__}({' '.join(', '.join(arguments).split())})"

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            self._refuse_change(name)
        if isinstance(value, np.ndarray):
            value = read_only(value.copy())
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)

    def _refuse_change(self, name: str) -> None:
        raise AttributeError(
            f"A {type(self).__name__} is immutable, so {name!r} cannot change. "
            "Make a new one."
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for value in state.values():
            if isinstance(value, np.ndarray):
                read_only(value)
