"""Kernel estimates on the globe, which are chosen as round kernels on unit vectors."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .._checks import check_number, check_option
from .._data.domain import check_domain
from .._data.robust import median_and_scale
from .._data.sphere import TURN, from_unit_vectors, log_sphere_area, to_unit_vectors
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions import SphericalKernelMixture
from .recipe import Recipe
from .selection import Sample, Selection
from .space import Space, floor_for_few_rows

# In radians. Up to this width the kernel has a Gaussian's height, to 0.04%.
_WIDEST = 0.5
_WIDEST_ANYWHERE = 1.5  # at any row; the search underrates the height of such a kernel
_NARROWEST = 1e-12  # unit vectors have no more digits
_LONE_WIDTH = 0.01  # about 60 km on the Earth, for rows that are all one place


def check_on_sphere(bandwidth: Any, kernel: str, bounds: Any, period: Any) -> None:
    """Refuse the parameters that have no meaning on the sphere."""
    if isinstance(bandwidth, str):
        check_option("With metric='haversine', bandwidth", bandwidth, ("auto", "loo"))
    if kernel != "gaussian" or bounds is not None:
        raise ValueError(
            "metric='haversine' takes kernel='gaussian', which is von Mises-Fisher on "
            f"the sphere, and no bounds; got kernel={kernel!r} and bounds={bounds!r}."
        )
    if period is not None:
        check_number("With metric='haversine', period", period, 0, above=True)


def on_sphere(bandwidth: Any, period: float, rtol: float, **more: float) -> Recipe:
    """Return the estimate of this bandwidth: an angle, or the same for both columns."""
    angles = np.unique(bandwidth)
    if len(angles) != 1 or np.ndim(bandwidth) > 1:
        raise ValueError(
            f"With metric='haversine', bandwidth must be one angle, got {bandwidth!r}."
        )
    angle = check_number("bandwidth", angles.item(), 0, above=True)
    settings = {"bandwidth": angle, "period": period, "rtol": rtol, **more}
    return Recipe(partial(SphericalKernelMixture, **settings), np.full(2, angle))


def choose_on_sphere(data: Sample, adapts: bool, period: float, rtol: float) -> Recipe:
    """Return the best estimate; if it `adapts`, with scales and a uniform tail."""
    # One place has many names: at a pole, and a turn apart.
    places = from_unit_vectors(to_unit_vectors(data.X, period), period)
    selection = Selection(data._replace(X=places), adapts=adapts, on_sphere=True)
    vectors, sample = to_unit_vectors(selection.rows, period), selection.sample
    centre, scales = median_and_scale(vectors[sample.places], sample.counts)
    scale = float(scales.max()) or _LONE_WIDTH
    # A step of longitude is shorter away from the equator.
    lengths = np.array([1, np.median(np.hypot(*vectors[sample.places, :2].T))])
    rounding = float(np.max(data.schema.narrowest_kernel * lengths)) * (TURN / period)
    least = max(rounding, _NARROWEST, scale * floor_for_few_rows(sample.size, 2))
    unit = np.full(3, 1 / scale)
    space = Space(
        (vectors - centre) / scale,
        check_domain(None, None, 3),
        least * unit,
        max(least, _WIDEST) * unit,
        rounding * unit,
        _WIDEST_ANYWHERE * unit,
        np.broadcast_to(-2 * math.log(scale), len(vectors)),
        on_sphere=True,
    )
    selection.merge_near_copies(space)
    kernel = selection.search([space], _log_uniform).kernel
    bandwidth = kernel.widths[0] * scale * (period / TURN)
    if not adapts:
        return on_sphere(bandwidth, period, rtol)
    recipe = on_sphere(bandwidth, period, rtol, uniform_share=1 / (selection.size + 1))
    return recipe._replace(scales=selection.scales(kernel, space))


def _log_uniform(X: FloatArray, workers: Workers) -> FloatArray:
    return np.full(len(X), -log_sphere_area(3))
