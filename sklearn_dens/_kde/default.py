"""The estimates that leave-one-out chooses: "auto", the default, and "loo"."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._data.schema import Schema
from .._typing import FloatArray
from ..distributions import Distribution, KernelMixture, Mixture, Transformed
from ..distributions._kernel_mixture import check_bandwidth
from ..distributions._maps import ColumnMap
from .recipe import Recipe
from .rules import center_angles
from .selection import Sample, Selection
from .space import Frame, Space, apply_maps, map_domain, standardize, through
from .tail import fit_tail

_LEAST_MARGIN = 2.0**-40  # of a bound's size; rounding would swallow less


def choose_fixed(data: Sample) -> FloatArray:
    """Return the deviation along each column of the best kernel of fixed width."""
    selection, space, frame, tail = _prepare(data, adapts=False)
    kernel = selection.search([space], tail._log_density)[1]
    with np.errstate(over="ignore"):
        return kernel.widths * frame.scale


def choose_default(data: Sample, rtol: float) -> Recipe:
    """Return the best estimate of any form, with its tail."""
    selection, space, frame, tail = _prepare(data, adapts=True)
    candidates = [(space, frame)]
    if maps := _maps_from_bounds(selection.rows, data.schema):
        candidates.append(
            standardize(selection.rows, selection.sample, data.schema, maps)
        )
    spaces, frames = zip(*candidates, strict=True)
    best, kernel = selection.search(spaces, tail._log_density)
    maps, centre, scale = frames[best].moderated()
    bandwidth = kernel.widths * scale
    if kernel.axes is not None:
        factor = scale[:, None] * kernel.factor
        bandwidth = factor @ factor.T
    ends = map_domain(maps, data.schema.domain).arguments()
    settings = {"bandwidth": bandwidth, "rtol": rtol, **ends}
    log_slopes = [
        each.log_slope(each.inverse(z)) for each, z in zip(maps, centre, strict=True)
    ]
    with np.errstate(over="ignore"):
        typical = kernel.deviations * scale * np.exp(np.negative(log_slopes))
    return Recipe(
        partial(_with_tail, maps, settings, tail, selection.size),
        check_bandwidth(typical, len(maps)),
        selection.scales(kernel, spaces[best]),
        is_mapped=set(maps) != {ColumnMap()},
    )


def _with_tail(
    maps: list[ColumnMap],
    settings: dict[str, Any],
    tail: Distribution,
    size: float,
    points: FloatArray,
    **per_point: Any,
) -> Distribution:
    # A row without weight may lie beyond the bounds, which a map carries to infinity.
    mapped = apply_maps(maps, points)
    if mapped is not points:
        np.nan_to_num(mapped, copy=False)
    kernels = KernelMixture(mapped, **settings, **per_point)
    return Mixture([size, 1], [through(kernels, maps), tail], has_tail=True)


def kernels_of(estimate: Any) -> Any:
    """Return the part of an estimate that holds its points and their weights."""
    kernels = estimate.components[0] if isinstance(estimate, Mixture) else estimate
    return kernels.base if isinstance(kernels, Transformed) else kernels


def widened(estimate: Any, factor: float) -> Distribution:
    """Return the same estimate, with every kernel `factor` times as wide."""
    arguments = estimate._arguments()
    if isinstance(estimate, Mixture):
        kernels, tail = estimate.components
        arguments["components"] = widened(kernels, factor), tail
    elif isinstance(estimate, Transformed):
        arguments["base"] = widened(estimate.base, factor)
    else:  # a matrix is a covariance, which grows as a square
        power = max(np.ndim(estimate.bandwidth), 1)
        arguments["bandwidth"] = estimate.bandwidth * factor**power
    return type(estimate)(**arguments)


def _prepare(
    data: Sample, *, adapts: bool
) -> tuple[Selection, Space, Frame, Distribution]:
    """Return the evidence, its unmapped space and frame, and its tail."""
    X, weights, schema = data[:3]
    selection = Selection(
        data._replace(X=center_angles(X, weights, schema.domain)), adapts=adapts
    )
    maps = [ColumnMap()] * X.shape[1]
    space, frame = standardize(selection.rows, selection.sample, schema, maps)
    selection.merge_near_copies(space)
    return (
        selection,
        space,
        frame,
        fit_tail(space, frame, selection.sample, schema.domain),
    )


def _maps_from_bounds(X: FloatArray, schema: Schema) -> list[ColumnMap] | None:
    """Return logarithms and logits that stretch the columns near their bounds, if any.

    Each starts just beyond its bound, so that a row may lie there, and the kernel is
    reflected. But a kernel that is reflected cannot tilt. So where no row lies on a
    bound and there are columns to tilt between, they start on the bounds.
    """
    domain = schema.domain
    columns = [
        j for j in domain.folded if not domain.periodic[j] and schema.n_values[j] > 2
    ]
    margins, is_inside = np.zeros(X.shape[1]), True
    for j in columns:
        gaps = np.minimum(X[:, j] - domain.low[j], domain.high[j] - X[:, j])
        ends = np.abs(domain.bounds[j])
        least = _LEAST_MARGIN * ends[np.isfinite(ends)].max()
        margins[j] = max(gaps[gaps > 0].min(), least)
        is_inside &= gaps.min() > least
    if is_inside and len(columns) == len(domain.folded) and X.shape[1] > 1:
        margins[:] = 0
    maps = [ColumnMap()] * X.shape[1]
    for j in columns:
        low, high = domain.low[j] - margins[j], domain.high[j] + margins[j]
        if high == np.inf:
            maps[j] = ColumnMap("log", low)
        elif low == -np.inf:
            maps[j] = ColumnMap("negative_log", high)
        else:
            maps[j] = ColumnMap("logit", low, high - low)
    return maps if columns else None
