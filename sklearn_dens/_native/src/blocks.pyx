"""The best partition of a line into blocks of even density, by dynamic programming."""

import numpy as np

from libc.math cimport INFINITY
from simd cimport (
    LANES, lane_indices, lane_max, lane_of, less, load, splat, vec, vlog, vmax, where
)

cdef enum:
    SPARE = 8  # so that a whole vector can be loaded at any edge


def best_starts(
    const double[::1] places, const double[::1] ranks, double extra, double penalty
):
    """Return the start of the last block in the best partition up to each edge.

    Both arrays ascend, and then hold SPARE more numbers.
    """
    cdef Py_ssize_t n = places.shape[0] - SPARE, end, first, lane
    cdef double[::1] best = np.full(n + LANES, -INFINITY)
    result = np.zeros(n, dtype=np.intp)
    cdef Py_ssize_t[::1] starts = result
    cdef vec count, width, gain, start, top, top_start
    cdef double highest
    best[0] = 0
    with nogil:
        for end in range(1, n):
            top, top_start = splat(-INFINITY), splat(0)
            for first in range((end + LANES - 1) // LANES):
                first *= LANES
                count = ranks[end] - load(&ranks[first])
                width = vmax(places[end] - load(&places[first]), splat(1e-200))
                gain = count * vlog((vmax(count - 1, splat(0)) + extra) / width)
                gain += load(&best[first])
                start = lane_indices() + <double>first
                top_start = where(less(top, gain), start, top_start)
                top = vmax(gain, top)
            highest = lane_max(top)
            for lane in range(LANES):
                if lane_of(top, lane) == highest:
                    starts[end] = <Py_ssize_t>lane_of(top_start, lane)
            best[end] = highest - penalty
    return result
