"""Draw the curve of a density of one column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.integrate import trapezoid
from scipy.ndimage import median_filter

from .._typing import FloatArray
from . import _style
from ._axis import Axis
from ._marginal import Marginal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEGLIGIBLE = 5e-6  # the mass between a step of the curve and the density
_MAX_ROUNDS = 40  # of halving steps, which finds a peak of 1e-15 of the frame
_N_STEPS = 500  # across the frame
_WINDOW = 9  # steps; a peak that is under half as wide looks like a line
_TOWERING = 10.0  # times the rest of the curve
_HEADROOM = 1.4  # times the rest of the curve: the top of the frame
_LEAST_BENEATH = 0.1  # of the mass; a curve with less has nothing but spikes to show
_LEAST_LABELLED = 0.01  # of the mass
_LABEL_WIDTH = 0.12  # of the frame


def curve_nodes(marginal: Marginal, axis: Axis, n_nodes: int) -> FloatArray:
    """Return positions between which the density is straight."""
    draws = axis.positions(marginal.draws[: n_nodes // 2, 0])
    x = np.union1d(axis.nodes(n_nodes), draws.clip(*axis.limits))
    y = np.exp(marginal.log_density(x[:, None]))
    steps = np.arange(len(x) - 1)
    for _ in range(_MAX_ROUNDS):
        middles = (x[steps] + x[steps + 1]) / 2
        found = np.exp(marginal.log_density(middles[:, None]))
        errors = abs(found - (y[steps] + y[steps + 1]) / 2) * np.diff(x)[steps]
        cut = errors > _NEGLIGIBLE
        if not cut.any():
            break
        after = steps[cut] + 1
        x, y = np.insert(x, after, middles[cut]), np.insert(y, after, found[cut])
        added = after + np.arange(len(after))
        steps = np.union1d(added - 1, added)
    return x


def draw_curves(
    ax: Axes, axis: Axis, x: FloatArray, densities: FloatArray, styles: list[Any]
) -> list[Any]:
    """Draw densities at the values `x`, over a floor at 0, and return the lines."""
    lines = [
        ax.plot(x, y, **style)[0] for y, style in zip(densities, styles, strict=True)
    ]
    lines[0].sticky_edges.y.append(0)
    ax.update_datalim([(x[0], 0)])
    _cut_spikes(ax, axis, np.log10(x) if axis.is_log else x, densities)
    return lines


def shade_regions(
    ax: Axes, line: Any, marginal: Marginal, probabilities: FloatArray
) -> None:
    """Shade the region of each probability, under a density's line."""
    x, y = line.get_data()
    levels = marginal.share * np.exp(marginal.levels(probabilities)[0])
    bands = levels.searchsorted(np.minimum(y[1:], y[:-1]))
    faces = _style.shades(line.get_color(), len(levels), marginal.name is not None)
    for band, face in enumerate(faces, start=1):
        steps = bands == band
        where = np.append(steps, False) | np.append(False, steps)
        ax.fill_between(x, y, where=where, color=face, linewidth=0)


def _cut_spikes(ax: Axes, axis: Axis, x: FloatArray, densities: FloatArray) -> None:
    """Let thin, towering peaks of curves at positions `x` leave the picture.

    Their height says little, so the heaviest are labelled with their mass.
    """
    highest = densities.max(axis=0)
    even = np.interp(axis.nodes(_N_STEPS), x, highest)
    rest = median_filter(even, _WINDOW, mode="constant").max()
    is_spike = highest > _HEADROOM * rest
    total = densities.sum(axis=0)
    beneath = trapezoid(np.where(is_spike, 0, total), x)
    if highest.max() < _TOWERING * rest or beneath < _LEAST_BENEATH:
        return
    ax.set_ylim(0, _HEADROOM * rest)
    ends = np.flatnonzero(np.diff(is_spike, prepend=False, append=False))
    peaks = [slice(max(start - 1, 0), stop + 1) for start, stop in ends.reshape(-1, 2)]
    spikes = [(trapezoid(total[each], x[each]), x[each].mean()) for each in peaks]
    labelled: list[float] = []
    for mass, position in sorted(spikes, reverse=True):
        room = _LABEL_WIDTH * np.ptp(axis.limits)
        if mass < _LEAST_LABELLED or any(abs(position - at) < room for at in labelled):
            continue
        labelled.append(position)
        side = 1 if position < axis.limits[1] - room else -1
        ax.annotate(
            f"{mass:.0%}",
            (axis.values(position), 1),
            (4 * side, -2),
            ("data", "axes fraction"),
            "offset points",
            ha="left" if side > 0 else "right",
            va="top",
            fontsize="small",
            **_style.halo(),
        )
