"""Reading the bandwidth, bounds and period that a kernel estimate was given."""

from typing import Any

import numpy as np

from .._checks import check_number, check_per_column
from .._data.domain import Domain
from .._typing import FloatArray

# Their reciprocals, and small multiples of them, are still finite.
SMALLEST_BANDWIDTH, LARGEST_BANDWIDTH = 1e-300, 1e300
MAX_END = 1e300  # of bounds and periods, so that images stay finite


def check_bandwidth(bandwidth: Any, n_features: int) -> FloatArray:
    """Return a new array of one width a column, or of the kernel's covariance."""
    if np.ndim(bandwidth) < 2:
        return check_widths(check_per_column("bandwidth", bandwidth, n_features))
    matrix = np.array(bandwidth, dtype=np.float64)
    message = (
        "A bandwidth matrix must be finite, symmetric, positive definite and of shape "
        f"({n_features}, {n_features}), got {bandwidth!r}."
    )
    if matrix.shape != (n_features, n_features) or not np.isfinite(matrix).all():
        raise ValueError(message)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError as error:
        raise ValueError(message) from error
    deviations = np.sqrt(np.diag(matrix))
    if np.any(np.abs(matrix - matrix.T) > 1e-6 * np.outer(deviations, deviations)):
        raise ValueError(message)
    return matrix


def check_widths(widths: FloatArray) -> FloatArray:
    """Return per-column bandwidths, if float64 can work with them."""
    if not SMALLEST_BANDWIDTH <= widths.min() <= widths.max() <= LARGEST_BANDWIDTH:
        raise ValueError(
            f"bandwidth must be from {SMALLEST_BANDWIDTH:g} to {LARGEST_BANDWIDTH:g}, "
            f"got {widths}. Rescale the data."
        )
    return widths


def check_whitened(box: FloatArray) -> None:
    """Refuse rows whose coordinates under a bandwidth matrix may have overflowed."""
    if (farthest := np.abs(box).max()) > MAX_END:
        raise ValueError(
            f"With a bandwidth matrix, X must lie within {MAX_END:g} bandwidths of its "
            f"median, got {farthest:g}. Give one bandwidth a column."
        )


def check_domain(bounds: Any, period: Any, n_features: int) -> Domain:
    """Return the domain; a periodic column runs from minus to plus half its period."""
    low, high = np.full(n_features, -np.inf), np.full(n_features, np.inf)
    periodic = np.zeros(n_features, dtype=bool)
    if bounds is not None:
        for j, pair in enumerate(_pair_per_column(bounds, n_features)):
            if pair is not None:
                low[j], high[j] = _check_pair(pair)
    if period is not None:
        periods = list(period) if np.iterable(period) else [period] * n_features
        if len(periods) != n_features:
            raise ValueError(
                f"period must be a number or {n_features} of them (one a column, None "
                f"if not periodic), got {period!r}."
            )
        for j, length in enumerate(periods):
            if length is None:
                continue
            if np.isfinite([low[j], high[j]]).any():
                raise ValueError(
                    f"Column {j} has both bounds and a period. Give None for one."
                )
            high[j] = check_number("period", length, 1 / MAX_END, MAX_END) / 2
            low[j], periodic[j] = -high[j], True
    return Domain(low, high, periodic)


def _pair_per_column(bounds: Any, n_features: int) -> list[Any]:
    entries = list(bounds) if np.iterable(bounds) else []
    if len(entries) == 2 and not any(map(np.iterable, entries)):
        return [entries] * n_features
    if len(entries) != n_features:
        raise ValueError(
            f"bounds must be (low, high) or {n_features} such pairs (one a column), "
            f"got {bounds!r}."
        )
    return entries


def _check_pair(pair: Any) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise ValueError(f"bounds must hold (low, high) pairs, got {pair!r}.")
    low, high = (
        open_end
        if end is None or end == open_end
        else check_number("bounds", end, -MAX_END, MAX_END)
        for end, open_end in zip(pair, (-np.inf, np.inf), strict=True)
    )
    if high - low < 1 / MAX_END:
        raise ValueError(
            f"bounds must have low < high, by {1 / MAX_END:g} or more, got {pair!r}."
        )
    return low, high
