"""One column's factor of a Gaussian sum, for queries with several images."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

from simd cimport LANES, load, splat, store, vec, vexp, vlog, vmin


def add_column(
    const double[:, ::1] images,
    const double[::1] column,
    double scale,
    double[:, ::1] terms,
    double[:, ::1] squares,
):
    """Add to `terms` the log of each point's Gaussian, summed over a query's images.

    `squares`, unless None, gets the mean squared distance under those Gaussians.
    The length of `column` is a multiple of LANES.
    """
    cdef Py_ssize_t q, v, k, i
    cdef vec points, gap, least, r2, height, total, moment, largest = splat(DBL_MAX)
    with nogil:
        for q in range(images.shape[0]):
            for v in range(column.shape[0] // LANES):
                i = v * LANES
                points, least = load(&column[i]), splat(INFINITY)
                for k in range(images.shape[1]):
                    gap = (images[q, k] - points) * scale
                    least = vmin(least, gap * gap)
                total = moment = splat(0)
                for k in range(images.shape[1]):
                    gap = (images[q, k] - points) * scale
                    r2 = vmin(gap * gap, largest)
                    height = vexp(0.5 * (vmin(least, r2) - r2))
                    total += height
                    moment += height * r2
                store(&terms[q, i], load(&terms[q, i]) + vlog(total) - 0.5 * least)
                if squares is not None:
                    store(&squares[q, i], moment / total)
