"""Draw the contours of a density, with their shading and their labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._typing import FloatArray
from . import _style
from ._axis import Axis, positions_of, values_at
from ._marginal import Marginal
from ._mesh import Mesh
from ._panel import Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.contour import ContourSet

_N_VERTICES = 2000  # draws that start a mesh, so that it finds any 0.3% of the mass
_MESH_NODES = 32  # along each axis, before the mesh adapts
_NEGLIGIBLE = 5e-6  # the mass of a triangle that is left unsplit
_N_PLACES = 400  # that are tried for each label
_LEADER = 22.0  # points from a contour that is too small for its label
_LABEL_SIZE = np.array([2.2, 0.9])  # the width and height of "95%", in font sizes


class Contours(NamedTuple):
    """The artists of one density, and the positions along its lines at each level."""

    lines: ContourSet
    surface: ContourSet
    probabilities: FloatArray
    pieces: list[list[FloatArray]]


def draw_contours(
    ax: Axes, panel: Panel, probabilities: FloatArray, style: dict[str, Any]
) -> list[Contours]:
    """Outline each density's region of each probability, and shade between them."""
    sets, colors = [], _style.colors(len(panel.marginals))
    for marginal, color in zip(panel.marginals, colors, strict=True):
        own = {"linewidths": 1.2, "colors": None if "cmap" in style else [color]}
        sets.append(_draw(ax, panel.axes, marginal, probabilities, own | style))
    return sets


def _draw(
    ax: Axes,
    axes: Sequence[Axis],
    marginal: Marginal,
    probabilities: FloatArray,
    style: dict[str, Any],
) -> Contours:
    log_levels, enclosed = marginal.levels(probabilities)
    mesh = _mesh(axes, marginal, log_levels, enclosed)
    loops = [mesh.loops(level) for level in log_levels]
    pieces = [[piece for loop in each for piece in _lines(*loop)] for each in loops]
    outlines = [[vertices for vertices, _ in each] for each in loops]
    bands = [
        outer + [hole[::-1] for hole in inner]
        for outer, inner in zip(outlines, [*outlines[1:], []], strict=True)
    ]
    levels = np.exp(log_levels)
    lines = _contour_set(ax, axes, levels, pieces, **style)
    lines.set(joinstyle="round", capstyle="round")  # so that the tightest is a dot
    color = np.asarray(lines.get_edgecolor())[-1]
    faces = _style.shades(color, len(levels), marginal.name is not None)
    top = np.append(levels, 2 * np.exp(max(mesh.values.max(), log_levels[-1])))
    surface = _contour_set(ax, axes, top, bands, filled=True, colors=faces, zorder=0.5)
    return Contours(lines, surface, enclosed, pieces)


def _mesh(
    axes: Sequence[Axis], marginal: Marginal, levels: FloatArray, enclosed: FloatArray
) -> Mesh:
    """Return a mesh that holds the contours, beyond the limits too."""
    inside, grid = positions_of(axes, marginal.draws_within(enclosed[0])), []
    for axis, column in zip(axes, inside.T, strict=True):
        column = np.append(column[np.isfinite(column)], axis.limits)
        low, high = column.min(), column.max()
        wider = [1.5 * low - high / 2, low, high, 1.5 * high - low / 2]
        grid.append(np.union1d(axis.nodes(_MESH_NODES), np.clip(wider, *axis.ends)))
    # A triangle is too small to split if it holds a negligible share of the mass
    # outside its contour, or of all the mass even at the density's peak.
    least_areas = _NEGLIGIBLE * np.maximum(
        (1 - enclosed) / np.exp(levels), np.exp(-marginal.logs.max())
    )
    draws = positions_of(axes, marginal.draws[:_N_VERTICES])
    return Mesh(marginal.log_density, grid, draws, levels, least_areas)


def _lines(vertices: FloatArray, on_border: np.ndarray) -> list[FloatArray]:
    """Return the parts of a closed outline that do not merely follow the border."""
    if not on_border.any():
        return [vertices]
    order = np.roll(np.arange(len(vertices) - 1), -on_border.argmax())
    parts = np.split(order, np.flatnonzero(on_border[order]))
    return [vertices[part[1:]] for part in parts if len(part) > 2]


def _contour_set(
    ax: Axes,
    axes: Sequence[Axis],
    levels: FloatArray,
    pieces: list[list[FloatArray]],
    **style: Any,
) -> ContourSet:
    from matplotlib.contour import ContourSet
    from matplotlib.path import Path

    # A lone point draws nothing, and gives a level without any line an extent.
    corner = np.array([[axis.limits[0] for axis in axes]])
    segments = [[values_at(axes, x) for x in each or [corner]] for each in pieces]
    kinds = [
        [
            Path(x, closed=True).codes
            if len(x) > 2 and np.array_equal(x[0], x[-1])
            else None
            for x in each
        ]
        for each in segments
    ]
    return ContourSet(ax, levels, segments, kinds, **style)


def label_contours(ax: Axes, axes: Sequence[Axis], sets: Sequence[Contours]) -> None:
    """Write each level's probability once, where its line has the most room."""
    from matplotlib import rcParams

    low, high = np.array([axis.limits for axis in axes]).T
    frame = np.array(ax.bbox.size) * 72 / ax.figure.dpi  # lengths are in points
    label = rcParams["font.size"] * _LABEL_SIZE
    traces = {
        (k, level): [(piece - low) / (high - low) * frame for piece in pieces]
        for k, contours in enumerate(sets)
        for level, pieces in enumerate(contours.pieces)
    }
    placed = np.empty((0, 2))
    for (k, level), trace in reversed(traces.items()):
        # A label would hide a loop that is no larger than itself.
        large = [x for x in trace if np.hypot(*np.ptp(x, axis=0)) > 1.2 * label[0]]
        places = _places(large, frame)
        fits = len(places) > 0
        places = places if fits else _places(trace, frame)
        if not len(places):
            continue
        lines = [x for key in traces if key != (k, level) for x in traces[key]]
        centres = places if fits else _around(places)
        # The room, in labels, to other lines, to other labels and to the frame.
        room = np.minimum.reduce(
            [
                _distance(centres, np.vstack([placed, *lines]), label) * 2,
                _distance(centres, placed, label) - 1,
                np.min(np.minimum(centres, frame - centres) / label, axis=1) * 2 - 1,
            ]
        )
        best = room.argmax()
        placed = np.vstack([placed, centres[best]])
        at = low + places[[best % len(places)]] / frame * (high - low)
        color = np.asarray(sets[k].lines.get_edgecolor())[-1, :3]
        text = ax.annotate(
            _style.percent(sets[k].probabilities[level]),
            tuple(values_at(axes, at)[0]),
            tuple(centres[best] - places[best % len(places)]),
            textcoords="offset points",
            arrowprops=None if fits else {"arrowstyle": "-", "color": "0.3", "lw": 0.6},
            ha="center",
            va="center",
            fontsize="small",
            color="0.1" if len(sets) == 1 else tuple(0.7 * color),
            **_style.halo(),
        )
        sets[k].lines.labelTexts.append(text)


def _places(pieces: list[FloatArray], frame: FloatArray) -> FloatArray:
    """Return some of the vertices that are within the frame."""
    vertices = np.vstack([np.empty((0, 2)), *pieces])
    vertices = vertices[np.all((vertices >= 0) & (vertices <= frame), axis=1)]
    return vertices[:: 1 + len(vertices) // _N_PLACES]


def _around(places: FloatArray) -> FloatArray:
    """Return the places, moved in each of eight directions."""
    angles = np.arange(8) * np.pi / 4
    steps = _LEADER * np.column_stack([1.3 * np.cos(angles), np.sin(angles)])
    return (steps[:, None] + places).reshape(-1, 2)


def _distance(places: FloatArray, others: FloatArray, unit: FloatArray) -> FloatArray:
    return KDTree(others / unit).query(places / unit)[0]
