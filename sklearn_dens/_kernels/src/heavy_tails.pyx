"""The heavy-tailed densities behind the proper versions of the estimates."""

import numpy as np

from libc.math cimport INFINITY, log
from rows cimport n_groups, read, write
from simd cimport (
    LANES, lane_max, lane_sum, less, load, splat, store, vec, vexp, vlog, vmax,
    vmin, where,
)


def add_cauchy(
    const double[:, ::1] X,
    const double[::1] centre,
    const double[::1] inverse_scale,
    const double[::1] logs,
    double offset,
    double shift,
    double[::1] out,
):
    """Write shift + log(exp(logs + offset) + 1 / prod(1 + z^2)), or inf if unsure."""
    cdef Py_ssize_t group, i, j, n = X.shape[0], d = X.shape[1]
    cdef vec z, product, exponent
    with nogil:
        for group in range(n_groups(n)):
            i, product = group * LANES, splat(1)
            for j in range(d):
                z = (read(&X[i, j], d, n - i) - centre[j]) * inverse_scale[j]
                product *= 1 + z * z
            exponent = read(&logs[i], 1, n - i) + offset
            write(&out[i], 1, n - i, where(
                less(product, splat(1e280)) & less(exponent, splat(700)),
                vexp(exponent) + splat(1) / product,
                splat(INFINITY),
            ))
        for group in range(n_groups(n)):  # two short loops overlap better than one
            i = group * LANES
            z = read(&out[i], 1, n - i)
            z = where(less(z, splat(INFINITY)), shift + vlog(z), z)
            write(&out[i], 1, n - i, z)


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
