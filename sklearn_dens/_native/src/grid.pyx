"""The loops of positive gridding: spread, convolve, gather. `grid.py` has the proof.

A grid has rows and columns; in one dimension it has a single row. The last
feature runs along the rows, and is the one that the lanes cover.
"""

cimport cython
from libc.math cimport M_LN2, exp2, floor

from simd cimport (
    LANES, lane_indices, lane_sum, load, prefetch, splat, store, vec, vexp2_each
)

import numpy as np

N_LANES = LANES


cdef enum:
    MAX_VECTORS = 48 // LANES  # in a window
    BATCH = 16  # points whose windows are made together, to overlap their latencies
    BATCH_VECTORS = BATCH // LANES
    GROUP = 4  # of those, the ones whose exponentials are taken together
    CELL_SHIFT = 2  # in 2-D, points are ordered by cells of 4 by 4 nodes
    CELL = 4
    UNROLL = 8


cdef struct Axis:
    double spacing
    double inverse
    double origin  # the number of the first node; node i lies at (origin + i) spacing
    double low
    double high
    Py_ssize_t size


cdef struct Batch:
    # Index 0 is down the rows, and 1 is across the columns.
    double x[2][BATCH]
    Py_ssize_t first[2][BATCH]
    vec windows[2][BATCH * MAX_VECTORS]


cdef inline double* down(Batch* batch, Py_ssize_t p) noexcept nogil:
    return <double*>&batch.windows[0][p * MAX_VECTORS]


cdef inline bint share_window(Batch* batch, Py_ssize_t p, Py_ssize_t q) noexcept nogil:
    if batch.first[1][p] != batch.first[1][q]:
        return False
    return batch.first[0][p] == batch.first[0][q]


cdef inline void clear(Batch* batch) noexcept nogil:
    """Give every point the single row that a one-dimensional grid has."""
    cdef Py_ssize_t p
    for p in range(BATCH):
        batch.first[0][p] = 0
        down(batch, p)[0] = 1


cdef inline void add_to_line(
    Batch* batch, Py_ssize_t count, Py_ssize_t n_vectors, double* line
) noexcept nogil:
    cdef Py_ssize_t p, v
    cdef double* nodes
    for v in range(n_vectors):
        for p in range(count):
            nodes = line + batch.first[1][p] + v * LANES
            store(nodes, load(nodes) + batch.windows[1][p * MAX_VECTORS + v])


@cython.final
cdef class Lattice:
    """The nodes of a grid, and the Gaussian windows that tie points to them."""

    cdef Axis axes[2]
    cdef double decay[2]  # a window is 2^(-decay t^2), t in nodes
    cdef double shapes[2][MAX_VECTORS * LANES]
    cdef Py_ssize_t n_features, width, height, lead, snap
    cdef bint coarse

    def __init__(self, layout, bint shared=False):
        """If `shared`, the points of a cell share one window, widened to suit all."""
        cdef Py_ssize_t j, node, lane
        self.n_features = len(layout.spacing)
        self.width, self.coarse = layout.window, layout.coarse
        self.lead, self.snap = self.width // 2 - 1, -1
        if shared and self.n_features == 2:
            self.width, self.snap = self.width + max(CELL, LANES), -CELL
        self.height = self.width if self.n_features == 2 else 1
        for j in range(self.n_features):
            self.axes[j] = Axis(
                layout.spacing[j], 1 / layout.spacing[j], layout.origin[j],
                layout.low[j], layout.high[j], layout.shape[j],
            )
            self.decay[j] = layout.window_precision[j] / (2 * M_LN2)
            for node in range(self.width):
                lane = node % LANES
                self.shapes[j][node] = exp2(self.decay[j] * (lane * lane - node * node))

    cdef inline bint covers(self, const double* point) noexcept nogil:
        cdef Py_ssize_t j
        cdef bint inside = True
        for j in range(self.n_features):
            inside &= (self.axes[j].low <= point[j]) & (point[j] <= self.axes[j].high)
        return inside

    cdef inline Py_ssize_t first_node(self, Py_ssize_t j, double x) noexcept nogil:
        """Return where the window starts: far enough before x, maybe on a cell."""
        cdef double below = floor(x * self.axes[j].inverse) - self.axes[j].origin
        return (<Py_ssize_t>below - self.lead) & self.snap

    cdef inline double offset(
        self, Py_ssize_t j, double x, Py_ssize_t node
    ) noexcept nogil:
        """Return (node - x) in spacings. The node's position is exact."""
        cdef Axis* axis = &self.axes[j]
        return ((axis.origin + node) * axis.spacing - x) * axis.inverse

    cdef inline void make_windows(
        self, Py_ssize_t j, const double* x, Py_ssize_t* first, vec* windows
    ) noexcept nogil:
        """Fill the windows of a batch.

        With t = offset + lane and s = v LANES, (t + s)^2 splits into t^2, which needs
        an exponential; 2 offset s, a power of one ratio; and a fixed shape.
        """
        cdef Py_ssize_t p, v, k, group, n_vectors = self.width // LANES
        cdef double decay = self.decay[j]
        cdef double offsets[BATCH]
        cdef vec ratios[BATCH_VECTORS]
        cdef vec starts[GROUP]
        cdef vec t, shape
        for p in range(BATCH):
            first[p] = self.first_node(j, x[p])
            offsets[p] = self.offset(j, x[p], first[p])
        for v in range(BATCH_VECTORS):
            ratios[v] = -2 * LANES * decay * load(&offsets[v * LANES])
        vexp2_each(ratios, BATCH_VECTORS, False)
        for group in range(BATCH // GROUP):
            p = group * GROUP
            for k in range(GROUP):
                t = offsets[p + k] + lane_indices()
                starts[k] = -decay * t * t
            if self.coarse:
                vexp2_each(starts, GROUP, True)
            else:
                vexp2_each(starts, GROUP, False)
            for v in range(n_vectors):
                shape = load(&self.shapes[j][v * LANES])
                for k in range(GROUP):
                    windows[(p + k) * MAX_VECTORS + v] = starts[k] * shape
                    starts[k] *= (<double*>ratios)[p + k]

    cdef inline Py_ssize_t load_batch(
        self,
        const double[:, ::1] points,
        const Py_ssize_t[::1] chosen,
        Py_ssize_t start,
        Batch* batch,
    ) noexcept nogil:
        """Make the windows of the next points, and return how many there are."""
        cdef Py_ssize_t p, j, count = min(<Py_ssize_t>BATCH, chosen.shape[0] - start)
        cdef Py_ssize_t side
        if self.n_features == 2:  # they are out of their order in memory
            for p in range(start + BATCH, min(start + 2 * BATCH, chosen.shape[0])):
                prefetch(&points[chosen[p], 0])
        for j in range(self.n_features):
            side = j + 2 - self.n_features
            for p in range(BATCH):
                batch.x[side][p] = points[chosen[start + min(p, count - 1)], j]
            self.make_windows(j, batch.x[side], batch.first[side], batch.windows[side])
        return count

    def order(self, const double[:, ::1] points):
        """Return the indices of the covered points; in 2-D, cell by cell."""
        cdef Py_ssize_t i, cell, n = points.shape[0], n_covered = 0, across, n_cells
        result = np.empty(n, dtype=np.intp)
        cdef Py_ssize_t[::1] order = result
        if self.n_features == 1:
            with nogil:
                for i in range(n):
                    order[n_covered] = i
                    n_covered += self.covers(&points[i, 0])
            return result[:n_covered]

        across = (self.axes[1].size >> CELL_SHIFT) + 1
        n_cells = ((self.axes[0].size >> CELL_SHIFT) + 1) * across
        cdef int[::1] cells = np.empty(n, dtype=np.intc)
        cdef Py_ssize_t[::1] starts = np.zeros(n_cells + 2, dtype=np.intp)
        with nogil:
            for i in range(n):
                cell = n_cells  # those outside go last
                if self.covers(&points[i, 0]):
                    cell = (self.first_node(0, points[i, 0]) >> CELL_SHIFT) * across
                    cell += self.first_node(1, points[i, 1]) >> CELL_SHIFT
                cells[i] = <int>cell
                starts[cell + 1] += 1
            for cell in range(n_cells):
                starts[cell + 1] += starts[cell]
            n_covered = starts[n_cells]
            for i in range(n):
                order[starts[cells[i]]] = i
                starts[cells[i]] += 1
        return result[:n_covered]

    def rows_touched(self, const double[:, ::1] points, const Py_ssize_t[::1] chosen):
        """Return the range of grid rows that some points, in `order`, spread onto."""
        if self.n_features == 1 or not chosen.shape[0]:
            return 0, 1
        top = self.first_node(0, points[chosen[0], 0]) >> CELL_SHIFT
        last = chosen[chosen.shape[0] - 1]
        bottom = self.first_node(0, points[last, 0]) >> CELL_SHIFT
        stop = ((bottom + 1) << CELL_SHIFT) + self.height
        return top << CELL_SHIFT, min(stop, self.axes[0].size)

    def spread(
        self,
        const double[:, ::1] points,
        const double[::1] weights,
        const Py_ssize_t[::1] chosen,
        double[:, ::1] strip,
        Py_ssize_t top,
    ):
        """Add the chosen points' windows to a strip, which starts at row `top`."""
        cdef Batch batch
        cdef Py_ssize_t start = 0, count, p, v, run, n_vectors = self.width // LANES
        cdef double* corner
        cdef double weight
        with nogil:
            clear(&batch)
            while start < chosen.shape[0]:
                count = self.load_batch(points, chosen, start, &batch)
                if weights is not None:
                    for p in range(count):
                        weight = weights[chosen[start + p]]
                        for v in range(n_vectors):
                            batch.windows[1][p * MAX_VECTORS + v] *= weight
                if self.height == 1:
                    add_to_line(&batch, count, n_vectors, &strip[0, 0])
                else:
                    run = 0
                    for p in range(count):
                        if p + 1 == count or not share_window(&batch, p, p + 1):
                            corner = &strip[batch.first[0][p] - top, batch.first[1][p]]
                            self.add_run(&batch, run, p + 1, corner, strip.shape[1])
                            run = p + 1
                start += count

    cdef inline void add_run(
        self, Batch* batch, Py_ssize_t first, Py_ssize_t stop, double* corner,
        Py_ssize_t stride,
    ) noexcept nogil:
        """Add the points that share a window, as one small matrix product."""
        cdef Py_ssize_t band, i, p, v, n_vectors = self.width // LANES
        cdef vec sums[CELL]
        cdef vec across
        for band in range(self.height // CELL):
            for v in range(n_vectors):
                for i in range(CELL):
                    sums[i] = load(corner + i * stride + v * LANES)
                for p in range(first, stop):
                    across = batch.windows[1][p * MAX_VECTORS + v]
                    for i in range(CELL):
                        sums[i] += down(batch, p)[band * CELL + i] * across
                for i in range(CELL):
                    store(corner + i * stride + v * LANES, sums[i])
            corner += CELL * stride

    def gather(
        self,
        const double[:, ::1] grid,
        const double[:, ::1] queries,
        const Py_ssize_t[::1] chosen,
        double[::1] sums,
        double[:, ::1] moments,
    ):
        """Sum the grid under each window, and times each axis' squared offset too."""
        cdef Batch batch
        cdef Py_ssize_t start = 0, count, p, j, query
        with nogil:
            clear(&batch)
            while start < chosen.shape[0]:
                count = self.load_batch(queries, chosen, start, &batch)
                for p in range(count):
                    query = chosen[start + p]
                    sums[query] = self.window_sum(grid, &batch, p)
                    if moments is not None:
                        for j in range(self.n_features):
                            moments[query, j] = self.window_moment(grid, &batch, p, j)
                start += count

    cdef inline double window_sum(
        self, const double[:, ::1] grid, Batch* batch, Py_ssize_t p
    ) noexcept nogil:
        cdef Py_ssize_t i, v
        cdef const double* row
        cdef const vec* across = &batch.windows[1][p * MAX_VECTORS]
        cdef vec partial, total = splat(0)
        for i in range(self.height):
            row = &grid[batch.first[0][p] + i, batch.first[1][p]]
            partial = splat(0)
            for v in range(self.width // LANES):
                partial += load(row + v * LANES) * across[v]
            total += down(batch, p)[i] * partial
        return lane_sum(total)

    cdef inline double window_moment(
        self, const double[:, ::1] grid, Batch* batch, Py_ssize_t p, Py_ssize_t j
    ) noexcept nogil:
        cdef Py_ssize_t v, side = j + 2 - self.n_features
        cdef vec* window = &batch.windows[side][p * MAX_VECTORS]
        cdef vec saved[MAX_VECTORS]
        cdef vec t = (
            self.offset(j, batch.x[side][p], batch.first[side][p]) + lane_indices()
        )
        cdef double moment
        for v in range(self.width // LANES):
            saved[v] = window[v]
            window[v] *= t * t
            t += <double>LANES
        moment = self.window_sum(grid, batch, p)
        for v in range(self.width // LANES):
            window[v] = saved[v]
        return moment


def convolve(
    const double[::1] source, const double[::1] taps, Py_ssize_t stride,
    double[::1] result,
):
    """Set result[i] to the sum of taps[k] source[i + k stride]."""
    cdef Py_ssize_t block, i, k, v, n = result.shape[0]
    cdef vec totals[UNROLL]
    with nogil:
        for block in range(n // (UNROLL * LANES)):
            i = block * UNROLL * LANES
            for v in range(UNROLL):
                totals[v] = splat(0)
            for k in range(taps.shape[0]):
                for v in range(UNROLL):
                    totals[v] += taps[k] * load(&source[i + k * stride + v * LANES])
            for v in range(UNROLL):
                store(&result[i + v * LANES], totals[v])
        for i in range(n - n % (UNROLL * LANES), n):
            result[i] = 0
            for k in range(taps.shape[0]):
                result[i] += taps[k] * source[i + k * stride]
