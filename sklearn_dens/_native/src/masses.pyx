"""Sums of kernels' masses, below a value or within a box.

Points lie along the last axis. Weightless ones pad them to whole vectors or blocks.
"""

import numpy as np

from kernel_tails cimport (
    EXPONENTIAL, GAUSSIAN, below, between, beyond, normal_quantile,
)
from libc.math cimport INFINITY, fabs, log, sqrt
from rows cimport read
from simd cimport (
    LANES, bits, lane_sum, less, load, splat, store, vabs, vec, vexp, vmax, vmin, where,
)

cdef enum:
    BLOCK = 64  # as in masses.py

cdef double NEGLIGIBLE = 37  # nats: e^-37 is below float64's rounding


cdef inline double reach(int shape, double nats) noexcept nogil:
    """Return the distance beyond which a kernel has less mass than e^-nats."""
    if shape == GAUSSIAN:
        return min(sqrt(2 * nats), 39.0)
    return min(nats, 745.0) if shape == EXPONENTIAL else 1.0


cdef inline double block_below(
    int shape, double x, const double* points, const double* inverse,
    const double* weights,
) noexcept nogil:
    cdef vec z, total = splat(0)
    cdef Py_ssize_t i
    for i in range(BLOCK // LANES):
        z = (x - load(points + i * LANES)) * load(inverse + i * LANES)
        total += load(weights + i * LANES) * below(shape, z)
    return lane_sum(total)


def sum_below(
    int shape,
    const double[:, ::1] table,
    const double[:, ::1] blocks,
    const double[::1] x,
    double[::1] out,
):
    """Write the mass below each x, of sorted kernels whose weights total about 1.

    The rows of `table` are the centres, inverse widths and weights. Each block has
    its first and last centre, its least inverse width, and its weight.
    """
    cdef Py_ssize_t i, b
    cdef double total, known, far, near = reach(shape, NEGLIGIBLE)
    cdef const double* first
    cdef Py_ssize_t n = table.shape[1]
    with nogil:
        for i in range(x.shape[0]):
            total, known, far = 0, 0, reach(shape, INFINITY)
            for b in range(blocks.shape[0]):
                if (x[i] - blocks[b, 1]) * blocks[b, 2] > near:
                    total += blocks[b, 3]
                    continue
                if (blocks[b, 0] - x[i]) * blocks[b, 2] > far:
                    continue
                first = &table[0, b * BLOCK]
                if shape == GAUSSIAN:  # a constant, so that this loop has no branch
                    total += block_below(
                        GAUSSIAN, x[i], first, first + n, first + 2 * n
                    )
                else:
                    total += block_below(shape, x[i], first, first + n, first + 2 * n)
                if total > 16 * known:
                    known, far = total, reach(shape, NEGLIGIBLE - log(total))
            out[i] = total


cdef inline vec interval(
    int shape, double low, double high, vec centre, vec inverse
) noexcept nogil:
    if low == -INFINITY:
        return below(shape, (high - centre) * inverse)
    if high == INFINITY:
        return below(shape, (centre - low) * inverse)
    return between(shape, (low - centre) * inverse, (high - centre) * inverse)


def sum_boxes(
    int shape,
    const double[:, ::1] table,
    const double[::1] inverse_widths,
    const double[:, :, :, ::1] ends,
    double[::1] out,
):
    """Write the mass of kernels that are products over the columns.

    The rows of `table` are the d coordinates, the inverse scales and the weights.
    `ends[i, j]` lists the disjoint intervals that make up box i in column j.
    """
    cdef Py_ssize_t i, j, k, p, d = ends.shape[1]
    cdef vec total, product, mass, inverse
    with nogil:
        for i in range(ends.shape[0]):
            total = splat(0)
            for p in range(table.shape[1] // LANES):
                product = load(&table[d + 1, p * LANES])
                for j in range(d):
                    inverse = load(&table[d, p * LANES]) * inverse_widths[j]
                    mass = splat(0)
                    for k in range(ends.shape[2]):
                        if ends[i, j, k, 0] < ends[i, j, k, 1]:
                            mass += interval(
                                shape, ends[i, j, k, 0], ends[i, j, k, 1],
                                load(&table[j, p * LANES]), inverse,
                            )
                    product *= mass
                total += product
            out[i] = lane_sum(total)


cdef inline vec standard(
    double edge, const double* centres, vec inverse
) noexcept nogil:
    return vmax(vmin((edge - load(centres)) * inverse, splat(1e100)), splat(-1e100))


def sum_corners(
    const double[:, ::1] table,
    const double[::1] inverse_widths,
    const double[:, ::1] nodes,
    const double[:, ::1] corners,
    double[::1] out,
):
    """Write what the first two columns' correlation adds to the mass below a corner.

    By Plackett's identity, that is an integral over the correlation: of the density of
    the corner (h, k), times the mass below it in any third column, given those. A node
    has a weight, the factors of (h - k)^2 and h k, and those of the third's score.
    """
    cdef Py_ssize_t i, p, m, d = corners.shape[1]
    cdef vec total, inverse, h, k, third, square, product, integral, term
    cdef bint has_third
    with nogil:
        for i in range(corners.shape[0]):
            total, out[i] = splat(0), 0
            if fabs(corners[i, 0]) == INFINITY or fabs(corners[i, 1]) == INFINITY:
                continue
            has_third = d == 3 and corners[i, 2] < INFINITY
            if has_third and corners[i, 2] == -INFINITY:
                continue
            for p in range(table.shape[1] // LANES):
                inverse = load(&table[d, p * LANES])
                h = standard(
                    corners[i, 0], &table[0, p * LANES], inverse * inverse_widths[0]
                )
                k = standard(
                    corners[i, 1], &table[1, p * LANES], inverse * inverse_widths[1]
                )
                if not bits(less(vmax(vabs(h), vabs(k)), splat(8))):
                    continue
                third = standard(
                    corners[i, d - 1],
                    &table[d - 1, p * LANES],
                    inverse * inverse_widths[d - 1],
                )
                square, product, integral = (h - k) * (h - k), h * k, splat(0)
                for m in range(nodes.shape[0]):
                    term = vexp(square * nodes[m, 1] + product * nodes[m, 2])
                    if has_third:
                        term *= below(
                            GAUSSIAN,
                            h * nodes[m, 3] + k * nodes[m, 4] + third * nodes[m, 5],
                        )
                    integral += term * nodes[m, 0]
                total += integral * load(&table[d + 1, p * LANES])
            out[i] = lane_sum(total)


def sum_paths(
    const double[:, ::1] table,
    const double[:, ::1] levels,
    const double[:, ::1] root,
    const double[:, ::1] low,
    const double[:, ::1] high,
    double[::1] out,
):
    """Estimate the mass of correlated Gaussians, by Genz's separation of variables.

    Each point takes one path: column after column, it multiplies in the mass of the
    interval given the path so far, and moves to the quantile at its level within it.
    """
    cdef Py_ssize_t i, j, k, p, d = root.shape[0]
    cdef double[:, ::1] path = np.empty((d, LANES))
    cdef vec total, product, inverse, shift, a, b, side, start, mass
    cdef double scale
    with nogil:
        for i in range(low.shape[0]):
            total = splat(0)
            for p in range(table.shape[1] // LANES):
                product = load(&table[d + 1, p * LANES])
                inverse = load(&table[d, p * LANES])
                for j in range(d):
                    shift, scale = splat(0), 1 / root[j, j]
                    for k in range(j):
                        shift += root[j, k] * load(&path[k, 0])
                    a = (low[i, j] - load(&table[j, p * LANES])) * inverse - shift
                    b = (high[i, j] - load(&table[j, p * LANES])) * inverse - shift
                    # Mirror an interval in the upper tail, where levels round to 1.
                    side = where(less(a, splat(0)), splat(scale), splat(-scale))
                    a, b = vmin(a * side, b * side), vmax(a * side, b * side)
                    start = beyond(GAUSSIAN, -a)
                    mass = below(GAUSSIAN, b) - start
                    product *= mass
                    if j == d - 1 or not bits(less(splat(1e-20), product)):
                        break
                    start += mass * load(&levels[j, p * LANES])
                    store(&path[j, 0], normal_quantile(start) * side * root[j, j])
                if j == d - 1:
                    total += product
            out[i] = lane_sum(total)


def mixture_tails(
    const double[:, ::1] shares,
    const double[:, ::1] means,
    const double[:, ::1] deviations,
    const Py_ssize_t[::1] rows,
    const double[::1] x,
    double sign,
    double[::1] out,
):
    """Write the mass below each x (above, if `sign` is -1) of its row's Gaussians."""
    cdef Py_ssize_t i, k, p, row, n = shares.shape[1]
    cdef vec total, z
    with nogil:
        for i in range(x.shape[0]):
            row, total = rows[i], splat(0)
            for p in range((n + LANES - 1) // LANES):
                k = p * LANES
                z = (x[i] - read(&means[row, k], 1, n - k)) * sign
                z /= vmax(read(&deviations[row, k], 1, n - k), splat(1e-305))
                total += read(&shares[row, k], 1, n - k) * below(GAUSSIAN, z)
            out[i] = lane_sum(total)
