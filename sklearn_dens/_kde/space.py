"""The standardised columns in which a kernel is sought, and the widths they allow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data.domain import Domain
from .._data.heaps import find_point_masses, heap_spacing
from .._data.resolution import CELL_DEVIATION, STEP_FLOOR, distinct_values, usual_gap
from .._data.robust import median_and_scale, robust_scale, standard_deviation
from .._data.schema import Schema
from .._native.grid_plan import bounding_box
from .._typing import FloatArray
from ..distributions import Distribution, Transformed
from ..distributions._maps import ColumnMap
from .observations import Observations

MOST_TILTED = 512  # columns; with more, a matrix costs more time than it is worth

_GRAIN = 2.0**-40  # in scales; nearer values differ by rounding noise alone
_FARTHEST = 1e100  # scales from the median, so that squares stay finite
# No row's kernel is wider than this share of a column's range, or else, in a column of
# so few values that it has next to no range, than this many floors.
_BROADEST_SHARE, _BROADEST_FLOORS = 1 / 3, 2.0
_BROADEST_LOG = 1.0  # a kernel this wide in the logarithm has a mean 1.6 times its row
_MOST_BLUR = 0.4  # of a column's deviation, which adds a sixth to its variance
_THINNEST = 1e-5  # of a column's deviation, so that a covariance keeps its rank
_FEW_ROWS = 20  # with fewer, the rule of thumb holds up the width, the more the fewer
_MODERATE = 400  # the power of two of a scale whose square is safe


class Space(NamedTuple):
    """Distinct rows, and the limits on a kernel's deviation along each column.

    Attributes
    ----------
    rows : ndarray of shape (n_rows, n_features)
    domain : Domain
    narrowest, widest : ndarray of shape (n_features,)
        The limits for the typical row.
    smooth : ndarray of shape (n_features,)
        The least for any row: a narrower kernel shows a peak on each rounded value.
    broadest : ndarray of shape (n_features,)
        The most for any row.
    log_jacobian : ndarray of shape (n_rows,)
        What turns a log density here into one in the units of the data.
    on_sphere : bool
        Whether the rows are unit vectors, which take a round kernel.
    relief : ndarray of shape (n_features, n_features) or None
        A root of the least covariance of a tilted kernel, in units of `narrowest`.
        None is the identity.
    """

    rows: FloatArray
    domain: Domain
    narrowest: FloatArray
    widest: FloatArray
    smooth: FloatArray
    broadest: FloatArray
    log_jacobian: FloatArray
    on_sphere: bool = False
    relief: FloatArray | None = None

    @property
    def n_dimensions(self) -> int:
        """The dimension of the space that the density is spread over."""
        return self.rows.shape[1] - self.on_sphere

    @property
    def can_tilt(self) -> bool:
        """Whether the kernel may be a full matrix, which cannot be reflected."""
        is_plain = not (self.on_sphere or self.domain.folded.size)
        return is_plain and 1 < self.rows.shape[1] <= MOST_TILTED

    def rows_of(self, observations: Observations) -> FloatArray:
        """Return some of the rows."""
        places = observations.places
        return self.rows if len(places) == len(self.rows) else self.rows[places]

    def axes_and_floors(self, factor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return another root of ``factor @ factor.T``, and a floor for each column.

        These axes make the least covariance diagonal too, so they can be raised apart.
        """
        least = np.maximum(self.narrowest, _THINNEST * np.linalg.norm(factor, axis=1))
        root = np.diag(least) if self.relief is None else least[:, None] * self.relief
        rotation, floors, _ = np.linalg.svd(np.linalg.solve(factor, root))
        return factor @ rotation, floors

    def unrolled(self, rows: FloatArray, widths: FloatArray) -> FloatArray:
        """Return rows in units of `widths`, with each angle as a point on a circle."""
        periodic = self.domain.periodic
        if not periodic.any():
            return np.ascontiguousarray(rows / widths)
        radii = self.domain.period[periodic] / (2 * math.pi)
        angles, radii = rows[:, periodic] / radii, radii / widths[periodic]
        lines = rows[:, ~periodic] / widths[~periodic]
        parts = [lines, radii * np.cos(angles), radii * np.sin(angles)]
        return np.ascontiguousarray(np.hstack(parts))


class Frame(NamedTuple):
    """The way from the data to a `Space`: map each column, centre it and scale it."""

    maps: Sequence[ColumnMap]
    centre: FloatArray
    scale: FloatArray

    def standard(self, X: FloatArray) -> FloatArray:
        """Return rows in the space, rounded so that their units leave no trace."""
        with np.errstate(over="ignore"):
            standard = apply_maps(self.maps, X) - self.centre
            standard /= self.scale
        standard.clip(-_FARTHEST, _FARTHEST, out=standard)
        standard /= _GRAIN
        standard.round(out=standard)
        standard *= _GRAIN
        return standard

    def moderated(self) -> Frame:
        """Return the same frame, with maps that keep a covariance within float64."""
        exponents = np.frexp(self.scale)[1]
        units = np.ldexp(1.0, np.where(np.abs(exponents) > _MODERATE, exponents - 1, 0))
        maps = [
            each if unit == 1 else ColumnMap(scale=unit)
            for each, unit in zip(self.maps, units.tolist(), strict=True)
        ]
        return Frame(maps, self.centre / units, self.scale / units)


def is_mapped(maps: Sequence[ColumnMap]) -> bool:
    """Return whether any of the maps is more than the identity."""
    return set(maps) != {ColumnMap()}


def through(base: Distribution, maps: Sequence[ColumnMap]) -> Distribution:
    """Return the distribution of the columns that these maps carry to `base`."""
    return Transformed(base, maps) if is_mapped(maps) else base


def apply_maps(maps: Sequence[ColumnMap], X: FloatArray) -> FloatArray:
    """Map each column of `X`."""
    if not is_mapped(maps):
        return X
    return np.column_stack(list(map(ColumnMap.forward, maps, X.T)))


def map_domain(maps: Sequence[ColumnMap], domain: Domain) -> Domain:
    """Return where mapped columns lie."""
    low, high = apply_maps(maps, np.array(domain[:2]))
    return Domain(low, high, domain.periodic)


def standardize(
    X: FloatArray, sample: Observations, schema: Schema, maps: Sequence[ColumnMap]
) -> tuple[Space, Frame]:
    """Return the space of the distinct rows `X`, as measured on a sample of them."""
    log_jacobian, log_slopes = np.zeros(1), np.zeros(len(maps))
    for j, each in enumerate(maps):
        if each != ColumnMap():
            slopes = each.log_slope(X[:, j])
            log_jacobian, log_slopes[j] = log_jacobian + slopes, slopes.max()
    frame = _find_frame(X, sample, schema, maps, np.exp(log_slopes))
    _, centre, scale = frame
    low, high, periodic = map_domain(maps, schema.domain)
    with np.errstate(over="ignore"):
        domain = Domain((low - centre) / scale, (high - centre) / scale, periodic)
    standard = frame.standard(X)
    sampled = standard[sample.places]

    units = np.exp(log_slopes) / scale  # the longest that one of the data's becomes
    rounding = _floor_for_rounding(X[sample.places], sample.counts, schema) * units
    few_rows = floor_for_few_rows(sample.size, len(maps))
    ties = [_floor_for_ties(column, sample) for column in sampled.T]
    narrowest = np.maximum(np.maximum(rounding, ties), few_rows)
    is_constant = schema.n_values == 1
    is_indicator = (schema.n_values == 2) & (rounding > 0)
    rate = sample.size ** (-1 / (len(maps) + 4))
    narrowest[is_constant] = np.maximum(rounding, rate)[is_constant]
    narrowest[is_indicator] = rounding[is_indicator]

    widest = np.clip((domain.high - domain.low) / 2, narrowest, _FARTHEST)
    # One scale widens every column. A row that is far out in one must not spill its
    # mass beyond all the values of another.
    spans = np.diff(bounding_box(standard), axis=0)[0]
    broadest = np.maximum(_BROADEST_SHARE * spans, _BROADEST_FLOORS * narrowest)
    is_log = [each.link.endswith("log") for each in maps]
    space = Space(
        standard,
        domain,
        narrowest,
        np.where(is_constant | is_indicator, narrowest, widest),
        np.where(schema.n_values > 2, rounding, 0),
        np.minimum(broadest, np.where(is_log, _BROADEST_LOG / scale, np.inf)),
        np.broadcast_to(log_jacobian - np.log(scale).sum(), len(X)),
    )
    cells = CELL_DEVIATION * schema.resolution * units
    if space.can_tilt and np.count_nonzero(cells) > 1 and not few_rows:
        relief = _relief(sampled / narrowest, sample.counts, cells / narrowest)
        space = space._replace(relief=relief)
    return space, frame


def _find_frame(
    X: FloatArray,
    sample: Observations,
    schema: Schema,
    maps: Sequence[ColumnMap],
    slopes: FloatArray,
) -> Frame:
    """Return the frame of the maps, whose steepest `slopes` at the rows are these."""
    low, high, periodic = map_domain(maps, schema.domain)
    centre, scale = median_and_scale(apply_maps(maps, X[sample.places]), sample.counts)
    centre[periodic] = 0
    # No column that keeps within its ends has a larger deviation than half of them.
    assumed = np.minimum(schema.constant_scale * slopes, (high - low) / 2)
    for j in np.flatnonzero(scale == 0).tolist():
        if schema.n_values[j] == 1:
            scale[j] = assumed[j]
        else:  # the sample missed a rare value
            scale[j] = np.ptp(maps[j].forward(X[:, j]) / 2)
    return Frame(maps, centre, scale)


def floor_for_few_rows(size: float, n_dimensions: int) -> float:
    """Return the least width, in scales: of a few rows, some are close by chance."""
    return size ** (-1 / (n_dimensions + 4)) * max(1 - size / _FEW_ROWS, 0)


def _floor_for_rounding(
    X: FloatArray, counts: FloatArray, schema: Schema
) -> FloatArray:
    """Return the least deviation that hides each column's rounding, in its units."""
    heaps = [heap_spacing(*distinct_values(column, counts)) for column in X.T]
    floors = np.maximum(schema.narrowest_kernel, STEP_FLOOR * np.array(heaps))
    if X.shape[1] == 1:
        return floors
    # A column that spreads over only a step or two holds codes or small counts. Its
    # peaks are real, and to blur each such column would cost much in all.
    most = _MOST_BLUR * standard_deviation(X, counts)
    return np.minimum(floors, np.maximum(most, CELL_DEVIATION * schema.resolution))


def _relief(rows: FloatArray, counts: FloatArray, cells: FloatArray) -> FloatArray:
    """Lower the floors across a relation between rounded columns, such as a sum.

    The rows do not spread that way, so there is no rounding to hide, and a kernel need
    only have the deviation of the recorded `cells`. Lengths are in the columns' floors.
    """
    rounded = np.flatnonzero(cells)
    gaps, shares, least = rows[:, rounded], counts / counts.sum(), cells[rounded] ** 2
    gaps -= shares @ gaps
    needed = _MOST_BLUR**2 * (gaps.T * shares) @ gaps
    # Along a column itself the floor stays.
    np.fill_diagonal(needed, np.maximum(needed.diagonal() + least, 1))
    variances, vectors = np.linalg.eigh(needed)
    deviations = np.sqrt(np.maximum(variances, least.min()).clip(max=1))
    relief = np.eye(len(cells))
    relief[np.ix_(rounded, rounded)] = (vectors * deviations) @ vectors.T
    return relief


def _floor_for_ties(column: FloatArray, sample: Observations) -> float:
    """Return the least width for a column, whose ties reward a collapse without limit.

    A value stands for the usual gap between values. Beside a point mass the limit is
    half of a rule of thumb for the other values.
    """
    values, totals = distinct_values(column, sample.counts)
    if len(values) == 1:
        return CELL_DEVIATION
    tied = values[distinct_values(column, None)[1] > 1]
    tied_share = np.average(np.isin(column, tied), weights=sample.weights)
    # Exact values between the tied ones must not hide their gaps, if most rows tie.
    gap = max(usual_gap(values), tied_share**2 * usual_gap(tied))
    floor = CELL_DEVIATION * gap
    if len(masses := find_point_masses(values, totals)):
        is_other = ~np.isin(values, masses)
        others = values[is_other, None], totals[is_other]
        floor = max(floor, robust_scale(*others)[0] * others[1].sum() ** -0.2 / 2)
    return floor
