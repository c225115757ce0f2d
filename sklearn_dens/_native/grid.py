"""Gaussian sums by positive gridding, in time linear in points plus queries.

In units of the bandwidth, a Gaussian of variance 1 is the convolution of three,
with variances rho, 1 - 2 rho and rho. So each point is *spread* onto a grid with
the first, the grid is *convolved* with the second, and each query *gathers* with
the third. The convolution is direct, as the noise of an FFT is absolute. No term
is negative, so errors that are relative pair by pair are relative in the sum.

For one pair at distance r along an axis, the double integral that the grid
replaces has a Gaussian integrand: a Brownian bridge from point to query, whose
ends at the grid have deviation s = sqrt(rho (1 - rho)) and lie rho r from the
point and the query. With e = exp(-z^2 / 2):

* By Poisson summation, a spacing of 2 pi s / z aliases 6 e of it, for rho <= 1/3.
* Windows of half-width rho reach + z s lose under 2 e of it while r <= reach, and
  beyond that under 2 e exp(-reach^2 / 2) of the point's weight.
* Taps, and points outside the grid, are cut at sqrt(reach^2 + z^2) deviations,
  which each lose under e exp(-reach^2 / 2) of the point's weight.

So a sum of at least exp(-reach^2 / 2) of the total weight is right to 12 e an
axis. Smaller sums, which are those of the tails, are left to the tree.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .threads import Workers

MIN_RTOL = 1e-12  # below this, the rounding of long sums would show
MAX_NODES = 2**22
# By the number of columns: a grid answers this many bandwidths from a lone point.
MARGINS = {1: 10, 2: 4}
_MAX_WINDOW = 32
_MAX_NODE_NUMBER = 2.0**44  # times a spacing of 8 bits is still exact


class Recipe(NamedTuple):
    """The lengths that meet a tolerance, in bandwidths."""

    window: int
    rho: float
    spacing: float
    reach: float
    cutoff: float
    coarse: bool

    def point_cost(self, n_features: int) -> float:
        """Return the nanoseconds to spread or gather one point."""
        return 2 + 0.2 * self.window if n_features == 1 else 25 + 0.11 * self.window**2

    def node_cost(self, n_features: int) -> float:
        """Return the nanoseconds to allocate and convolve one node."""
        return n_features * (4 + 0.2 * self.cutoff / self.spacing)


class Layout(NamedTuple):
    """A grid in data units, as the compiled lattice reads it."""

    window: int
    coarse: bool
    window_precision: FloatArray
    spacing: FloatArray
    origin: FloatArray
    shape: IndexArray
    low: FloatArray
    high: FloatArray


def recipes(
    n_points: int, n_features: int, rtol: float, with_gradient: bool
) -> Iterator[Recipe]:
    """Yield the ways to meet `rtol`: a wider window allows a coarser grid."""
    reach = math.sqrt(2 * math.log(n_points) + MARGINS[n_features] ** 2)
    rtol = min(rtol, 0.01)  # steeper windows would leave float64's range
    z = math.sqrt(2 * math.log(24 * n_features / rtol))  # rtol / 2 is for rounding
    step = max(4, compiled("grid").N_LANES)
    for window in range(step, _MAX_WINDOW + 1, step):
        # Solve the window's half-width for rho; the spacing may be rounded by 1%.
        root_odds = max(0, 0.99 * math.pi * window / z - z) / reach
        rho = min(root_odds**2 / (1 + root_odds**2), 1 / 3)
        # The gradients are second derivatives, whose error grows as 1 / rho.
        if rho > (0.05 if with_gradient else 1e-3):
            spacing = 2 * math.pi * math.sqrt(rho * (1 - rho)) / z
            yield Recipe(
                window, rho, spacing, reach, math.hypot(reach, z), rtol > 4e-11
            )

        if rho == 1 / 3:
            return


def has_exact_nodes(recipe: Recipe, bandwidth: FloatArray, box: FloatArray) -> bool:
    """Return whether float64 can hold the position of every node in the box."""
    spacing = recipe.spacing * bandwidth
    in_range = (spacing > 1e-290) & (spacing < 1e290)
    return bool(np.all(in_range & (np.abs(box) / _MAX_NODE_NUMBER < spacing)))


class Grid:
    """Points spread over a box, which serve their bandwidth and any wider one.

    A wider kernel only has a smaller rho, for which the bounds are stronger.

    The `box` is a low and a high corner. It must hold the queries, and every point
    within ``recipe.cutoff`` bandwidths of them.
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray | None,
        recipe: Recipe,
        bandwidth: FloatArray,
        box: FloatArray,
        workers: Workers,
    ) -> None:
        self.recipe, self.bandwidth, self.workers = recipe, bandwidth, workers
        # With a spacing of 8 bits, nodes are exact, and so are offsets from them.
        fraction, exponent = np.frexp(recipe.spacing * bandwidth)
        spacing = np.ldexp(np.floor(fraction * 256) / 256, exponent)
        first, last = np.floor(box / spacing)
        margin = recipe.window // 2 + 9  # spreading widens a window by up to 8
        self.layout = Layout(
            recipe.window,
            recipe.coarse,
            (spacing / bandwidth) ** 2 / recipe.rho,
            spacing,
            first - margin,
            (last - first + 2 * margin + 1).astype(np.intp),
            *box,
        )
        self._strips = self._spread(points, weights)

    def sums(
        self,
        queries: FloatArray,
        bandwidth: FloatArray,
        core: FloatArray,
        with_gradient: bool,
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return each query's sum, or NaN if it is outside the box `core`.

        With gradients, also sum the terms times each axis' squared distance. By the
        heat equation that is the sum plus its second derivative along the axis.
        """
        steps = self.layout.spacing / bandwidth
        rho = self.recipe.rho * (self.bandwidth / bandwidth) ** 2
        values = self._smooth(list(map(self._taps, steps, rho)))
        layout = self.layout._replace(low=core[0], high=core[1])
        lattice = compiled("grid").Lattice(layout)
        order = lattice.order(queries)
        sums = np.full(len(queries), np.nan)
        moments = np.zeros(queries.shape) if with_gradient else None
        self.workers.map(
            lambda rows: lattice.gather(values, queries, order[rows], sums, moments),
            len(order),
            self.recipe.point_cost(len(steps)),
            label="Gathering",
        )
        if moments is None:
            return sums, None
        return sums, moments * (steps / rho) ** 2 + sums[:, None] * (1 - 1 / rho)

    def _taps(self, step: float, rho: float) -> FloatArray:
        deviation = math.sqrt(1 - 2 * rho)
        half = math.ceil(self.recipe.cutoff * deviation / step)
        offsets = np.arange(-half, half + 1) * (step / deviation)
        return np.exp(-(offsets**2) / 2) * (step**2 / (2 * math.pi * rho * deviation))

    def _spread(
        self, points: FloatArray, weights: FloatArray | None
    ) -> list[tuple[int, FloatArray]]:
        """Return strips of rows, which overlap, each with the number of its first."""
        lattice = compiled("grid").Lattice(self.layout, shared=True)
        n_features, n_columns = points.shape[1], self.layout.shape[-1]
        # A line is short enough for the cache, so its points need no common order.
        order = lattice.order(points) if n_features == 2 else None

        def spread_on_own_strip(rows: slice) -> tuple[int, FloatArray]:
            if order is None:
                chosen = lattice.order(points[rows])
                chosen += rows.start
            else:
                chosen = order[rows]
            top, stop = lattice.rows_touched(points, chosen)
            strip = np.zeros((stop - top, n_columns))
            lattice.spread(points, weights, chosen, strip, top)
            return top, strip

        # Chunks are long enough that their strips cost little time and memory.
        return self.workers.map(
            spread_on_own_strip,
            len(points if order is None else order),
            self.recipe.point_cost(n_features),
            multiple=4 * n_columns,
            label="Spreading",
        )

    def _smooth(self, taps: list[FloatArray]) -> FloatArray:
        """Return the sum of the strips, convolved along each axis."""
        n_rows, n_columns = [1, *self.layout.shape][-2:]
        # A gap after each row lets the rows be convolved as one long line.
        gap = len(taps[-1]) // 2
        stride = n_columns + gap
        size = n_rows * stride
        line = np.zeros(size + 2 * gap)
        values = line[gap : gap + size].reshape(n_rows, stride)
        for top, strip in self._strips:
            values[top : top + len(strip), :n_columns] += strip
        above = len(taps[0]) // 2 * stride if len(taps) == 2 else 0
        padded = np.zeros(size + 2 * above)
        self._convolve(line, taps[-1], 1, padded[above : above + size])
        if len(taps) == 1:
            return padded[None]
        self._convolve(padded, taps[0], stride, values.reshape(-1))
        return values

    def _convolve(
        self, source: FloatArray, taps: FloatArray, stride: int, result: FloatArray
    ) -> None:
        convolve = compiled("grid").convolve
        self.workers.map(
            lambda rows: convolve(source[rows.start :], taps, stride, result[rows]),
            len(result),
            0.1 * len(taps),
            multiple=64,
        )
