"""Gaussian sums over all points, for queries with several images in each column."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LN2, log

from mixture cimport aligned_vectors
from simd cimport (
    LANES, bits, lane_max, lane_sum, less, load, splat, vec, vexp2, vlog, vmin
)

import numpy as np

cdef enum:
    COLUMNS_PER_LOG = 32  # a product of this many sums of images cannot overflow


cdef inline vec add_images(
    const double* images,
    Py_ssize_t count,
    vec points,
    vec scale,
    double cutoff,
    vec* fall,
    vec* moment,
) noexcept nogil:
    """Return the sum of the images' heights, in units of the nearest one's.

    Add that one's fall to `fall`, and put the mean fall in `moment`.
    """
    cdef Py_ssize_t k
    cdef vec gap, square, height, total = splat(0), least = splat(INFINITY)
    for k in range(count):
        gap = (images[k] - points) * scale
        least = vmin(least, gap * gap)
    fall[0] += least
    least = moment[0] = vmin(least, splat(DBL_MAX))
    if count == 1:
        return splat(1)
    moment[0] = splat(0)
    for k in range(count):
        gap = (images[k] - points) * scale
        square = vmin(gap * gap, splat(DBL_MAX))
        if bits(less(square - least, splat(cutoff))):
            height = vexp2(least - square)
            total += height
            moment[0] += height * (square - least)
    moment[0] = least + moment[0] / total
    return total


def sum_products(
    const double[::1] images,
    const Py_ssize_t[::1] starts,
    const double[:, ::1] columns,
    const double[::1] scale,
    const double[::1] point_scale,
    const double[::1] masses,
    double cutoff,
    double[::1] gradient,
):
    """Return the log of one query's sum, and fill its `gradient` unless None.

    Its images in column j run from `starts[j]` to `starts[j + 1]`. A difference,
    times both scales and squared, is a fall in powers of two; so are `masses`, and the
    `cutoff` past which an image is left out. The points fill whole vectors.
    """
    cdef Py_ssize_t v, i, j, d = columns.shape[0]
    cdef double[::1] scratch = np.zeros((2 * d + 1) * LANES)
    cdef vec* moments = aligned_vectors(scratch)
    cdef vec* sums = moments + d
    cdef vec fall, product, height, total = splat(0)
    cdef double shift = -DBL_MAX
    with nogil:
        for v in range(columns.shape[1] // LANES):
            i = v * LANES
            fall, product = -load(&masses[i]), splat(1)
            for j in range(d):
                product *= add_images(
                    &images[starts[j]],
                    starts[j + 1] - starts[j],
                    load(&columns[j, i]),
                    load(&point_scale[i]) * scale[j],
                    cutoff,
                    &fall,
                    &moments[j],
                )
                if j % COLUMNS_PER_LOG == COLUMNS_PER_LOG - 1:
                    fall, product = fall - vlog(product) * (1 / M_LN2), splat(1)
            if bits(less(splat(shift), -fall)):
                height = vexp2(splat(shift - lane_max(-fall)))
                shift, total = lane_max(-fall), total * height
                for j in range(d):
                    sums[j] *= height
            height = product * vexp2(-fall - shift)
            total += height
            for j in range(d):
                sums[j] += height * moments[j]
    if gradient is not None:
        for j in range(d):
            gradient[j] = 2 * M_LN2 * lane_sum(sums[j]) / max(lane_sum(total), 1)
    return shift * M_LN2 + log(lane_sum(total))
