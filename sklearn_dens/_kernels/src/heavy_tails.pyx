"""The heavy-tailed densities behind the proper versions of the estimates."""

import numpy as np

from libc.math cimport INFINITY, log
from rows cimport n_groups, read, write
from simd cimport (
    LANES, lane_max, lane_sum, less, load, splat, store, vabs, vec, vexp, vlog, vmax,
    vmin, where,
)


def cauchy_falls(
    const double[:, ::1] X,
    const double[::1] centre,
    const double[::1] scale,
    double[::1] out,
):
    """Write each row's sum of log(1 + z^2), or infinity if a square overflows."""
    cdef Py_ssize_t group, i, j, n = X.shape[0], d = X.shape[1]
    cdef vec z, total
    with nogil:
        for group in range(n_groups(n)):
            i, total = group * LANES, splat(0)
            for j in range(d):
                z = (read(&X[i, j], d, n - i) - centre[j]) / splat(scale[j])
                z = 1 + z * z
                total += where(less(z, splat(INFINITY)), vlog(z), z)
            write(&out[i], 1, n - i, total)


def log_add(const double[::1] a, const double[::1] b, double[::1] out):
    """Write log(e^a + e^b); either may be -inf."""
    cdef Py_ssize_t group, i, n = out.shape[0]
    cdef vec x, y
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            x, y = read(&a[i], 1, n - i), read(&b[i], 1, n - i)
            write(&out[i], 1, n - i, vmax(x, y) + vlog(1 + vexp(-vabs(x - y))))


def log_bumps(
    const double[:, ::1] X,
    const double[:, ::1] centres,
    const double[::1] inverse_scales,
    const double[::1] log_heights,
    double[::1] out,
):
    """Write the log of the sum of height (1 + |x - centre|^2 / scale^2)^-(1 + d/2).

    `centres` has a row for each column of `X`, of a multiple of LANES values.
    """
    cdef Py_ssize_t i, j, b, v, d = X.shape[1], n_bumps = centres.shape[1]
    cdef double[::1] terms = np.empty(n_bumps)
    cdef double peak
    cdef vec z, total, highest
    with nogil:
        for i in range(X.shape[0]):
            highest = splat(-INFINITY)
            for v in range(n_bumps // LANES):
                b, total = v * LANES, splat(1)
                for j in range(d):
                    z = (X[i, j] - load(&centres[j, b])) * load(&inverse_scales[b])
                    total += z * z
                total = vlog(vmin(total, splat(1e308)))
                total = load(&log_heights[b]) - (1 + 0.5 * d) * total
                store(&terms[b], total)
                highest = vmax(highest, total)
            peak, total = lane_max(highest), splat(0)
            for v in range(n_bumps // LANES):
                total += vexp(load(&terms[v * LANES]) - peak)
            out[i] = peak + log(lane_sum(total))
