"""Contour lines, traced on a mesh of triangles that adapts to the density.

The mesh starts from draws, so it has vertices wherever there is mass, however tight or
thin. Edges near a contour are then halved until the log density is straight on them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import Delaunay

from .._typing import FloatArray, Function, IndexArray

# The bend that an edge may keep, in nats: first to find every outline, and then, while
# vertices last, to smooth it. A normal's contours get a hundred sides or more.
_BENDS = (0.25, 0.004)
_DOUBT = 0.5  # of an edge's bend, by which the values beside it may differ
_DEPTH = 10.0  # nats below the lowest level, which stand for no density
_FAINTEST = -1e100  # so that sums of log densities stay finite
_MAX_ROUNDS = 60  # of halving edges, which finds a speck of 1e-9 of the frame
_MAX_VERTICES = 150_000  # a rough density would go on for ever
_STEEP = 0.05  # nats along an edge, above which no crossing is interpolated
_MAX_BISECTIONS = 12  # which place a jump to 1/4,096 of its edge
_OUTSIDE = -1  # a vertex without density that is joined to the whole border
_KEY = 2**32  # above any vertex's number, so that two make one key


class Mesh:
    """Triangles that cover a grid, and are fine near some levels of a log density.

    The axes of the `grid` and the `levels` increase. For each level, `least_areas` has
    the triangle that is too small to split, as at a jump.
    """

    def __init__(
        self,
        log_density: Function,
        grid: Sequence[FloatArray],
        draws: FloatArray,
        levels: FloatArray,
        least_areas: FloatArray,
    ) -> None:
        self._log_density, self._floor = log_density, levels[0] - _DEPTH
        low, high = np.array([nodes[[0, -1]] for nodes in grid]).T
        within = draws[np.all((low < draws) & (draws < high), axis=1)]
        nodes = np.stack(np.meshgrid(*grid), axis=-1).reshape(-1, 2)
        self.points = np.vstack([nodes, within])
        self.values = self._evaluate(self.points)
        square = (self.points - low) / (high - low)
        triangles = Delaunay(square).simplices.astype(np.intp)
        for allowed in _BENDS:
            triangles = self._refine(triangles, levels, least_areas, allowed)
        self.triangles = _with_outside(triangles)

    def _evaluate(self, points: FloatArray) -> FloatArray:
        if not len(points):
            return np.empty(0)
        logs = self._log_density(points)
        return np.where(logs > _FAINTEST, logs, self._floor)

    def _refine(
        self,
        triangles: IndexArray,
        levels: FloatArray,
        least_areas: FloatArray,
        allowed: float,
    ) -> IndexArray:
        finished, known, known_values = [], np.array([-1]), np.zeros(1)
        for _ in range(_MAX_ROUNDS):
            keys, edges = np.unique(_edge_keys(triangles), return_inverse=True)
            edges, ends = edges.reshape(-1, 3), np.array(np.divmod(keys, _KEY))
            middles = self.points[ends].mean(axis=0)
            places = known.searchsorted(keys).clip(max=len(known) - 1)
            values, is_new = known_values[places], known[places] != keys
            values[is_new] = self._evaluate(middles[is_new])
            known, known_values = keys, values

            low, high, bends = _reach(self.values[ends], values)
            # The lowest level that the density may cross beside each edge, if any.
            first = levels.searchsorted(low)
            crosses = first < levels.searchsorted(high)
            bends = np.where(crosses & (bends > allowed), bends, 0)
            is_open = bends[edges].any(axis=1)
            finished.append(triangles[~is_open])
            triangles, edges = triangles[is_open], edges[is_open]

            # Halving only the worst edge lets triangles stretch along a ridge.
            worst = edges[np.arange(len(edges)), bends[edges].argmax(axis=1)]
            matters = _areas(self.points[triangles]) > least_areas[first[worst]]
            cut = np.unique(worst[matters])
            if not 0 < len(cut) < _MAX_VERTICES - len(self.points):
                break
            added = np.full(len(keys), -1)
            added[cut] = len(self.points) + np.arange(len(cut))
            self.points = np.vstack([self.points, middles[cut]])
            self.values = np.concatenate([self.values, values[cut]])
            triangles = _split(triangles, added[edges], bends[edges])
        return np.vstack([*finished, triangles])

    def loops(self, level: float) -> list[tuple[FloatArray, np.ndarray]]:
        """Return the closed outlines of the density above `level`, with it on the left.

        Each is its vertices, and which of those only follow the border of the mesh.
        """
        above = np.append(self.values > level, False)[self.triangles]
        is_crossed = above.any(axis=1) & ~above.all(axis=1)
        corners, above = self.triangles[is_crossed], above[is_crossed]
        ahead, above_ahead = np.roll(corners, -1, axis=1), np.roll(above, -1, axis=1)
        # The line enters a triangle by its falling edge, and leaves by the rising one.
        falls, rises = above & ~above_ahead, ~above & above_ahead
        inner, outer = corners[falls], ahead[falls]
        entries = {key: i for i, key in enumerate((inner * _KEY + outer).tolist())}
        exits = (ahead[rises] * _KEY + corners[rises]).tolist()
        following = {i: entries[key] for i, key in enumerate(exits)}
        on_border = outer == _OUTSIDE
        crossings = self.points[inner]
        crossings[~on_border] = self._cross(inner[~on_border], outer[~on_border], level)
        loops = []
        while following:
            loop = list(following.popitem())
            while loop[-1] in following:
                loop.append(following.pop(loop[-1]))
            loops.append((crossings[loop], on_border[loop]))
        return loops

    def _cross(self, inner: IndexArray, outer: IndexArray, level: float) -> FloatArray:
        """Return where edges fall through `level`."""
        ends = np.array([inner, outer])
        points, values = self.points[ends], self.values[ends]
        bent = np.arange(len(inner))
        for _ in range(_MAX_BISECTIONS):
            middles = points[:, bent].mean(axis=0)
            found = self._evaluate(middles)
            bends = np.abs(found - values[:, bent].mean(axis=0))
            side = (found <= level).astype(np.intp)
            points[side, bent], values[side, bent] = middles, found
            # An edge can also be straight at its middle only, like an S.
            is_steep = values[0, bent] - values[1, bent] > _STEEP
            bent = bent[is_steep | (bends > _BENDS[-1])]
        shares = (values[0] - level) / (values[0] - values[1])
        return points[0] + shares[:, None] * (points[1] - points[0])


def _edge_keys(triangles: IndexArray) -> IndexArray:
    """Return a key for the edge from each corner to the next, the same both ways."""
    ahead = np.roll(triangles, -1, axis=1)
    return np.minimum(triangles, ahead) * _KEY + np.maximum(triangles, ahead)


def _reach(
    ends: FloatArray, middle: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the least and most that values may be beside edges, and their bends."""
    start, end = ends
    bends = middle - (start + end) / 2
    # The parabola through the three values, for t from -1 to 1, turns here.
    slopes = (end - start) / 2
    t = np.clip(slopes / np.where(bends == 0, 1, 2 * bends), -1, 1)
    along = np.array([start, end, middle + slopes * t - bends * t**2])
    doubt = _DOUBT * np.abs(bends)
    return along.min(axis=0) - doubt, along.max(axis=0) + doubt, np.abs(bends)


def _areas(corners: FloatArray) -> FloatArray:
    return np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / 2


def _split(triangles: IndexArray, added: IndexArray, bends: FloatArray) -> IndexArray:
    """Cut triangles at the vertex `added` to each edge (or -1), the worst first."""
    is_whole = np.all(added < 0, axis=1)
    if is_whole.all():
        return triangles
    rows = np.flatnonzero(~is_whole)[:, None]
    first = np.where(added < 0, -1, bends)[~is_whole].argmax(axis=1)
    turned = rows, (first[:, None] + np.arange(3)) % 3
    (a, b, c), (middle, on_bc, on_ca) = triangles[turned].T, added[turned].T
    none = np.full(len(a), -1)
    halves = _split(
        np.hstack([[a, middle, c], [middle, b, c]]).T,
        np.hstack([[none, none, on_ca], [none, on_bc, none]]).T,
        np.vstack([bends[turned]] * 2),
    )
    return np.vstack([triangles[is_whole], halves])


def _with_outside(triangles: IndexArray) -> IndexArray:
    """Add a triangle beyond each edge of the border, so that every line closes."""
    _, first, counts = np.unique(
        _edge_keys(triangles), return_index=True, return_counts=True
    )
    border = first[counts == 1]
    start, end = triangles.flat[border], np.roll(triangles, -1, axis=1).flat[border]
    outside = np.column_stack([end, start, np.full(len(border), _OUTSIDE)])
    return np.vstack([triangles, outside])
