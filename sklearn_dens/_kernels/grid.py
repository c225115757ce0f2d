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
from typing import Any, NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .threads import Workers

MIN_RTOL = 1e-12  # below this, the rounding of long sums would show
MAX_NODES = 2**22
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
    n_points: int, n_features: int, rtol: float, with_spreads: bool
) -> Iterator[Recipe]:
    """Yield the ways to meet `rtol`: a wider window allows a coarser grid."""
    # Accept queries this many bandwidths from a lone point; it is cheap in 1-D.
    margin = 10 if n_features == 1 else 4
    reach = math.sqrt(2 * math.log(n_points) + margin**2)
    z = math.sqrt(2 * math.log(24 * n_features / rtol))  # rtol / 2 is for rounding
    step = max(4, compiled("grid").N_LANES)
    for window in range(step, _MAX_WINDOW + 1, step):
        # Solve the window's half-width for rho; the spacing may be rounded by 1%.
        root_odds = max(0, 0.99 * math.pi * window / z - z) / reach
        rho = min(root_odds**2 / (1 + root_odds**2), 1 / 3)
        # The spreads are second derivatives, whose error grows as 1 / rho.
        if rho > (0.05 if with_spreads else 1e-3):
            spacing = 2 * math.pi * math.sqrt(rho * (1 - rho)) / z
            yield Recipe(
                window, rho, spacing, reach, math.hypot(reach, z), rtol > 4e-11
            )


def has_exact_nodes(recipe: Recipe, bandwidth: FloatArray, box: FloatArray) -> bool:
    """Return whether float64 can hold the position of every node in the box."""
    spacing = recipe.spacing * bandwidth
    in_range = (spacing > 1e-290) & (spacing < 1e290)
    return bool(np.all(in_range & (np.abs(box) / _MAX_NODE_NUMBER < spacing)))


class Grid:
    """The smoothed points in a box, ready to answer the queries in a part of it.

    Parameters
    ----------
    recipe : Recipe
    bandwidth : ndarray of shape (n_features,)
    box : ndarray of shape (2, n_features)
        Low and high corners. It must hold the queries, and every point within
        `recipe.cutoff` bandwidths of them.
    workers : Workers
    """

    def __init__(
        self, recipe: Recipe, bandwidth: FloatArray, box: FloatArray, workers: Workers
    ) -> None:
        self.recipe, self.workers = recipe, workers
        # With a spacing of 8 bits, nodes are exact, and so are offsets from them.
        fraction, exponent = np.frexp(recipe.spacing * bandwidth)
        spacing = np.ldexp(np.floor(fraction * 256) / 256, exponent)
        self.steps = spacing / bandwidth
        first, last = np.floor(box / spacing)
        margin = recipe.window // 2 + 1
        self.layout = Layout(
            recipe.window,
            recipe.coarse,
            self.steps**2 / recipe.rho,
            spacing,
            first - margin,
            (last - first + 2 * margin + 1).astype(np.intp),
            *box,
        )

    def smooth(self, points: FloatArray, weights: FloatArray | None) -> None:
        """Spread the points and convolve."""
        taps = [self._taps(step) for step in self.steps]
        n_rows, n_columns = [1, *self.layout.shape][-2:]
        # A gap after each row lets the rows be convolved as one long line.
        gap = len(taps[-1]) // 2
        stride = n_columns + gap
        size = n_rows * stride
        line = np.zeros(size + 2 * gap)
        self.values = line[gap : gap + size].reshape(n_rows, stride)
        self._spread(points, weights)
        if len(taps) == 1:
            self.values = np.empty((1, stride))
            self._convolve(line, taps[0], 1, self.values[0])
            return
        above = len(taps[0]) // 2 * stride
        padded = np.zeros(size + 2 * above)
        self._convolve(line, taps[1], 1, padded[above : above + size])
        self._convolve(padded, taps[0], stride, self.values.reshape(-1))

    def gather(
        self, queries: FloatArray, core: FloatArray, with_spreads: bool
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return each query's sum, or NaN if it is outside the box `core`.

        With spreads, also sum the terms times each axis' squared distance. By the
        heat equation that is the sum plus its second derivative along the axis.
        """
        lattice = self._lattice(self.layout._replace(low=core[0], high=core[1]))
        order = lattice.order(queries)
        sums = np.full(len(queries), np.nan)
        moments = np.zeros(queries.shape) if with_spreads else None
        self.workers.map(
            lambda rows: lattice.gather(
                self.values, queries, order[rows], sums, moments
            ),
            len(order),
            self.recipe.point_cost(len(self.steps)),
            label="Gathering",
        )
        if moments is None:
            return sums, None
        rho = self.recipe.rho
        return sums, moments * (self.steps / rho) ** 2 + sums[:, None] * (1 - 1 / rho)

    @staticmethod
    def _lattice(layout: Layout) -> Any:
        return compiled("grid").Lattice(layout)

    def _taps(self, step: float) -> FloatArray:
        rho = self.recipe.rho
        deviation = math.sqrt(1 - 2 * rho)
        half = math.ceil(self.recipe.cutoff * deviation / step)
        offsets = np.arange(-half, half + 1) * (step / deviation)
        return np.exp(-(offsets**2) / 2) * (step**2 / (2 * math.pi * rho * deviation))

    def _spread(self, points: FloatArray, weights: FloatArray | None) -> None:
        lattice = self._lattice(self.layout)
        order = lattice.order(points)
        if not len(order):
            return
        stride = self.values.shape[1]

        def spread_on_own_strip(rows: slice) -> tuple[int, FloatArray]:
            top, stop = lattice.rows_touched(points, order[rows])
            strip = np.zeros((stop - top, stride))
            lattice.spread(points, weights, order[rows], strip, top)
            return top, strip

        # Chunks are long enough that their strips cost little time and memory.
        strips = self.workers.map(
            spread_on_own_strip,
            len(order),
            self.recipe.point_cost(len(self.steps)),
            multiple=4 * stride,
            label="Spreading",
        )
        for top, strip in strips:
            self.values[top : top + len(strip)] += strip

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
