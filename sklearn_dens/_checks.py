"""Checks of single arguments, shared by distributions and estimators."""

import math
import sys
from collections.abc import Collection
from numbers import Integral, Real
from traceback import walk_stack
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._typing import FloatArray, RandomStateLike


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    below: bool = False,
) -> float:
    """Return a finite number from `low` to `high`; `above` and `below` open an end."""
    # The built-in types come first, as a check against an abstract class is slow.
    is_real = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    if is_real:
        number = float(value)
        on_open_end = (above and number == low) or (below and number == high)
        if math.isfinite(number) and low <= number <= high and not on_open_end:
            return number
    opening = "(" if above or low == -math.inf else "["
    closing = ")" if below or high == math.inf else "]"
    raise (ValueError if is_real else TypeError)(
        f"{name} must be a number in {opening}{low:g}, {high:g}{closing}, "
        f"got {value!r}."
    )


def check_integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return an integer from `low` to `high`, both included."""
    is_integer = isinstance(value, (int, Integral)) and not isinstance(value, bool)
    if is_integer and low <= value and (high is None or value <= high):
        return int(value)
    allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
    raise (ValueError if is_integer else TypeError)(
        f"{name} must be an integer {allowed}, got {value!r}."
    )


def check_option(name: str, value: Any, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if not (isinstance(value, str) and value in options):
        allowed = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {allowed}, got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return a boolean; integers count, as they do for scikit-learn's `verbose`."""
    if not isinstance(value, (int, Integral, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_per_column(name: str, value: ArrayLike, n_features: int) -> FloatArray:
    """Return a new array of one positive number a column, from one or that many."""
    numbers = np.asarray(value)
    is_numeric = numbers.dtype.kind in "iuf"
    if is_numeric and numbers.shape in ((), (n_features,)):
        result = np.full(n_features, numbers, dtype=np.float64)
        if all(0 < number < math.inf for number in result.tolist()):
            return result
    raise (ValueError if is_numeric else TypeError)(
        f"{name} must be a positive, finite number or {n_features} of them (one a "
        f"column), got {value!r}."
    )


def caller_level() -> int:
    """Return the ``stacklevel`` at which a warning names the line that called us."""
    names = (
        frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe())
    )
    return next(
        i for i, name in enumerate(names) if not name.startswith("sklearn_dens.")
    )


def as_generator(random_state: RandomStateLike) -> np.random.Generator:
    """Return a generator that `random_state` determines, and that advances it.

    As in scikit-learn, None stands for NumPy's global ``RandomState``.
    """
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        source: Any = random_state or np.random
        return np.random.default_rng(source.randint(2**32, size=4, dtype=np.uint32))
    if not isinstance(random_state, Integral):
        raise TypeError(
            "random_state must be None, an integer, a RandomState or a Generator, "
            f"got {random_state!r}."
        )
    return np.random.default_rng(check_integer("random_state", random_state, 0))
