"""Checks of the data that estimators take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import without_gaps
from .._typing import FloatArray

MAX_TOTAL_WEIGHT = 1e300


def is_frame(X: Any) -> bool:
    """Return whether this is a data frame, such as those of pandas and polars."""
    return hasattr(type(X), "to_numpy") and hasattr(type(X), "columns")


def as_table(X: Any) -> Any:
    """Return a frame's array, or `X` itself; refuse gaps that would become numbers."""
    table = without_gaps("X", X.to_numpy) if is_frame(X) else X
    if type(table) is np.ndarray and table.dtype.kind in "mM" and np.isnat(table).any():
        raise ValueError("X must not hold missing values, got NaT.")
    return table


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, *, allow_zero: bool = False
) -> FloatArray | None:
    """Return a new array of one non-negative weight a row, or None for none."""
    if sample_weight is None:
        return None
    given = np.asarray(sample_weight)
    try:
        kind = "unsafe" if given.dtype == object else "same_kind"
        weights = given.astype(np.float64, casting=kind)  # type: ignore[call-overload]
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"sample_weight must hold real numbers, got dtype {given.dtype}."
        ) from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have shape ({n_rows},), one weight a row, "
            f"got {weights.shape}."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        total = weights.sum()
    if not (weights.min() >= 0 and total <= MAX_TOTAL_WEIGHT):
        invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
        found = invalid[0] if invalid.size else f"a total of {total:g}"
        raise ValueError(
            "sample_weight must be finite and non-negative, with a total of at most "
            f"{MAX_TOTAL_WEIGHT:g}, got {found}."
        )
    if total == 0 and not allow_zero:
        raise ValueError("sample_weight must hold a positive weight, got all zeros.")
    return weights
