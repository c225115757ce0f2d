"""A width for each row, from the distances to its neighbours."""

from __future__ import annotations

import math

import numpy as np

from .._data.robust import quantiles
from .._data.weights import thin_out
from .._native.neighbors import Goal, NeighborIndex, Neighbors
from .._typing import FloatArray, IndexArray
from .leave_one_out import Kernel, LeaveOneOut
from .space import Space

_NEIGHBORS = 8  # where more are wanted, these are found among fewer rows
# Of n rows in d columns, n ** (this / (d + 3)) set a width. Fewer make it noisy in one
# column, and more miss the fine structure of several.
_NEIGHBOR_POWER = 2.75
_MOST_SCALE = 1e6
_MOST_FOLDED = 3  # times the typical row's limit; a wider kernel only has more images
_SPIKE = 1 / 8  # of the narrowest other kernel
_LADDER_FROM = 4096  # rows
_RUNGS_PER_OCTAVE = 2
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def log_radii(criterion: LeaveOneOut, kernel: Kernel) -> FloatArray:
    """Return the log of each row's mean distance to its neighbours, less the median."""
    space, (_, weights, counts, _) = criterion.space, criterion.observations
    rows = space.unrolled(kernel.along_axes(criterion.rows), kernel.widths)
    workers = criterion.workers
    n = min(counts.sum(), 1e12)
    wanted = n ** (_NEIGHBOR_POWER / (space.n_dimensions + 3))
    size = min(round(n * min(_NEIGHBORS / wanted, 1)), len(rows))
    order = _in_strips(criterion.rows, math.isqrt(size))
    if len(rows) >= 3 * len(criterion.held_out):  # else they flatter their own scores
        is_spare = np.ones(len(rows), dtype=bool)
        is_spare[criterion.held_out] = counts[criterion.held_out] > 1
        order = order[is_spare[order]]
    chosen, shares = thin_out(counts[order], size)
    repeats = np.clip(shares * size, 1, _NEIGHBORS + 1).round().astype(np.intp)
    reference = rows[order[chosen].repeat(repeats)]
    count = min(_NEIGHBORS, len(reference) - 1)
    radii = np.empty(len(rows))

    def store(found: Neighbors) -> None:
        firsts = found.starts[:-1]
        firsts = firsts + (found.distances[firsts] == 0)  # the row itself
        radii[found.rows] = found.distances[firsts[:, None] + np.arange(count)].mean(1)

    NeighborIndex(reference, workers).search(rows, Goal(count + 1), store, workers)
    logs = np.log(np.maximum(radii, (kernel.floors / kernel.widths).max()))
    typical, shares = thin_out(weights, _LADDER_FROM)
    return logs - quantiles(logs[typical, None], shares, [0.5]).item()


def _in_strips(rows: FloatArray, n_strips: int) -> IndexArray:
    """Order sorted rows by their second column, within strips of the first.

    Rows that are taken evenly from this order show the density with little noise.
    """
    places = np.arange(len(rows))
    if rows.shape[1] == 1:
        return places
    return np.lexsort([rows[:, 1], places * n_strips // len(rows)])


def with_power(
    criterion: LeaveOneOut, kernel: Kernel, radii: FloatArray, power: float
) -> Kernel:
    """Return the kernel with scales that are this power of the `log_radii`."""
    if not power:
        return kernel._replace(power=0.0, scales=None)
    space, deviations = criterion.space, kernel.deviations
    # Half of the room above the rounding goes to the scales, and half to the climb.
    least = math.sqrt(np.clip((space.smooth / deviations).max(), _MOST_SCALE**-2, 1))
    spans = (
        space.widest if space.on_sphere else (space.domain.high - space.domain.low) / 2
    )
    most = np.clip(_MOST_FOLDED * (spans / deviations).min(), 1, _MOST_SCALE)
    octaves = np.clip(power * radii, math.log(least), math.log(most)) / math.log(2)
    if len(deviations) <= 2 and len(radii) > _LADDER_FROM:
        octaves = _onto_ladder(octaves * _RUNGS_PER_OCTAVE) / _RUNGS_PER_OCTAVE
    return kernel._replace(power=power, scales=np.exp2(octaves))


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
    return lowest + np.floor(rungs - lowest + np.arange(len(rungs)) * _GOLDEN_RATIO % 1)
