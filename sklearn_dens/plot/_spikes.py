"""Keep a point mass from flattening the rest of a curve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.integrate import trapezoid
from scipy.ndimage import median_filter

from .._typing import FloatArray
from . import _style
from ._axis import Axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_N_STEPS = 500  # across the frame
_WINDOW = 9  # steps; a peak that is under half as wide looks like a line
_TOWERING = 10.0  # times the rest of the curve
_HEADROOM = 1.4
_LEAST_BENEATH = 0.1  # of the mass; a curve with less has nothing but spikes to show
_LEAST_LABELLED = 0.01
_LABEL_WIDTH = 0.12  # of the frame


def cut_spikes(ax: Axes, axis: Axis, x: FloatArray, densities: FloatArray) -> None:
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
