"""The heavy-tailed densities behind the proper versions of the estimates."""

import numpy as np

from libc.math cimport INFINITY, M_LOG2E, log
from rows cimport n_groups, read, write
from simd cimport (
    LANES, bits, lane_max, lane_sum, less, load, mask, splat, store, vec, vexp,
    vexp2_each, vexp2_to, vlog, vmax, vmin, where,
)
from tile cimport TILE, VECTORS


def add_cauchy(
    const double[:, ::1] X,
    const double[::1] centre,
    const double[::1] inverse_scale,
    double[::1] logs,
    double offset,
    double shift,
    unsigned char[::1] unsure,
):
    """Make `logs` shift + log(exp(logs + offset) + 1 / prod(1 + z^2)).

    A row out of this loop's range is left as it is, and marked in `unsure`.
    """
    cdef Py_ssize_t group, i, j, n = X.shape[0], d = X.shape[1]
    cdef vec z, product, given, exponent, ratio, result
    cdef mask slight, in_range
    cdef unsigned lanes
    with nogil:
        for group in range(n_groups(n)):
            i, product = group * LANES, splat(1)
            for j in range(d):
                z = (read(&X[i, j], d, n - i) - centre[j]) * inverse_scale[j]
                product *= 1 + z * z
            given = read(&logs[i], 1, n - i)
            exponent = given + offset
            # Mostly the second term is slight, and a short series takes its log.
            ratio = vexp2_to(vmin(-M_LOG2E * exponent, splat(1000)), True) / product
            slight = less(ratio, splat(3e-5)) & less(splat(-600), exponent)
            result = ratio * (1 - ratio * (0.5 - ratio * (1.0 / 3)))
            result += shift + exponent
            if bits(~slight):
                in_range = less(product, splat(1e280)) & less(exponent, splat(700))
                z = shift + vlog(vexp(exponent) + splat(1) / product)
                result = where(slight, result, where(in_range, z, given))
                lanes = bits(~(slight | in_range))
                for j in range(min(<Py_ssize_t>LANES, n - i)):
                    unsure[i + j] = lanes >> j & 1
            write(&logs[i], 1, n - i, result)


def log_student_sum(
    const double[:, ::1] X, const double[:, ::1] table, double[::1] out
):
    """Write the log of the sum of height (1 + |x - centre|^2 / scale^2)^-power.

    `table` has a column for each, in whole tiles: the centre, and then the inverse
    scale, the power and the log height.
    """
    cdef Py_ssize_t i, j, b, t, v, d = X.shape[1], n_components = table.shape[1]
    cdef double[::1] terms = np.empty(n_components)
    cdef double peak
    cdef vec z, total, highest
    cdef vec tile[VECTORS]
    with nogil:
        for i in range(X.shape[0]):
            highest = splat(-INFINITY)
            for t in range(n_components // TILE):
                for v in range(VECTORS):
                    tile[v] = splat(1)
                for j in range(d):
                    for v in range(VECTORS):
                        b = t * TILE + v * LANES
                        z = (X[i, j] - load(&table[j, b])) * load(&table[d, b])
                        tile[v] += z * z
                for v in range(VECTORS):
                    b = t * TILE + v * LANES
                    z = load(&table[d + 2, b]) - load(&table[d + 1, b]) * vlog(tile[v])
                    z = where(less(tile[v], splat(INFINITY)), z, splat(-INFINITY))
                    store(&terms[b], z)
                    highest = vmax(highest, z)
            peak, total = lane_max(highest), splat(0)
            for t in range(n_components // TILE):
                for v in range(VECTORS):
                    tile[v] = (load(&terms[t * TILE + v * LANES]) - peak) * M_LOG2E
                vexp2_each(tile, VECTORS, True)
                total += (tile[0] + tile[1]) + (tile[2] + tile[3])
            out[i] = peak + log(lane_sum(total))
