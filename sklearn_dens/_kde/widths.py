"""A width for each row, from the distances to its neighbours."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from .._data.robust import quantiles
from .._data.weights import thin_out
from .._native.grid_plan import GOLDEN_RATIO
from .._native.neighbors import Goal, NeighborIndex, Neighbors
from .._typing import FloatArray, IndexArray
from .leave_one_out import Kernel, LeaveOneOut
from .space import Space

_NEIGHBORS = 8  # where more are wanted, these are found among fewer rows
# Of n rows in d columns, n ** (this / (d + 3)) set a width. Fewer make it noisy in one
# column, and more miss the fine structure of several.
_NEIGHBOR_POWER = 2.75
_MOST_SEARCHED = 4096  # rows, so that the time is linear with any number of columns
_MOST_SCALE = 1e6  # which leaves the sums most of their digits
_SPIKE = 1 / 8  # a point mass's width, over that of the narrowest other kernel
_LADDER_FROM = 4096  # rows; fewer are summed quickly enough without a grid
_RUNGS_PER_OCTAVE = 2  # each costs a grid


class Radii(NamedTuple):
    """Each row's mean distance to its `n_neighbors`: ``exp(log_median + logs)``."""

    logs: FloatArray
    log_median: float
    n_neighbors: float


def find_radii(criterion: LeaveOneOut, kernel: Kernel) -> Radii:
    """Measure distances in the shape of the kernel, and in the units of its widths."""
    space, (_, weights, counts, _) = criterion.space, criterion.observations
    rows = space.unrolled(kernel.along_axes(criterion.rows), kernel.widths)
    workers = criterion.workers
    n = min(counts.sum(), 1e12)
    wanted = n ** (_NEIGHBOR_POWER / (space.n_dimensions + 3))
    size = min(round(n * min(_NEIGHBORS / wanted, 1)), len(rows), _MOST_SEARCHED)
    order = _in_strips(criterion.rows, math.isqrt(size))
    chosen, shares = thin_out(counts[order], size)
    repeats = np.clip(shares * size, 1, _NEIGHBORS + 1).round().astype(np.intp)
    reference = rows[order[chosen].repeat(repeats)]
    count = min(_NEIGHBORS, len(reference) - 1)
    radii = np.empty(len(rows))

    def store(found: Neighbors) -> None:
        firsts = found.starts[:-1]
        firsts = firsts + (found.distances[firsts] == 0)  # the row itself
        nearest = sliding_window_view(found.distances, count)[firsts]
        radii[found.rows] = np.einsum("ij->i", nearest) / count  # quicker than mean

    NeighborIndex(reference, workers).search(rows, Goal(count + 1), store, workers)
    logs = np.log(np.maximum(radii, (kernel.floors / kernel.widths).max()))
    typical, shares = thin_out(weights, _LADDER_FROM)
    median = quantiles(logs[typical, None], shares, [0.5]).item()
    log_unit = np.log(kernel.widths).mean()
    return Radii(logs - median, median + log_unit, count * n / len(reference))


def _in_strips(rows: FloatArray, n_strips: int) -> IndexArray:
    """Order sorted rows by their second column, within strips of the first.

    Rows that are taken evenly from this order show the density with little noise.
    """
    places = np.arange(len(rows))
    if rows.shape[1] == 1:
        return places
    return np.lexsort([rows[:, 1], places * n_strips // len(rows)])


def with_power(
    criterion: LeaveOneOut, kernel: Kernel, radii: Radii, power: float
) -> Kernel:
    """Return the kernel with scales that are this power of the radii."""
    if not power:
        return kernel._replace(power=0.0, scales=None, optimism=None)
    space, deviations = criterion.space, kernel.deviations
    # Half of the room above the rounding goes to the scales, and half to the climb.
    least = math.sqrt(np.clip((space.smooth / deviations).max(), _MOST_SCALE**-2, 1))
    most = np.clip((space.broadest / deviations).min(), 1, _MOST_SCALE)
    octaves = np.clip(power * radii.logs, math.log(least), math.log(most)) / math.log(2)
    own = criterion.held_out
    log_scales = power * radii.logs[own]
    is_free = (math.log(least) < log_scales) & (log_scales < math.log(most))
    optimism = partial(
        _optimism,
        criterion.shares * is_free * (power / radii.n_neighbors),
        radii.log_median + radii.logs[own] - log_scales,
        space.n_dimensions,
    )
    if len(deviations) <= 2 and len(octaves) > _LADDER_FROM:
        octaves = _onto_ladder(octaves * _RUNGS_PER_OCTAVE) / _RUNGS_PER_OCTAVE
    return kernel._replace(power=power, scales=np.exp2(octaves), optimism=optimism)


def _optimism(
    pulls: FloatArray, log_radii: FloatArray, d: int, log_width: float
) -> tuple[float, float]:
    """Return by how much the held-out rows flatter the criterion, and its derivative.

    A row shortens its neighbours' radii, so their kernels stand higher on it than on a
    new row. That gain is as large as the price of noise, and would buy wiggles. This is
    its first-order term where the density is smooth. A row's effect on the radii falls
    off as a cone, which is taken for the Gaussian of the same height and volume.
    """
    log_ball = -math.lgamma(d / 2 + 1) - d / 2 * math.log(2)  # over a Gaussian's volume
    log_reaches = log_radii + math.log(1 + 1 / d) + (log_ball - math.log(d + 1)) / d
    overlaps = expit(2 * (log_width - log_reaches))
    gains = (d + 1) * pulls * overlaps * (1 - overlaps) ** (d / 2)
    return float(gains.sum()), float(np.sum(gains * (2 - (d + 2) * overlaps)))


def point_mass_scale(kernel: Kernel, space: Space) -> float:
    """Return the scale of a row that is a point mass: a spike, if rounding allows."""
    least = 1.0 if kernel.scales is None else float(kernel.scales.min())
    return float(
        np.clip((space.smooth / kernel.deviations).max(), _SPIKE * least, least)
    )


def _onto_ladder(rungs: FloatArray) -> FloatArray:
    """Round to a few values, each of which can be summed on a grid.

    Neighbours go up and down in turn, since a jump in width would leave a ripple.
    """
    lowest = rungs.min()
    return lowest + np.floor(rungs - lowest + np.arange(len(rungs)) * GOLDEN_RATIO % 1)
