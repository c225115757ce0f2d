"""The estimates that leave-one-out chooses: "auto", the default, and "loo"."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._data.domain import Domain
from .._data.schema import Schema
from .._native.threads import blocks
from .._typing import FloatArray
from ..distributions import Distribution, KernelMixture, Mixture, Transformed
from ..distributions._kernel_mixture import check_bandwidth
from ..distributions._maps import ColumnMap
from .recipe import Recipe
from .rules import center_angles
from .selection import Sample, Selection
from .shrinkage import Shrinkage
from .space import Frame, Space, apply_maps, is_mapped, map_domain, standardize, through
from .tail import fit_tail

_LEAST_MARGIN = 2.0**-40  # of a bound's size; rounding would swallow less
_BLOCK_VALUES = 2**18  # that are moved at once, which bounds the memory


def choose_fixed(data: Sample) -> FloatArray:
    """Return the deviation along each column of the best kernel of fixed width."""
    selection, space, frame, tail = _prepare(data, adapts=False)
    kernel = selection.search([space], tail._log_density).kernel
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
    best, kernel, shrinkage = selection.search(spaces, tail._log_density)
    maps, centre, scale = frame = frames[best].moderated()
    bandwidth = kernel.widths * scale
    if kernel.axes is not None:
        factor = scale[:, None] * kernel.factor
        bandwidth = factor @ factor.T
    log_slopes = [
        each.log_slope(each.inverse(z)) for each, z in zip(maps, centre, strict=True)
    ]
    with np.errstate(over="ignore"):
        typical = kernel.deviations * scale * np.exp(np.negative(log_slopes))
    domain = map_domain(maps, data.schema.domain)
    form = _Form(frame, domain, bandwidth, shrinkage, rtol, tail, selection.size)
    return Recipe(
        form.build,
        check_bandwidth(typical, len(maps)),
        selection.scales(kernel, spaces[best]),
        is_mapped=is_mapped(maps),
    )


class _Form(NamedTuple):
    """The default estimate but for its rows; the kernels are in the mapped units."""

    frame: Frame
    domain: Domain
    bandwidth: FloatArray
    shrinkage: Shrinkage | None
    rtol: float
    tail: Distribution
    size: float

    def build(
        self, rows: FloatArray, weights: FloatArray | None, scales: FloatArray | None
    ) -> Distribution:
        """Return the estimate on these rows."""
        # A weightless row may lie beyond the bounds, which a map carries to infinity.
        mapped = apply_maps(self.frame.maps, rows)
        if mapped is not rows:
            np.nan_to_num(mapped, copy=False)
        centres = mapped
        if self.shrinkage is not None:
            centres = mapped.copy()
            for part in blocks(len(rows), rows.shape[1], _BLOCK_VALUES):
                standard = self.frame.standard(rows[part])
                own = None if scales is None else scales[part]
                centres[part] += self.frame.scale * self.shrinkage.moves(standard, own)
            self.domain.fold(centres)  # rounding may carry a row across its bound
        kernels = KernelMixture(
            centres,
            self.bandwidth,
            weights,
            scales=scales,
            origins=None if centres is mapped else mapped,
            rtol=self.rtol,
            **self.domain.arguments(),
        )
        parts = [through(kernels, self.frame.maps), self.tail]
        return Mixture([self.size, 1], parts, has_tail=True)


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
    tail = fit_tail(space, frame, selection.sample, schema.domain)
    return selection, space, frame, tail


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
