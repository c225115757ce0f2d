"""What every distribution shares: immutability, checked input and sampling."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import as_generator, check_integer
from .._data.domain import Domain, check_domain
from .._data.frames import as_frame, column_names
from .._native.threads import Workers
from .._persistence import Persistent, State, derived, is_ours
from .._typing import FloatArray, IndexArray, RandomStateLike
from ._arrays import as_real, check_rows

# Answers with no closed form and no quadrature rest on this many draws; on fewer if
# the columns are so many that the draws would exceed 64 MB.
N_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 2**16, 2**12, 2**23


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that a distribution keeps and hands out, and return it."""
    array.flags.writeable = False
    return array


def ends_of(domain: Domain) -> FloatArray:
    """Return each column's bounds, or 0 and its period, of shape (2, n_features)."""
    return np.where(domain.periodic, [0 * domain.period, domain.period], domain[:2])


def _is_locked(array: Any) -> bool:
    """Return whether nothing can write to an array, so that it needs no copy."""
    while isinstance(array, np.ndarray) and not array.flags.writeable:
        if array.base is None or isinstance(array, np.memmap):
            return True
        array = array.base
    return False


def match_names(
    name: str, X: Any, names: Sequence[str], expected: Sequence[str]
) -> Any:
    """Check a frame's columns; put the cells of a series or a dict in their order."""
    frame = as_frame(X)
    if frame is None and not (hasattr(X, "keys") and any(key in X for key in names)):
        return X
    found = tuple(X.keys()) if frame is None else column_names(frame)
    if frame is None and sorted(map(str, found or ())) == sorted(expected):
        return [[X[key] for key in expected]]
    if found and found != expected:
        raise ValueError(f"{name} must have the columns {expected}, got {found}.")
    return X


class Density(Persistent, ABC):
    """The part of a distribution that every question builds on."""

    n_features: int
    feature_names: tuple[str, ...] | None = None
    is_discrete: Any = False
    # Whether `_from_rows` and `_log_density` take an integer array as it is.
    _fits_integers = _scores_integers = False
    _takes_gaps: Any = False  # whether `_log_density` reads NaN as a missing value

    @abstractmethod
    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log density of finite, C-ordered float64 rows."""

    @abstractmethod
    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent draws, of shape (n_samples, n_features)."""

    @property
    def domain(self) -> Domain:
        """Where the columns lie.

        Its ``bounds``, of shape (n_features, 2), are infinite where a column is open.
        Its ``period``, of shape (n_features,), is 0 where a column has none.
        """
        return check_domain(None, None, self.n_features)

    @property
    def _all_columns(self) -> IndexArray:
        return np.arange(self.n_features)

    @derived
    def _support(self) -> FloatArray:
        """The least and the greatest value of each column, of shape (2, n_features)."""
        return ends_of(self.domain)

    @property
    def _atoms(self) -> np.ndarray:
        """Whether single values have mass, for each column."""
        return np.full(self.n_features, self.is_discrete)

    @derived
    def _seeded_draws(self) -> FloatArray:
        n_draws = np.clip(_MOST_DRAWN_VALUES // self.n_features, _FEWEST_DRAWS, N_DRAWS)
        # Not a seed that the data or the caller's own draws are likely to share.
        rng = np.random.default_rng([N_DRAWS, self.n_features])
        draws = self._draw(int(n_draws), rng).astype(np.float64, order="C")
        period = self.domain.period
        return np.mod(draws, period, out=draws, where=period > 0)

    def _marginal(self, kept: IndexArray) -> Any:
        """Return the distribution of some columns, in the order given."""
        raise NotImplementedError(self._lacks("marginals"))

    def _select(self, kept: IndexArray) -> Any:
        """Return `_marginal`, which for all the columns in order is this."""
        is_all = kept.tolist() == list(range(self.n_features))
        return self if is_all else self._marginal(kept)

    def _lacks(self, what: str) -> str:
        return (
            f"A {type(self).__name__} has no {what} in closed form. Fit the columns "
            "that you need on their own, or use ParzenKDE with its default metric, or "
            "GradientGMM."
        )

    def _encode(self, X: Any, columns: IndexArray) -> Any:
        """Return what a caller gave for some columns, with labels as numbers."""
        return X

    def _decode(self, rows: np.ndarray, columns: IndexArray) -> Any:
        """Return rows of some columns as a caller should get them."""
        return rows

    def _decode_column(self, values: FloatArray, column: int) -> np.ndarray:
        return np.asarray(self._decode(values[:, None], np.array([column])))[:, 0]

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
        names = None if feature_names is None else tuple(map(str, feature_names))
        if names == self.feature_names:
            return self
        if names is not None and not len(names) == len({*names}) == self.n_features:
            raise ValueError(
                f"feature_names must be {self.n_features} distinct names, got {names}."
            )
        named = copy.copy(self)
        vars(named)["feature_names"] = names
        return named

    def _check_order(self, other: Density) -> None:
        """Raise if columns that are matched by position have been swapped."""
        mine, theirs = self.feature_names, other.feature_names
        if mine and theirs and mine != theirs and {*mine} == {*theirs}:
            raise ValueError(
                f"The columns must be in one order, got {mine} and {theirs}. "
                "marginal puts them in any."
            )

    def _read(
        self,
        name: str,
        X: Any,
        columns: IndexArray | None = None,
        one_row: bool = False,
        **options: Any,
    ) -> FloatArray:
        """Return `check_rows` of some columns, or of all."""
        columns = self._all_columns if columns is None else columns
        if names := self.feature_names:
            options["columns"] = expected = tuple(names[j] for j in columns.tolist())
            X = match_names(name, X, names, expected)
        X = self._encode(X, columns)
        if one_row and (X := as_real(name, X)).size != len(columns):
            raise ValueError(f"{name} must have length {len(columns)}, got {X.size}.")
        return check_rows(X, len(columns), name=name, **options)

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
        integers, gaps = self._scores_integers, self._takes_gaps
        rows = self._read("X", X, workers=workers, keep_integers=integers, gaps=gaps)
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
        return self._decode(
            self._draw(n_samples, as_generator(random_state)), self._all_columns
        )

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
        is_set = name in self.__dict__
        if is_set or (hasattr(type(self), name) and not self._may_hide(name)):
            self._refuse_change(name)
        if isinstance(value, np.ndarray) and not _is_locked(value):
            value = read_only(value.copy())
        object.__setattr__(self, name, value)

    def _may_hide(self, name: str) -> bool:
        """Return whether a user's own parameter may have the name of a question."""
        owner = next(cls for cls in type(self).__mro__ if name in vars(cls))
        is_general = is_ours(owner) and inspect.isabstract(owner)
        is_property = isinstance(vars(owner)[name], property)
        return is_general and not is_property and not is_ours(type(self))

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
