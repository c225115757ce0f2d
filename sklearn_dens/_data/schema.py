"""One description of the columns, which every fit that minds them reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._checks import check_number, check_per_column
from .._native import angles
from .._native.distinct import find_distinct
from .._native.threads import Workers
from .._typing import FloatArray
from .domain import Domain, check_domain
from .effective_size import kish_unit, weigh_evidence
from .resolution import (
    CELL_DEVIATION,
    STEP_FLOOR,
    distinct_values,
    find_resolution,
    without_strays,
)
from .weights import Weights


def by_position(
    name: str, value: Any, names: Sequence[str] | None, n_features: int, default: Any
) -> Any:
    """Turn a dict by column name or position into a list; leave any other value."""
    if not isinstance(value, Mapping):
        return value
    known = [] if names is None else list(names)
    entries = [default] * n_features
    for key, entry in value.items():
        if key not in known and key not in range(n_features):
            raise ValueError(
                f"{name} has an entry for {key!r}, but the columns of X are "
                f"{known or f'0 to {n_features - 1}, without names'}."
            )
        entries[known.index(key) if key in known else key] = entry
    return entries


def check_constant_scale(value: Any, n_features: int) -> FloatArray:
    """Return the standard deviation that each column has if it is constant."""
    if is_auto(value):
        return np.ones(n_features)
    if isinstance(value, list | tuple):
        value = [1.0 if is_auto(entry) else entry for entry in value]
    return check_per_column("constant_scale", value, n_features)


def check_resolution(value: Any, n_features: int) -> list[float | None]:
    """Return the step that is given for each column, or None for "auto"."""
    steps = list(value) if np.ndim(value) else [value] * n_features
    if len(steps) != n_features:
        raise ValueError(
            f"resolution must be 'auto', a number or {n_features} of them (one a "
            f"column), got {value!r}."
        )
    return [
        None if is_auto(step) else check_number("resolution", step, 0, 1e300)
        for step in steps
    ]


def is_auto(value: Any) -> bool:
    """Return whether a parameter, which may be an array, is left to the data."""
    return isinstance(value, str) and value == "auto"


class Schema:
    """What is known of numeric columns. What the rows must tell is found on first use.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
        Rows of positive weight; NaN is a missing value.
    weights : ndarray of shape (n_samples,) or None
        Their frequencies.
    bounds, period, resolution, constant_scale
        As the estimators take them, by position.

    Attributes
    ----------
    domain : Domain
    constant_scale : ndarray of shape (n_features,)
    """

    def __init__(
        self,
        X: FloatArray,
        weights: FloatArray | None,
        bounds: Any = None,
        period: Any = None,
        resolution: Any = "auto",
        constant_scale: Any = "auto",
    ) -> None:
        self._X, self._weights, d = X, weights, X.shape[1]
        self.domain: Domain = check_domain(bounds, period, d)
        self.constant_scale = check_constant_scale(constant_scale, d)
        self._given_steps = check_resolution(resolution, d)

    @property
    def resolution(self) -> FloatArray:
        """The step to which each column was recorded; 0 if it is exact."""
        return np.array([step for step, _ in self._columns])

    @property
    def n_values(self) -> np.ndarray:
        """The number of distinct values in each column, but for a few strays."""
        return np.array([n_values for _, n_values in self._columns])

    @property
    def narrowest_kernel(self) -> FloatArray:
        """The least deviation of a kernel that hides each column's rounding.

        A column of two values is an indicator, whose peaks are no artefact.
        """
        return self.resolution * np.where(self.n_values > 2, STEP_FLOOR, CELL_DEVIATION)

    @cached_property
    def effective_size(self) -> float:
        """The number of independent observations that the rows are worth."""
        if self._weights is None and self.n_values.max() == len(self._X):
            return float(len(self._X))
        rows, copies = find_distinct(np.nan_to_num(self._X, nan=np.inf), Workers())
        counts = weights = self._weights
        if copies is not None:
            counts = np.bincount(copies.labels, weights).astype(np.float64)
        if counts is None:
            return float(len(rows))
        unit = weigh_evidence(rows, counts, self.resolution).unit
        if weights is not None and np.any(weights % 1):  # so they are not counts
            unit = max(unit, kish_unit(weights)[0])
        return max(float(counts.sum()) / unit, 1.0)

    def observations_among(self, weights: Weights) -> float:
        """Return `effective_size` for all the rows, of which these are a sample."""
        size = self.effective_size * weights.n_rows / len(self._X)
        return min(size, weights.n_observations)

    @cached_property
    def _columns(self) -> list[tuple[float, int]]:
        return list(map(self._describe, range(self._X.shape[1])))

    def _describe(self, j: int) -> tuple[float, int]:
        column, weights, step = self._X[:, j], self._weights, self._given_steps[j]
        if np.isnan(column.min()):
            seen = ~np.isnan(column)
            column, weights = column[seen], None if weights is None else weights[seen]
            if not seen.any():
                return step or 0.0, 0
        if self.domain.periodic[j]:
            period = self.domain.period[j : j + 1]
            # Angles a turn apart are copies, though rounding may have parted them.
            grain = np.spacing(period) * 2**12
            column = (angles.arcs(0.0, column, period) / grain).round() * grain
        values, counts = distinct_values(column, weights)
        if step is None:
            step = find_resolution(values, counts)
        return step, len(without_strays(values, counts)[0])
