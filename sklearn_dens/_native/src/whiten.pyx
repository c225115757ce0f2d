"""Whiten or normalise rows, each by the same arithmetic wherever it stands.

BLAS makes no such promise, and a query must stay at distance 0 from an equal row.
"""

from libc.math cimport fabs, sqrt
from simd cimport LANES, load, splat, store, vec

cdef enum:
    ROWS = 4  # at once, to hide the latency of their sums

N_LANES = LANES


def whiten(
    const double[:, ::1] X,
    const double[::1] origin,
    const double[:, ::1] upper,
    double[:, ::1] out,
):
    """Write ``(X - origin) @ upper``; `upper` is triangular, and padded to LANES."""
    cdef Py_ssize_t i = 0, j, k, r, lane, last = X.shape[0] - 1, d = X.shape[1]
    cdef const double* rows[ROWS]
    cdef double values[LANES]
    cdef vec sums[ROWS]
    with nogil:
        while i <= last:
            for r in range(ROWS):
                rows[r] = &X[min(i + r, last), 0]
            for k in range(upper.shape[1] // LANES):
                for r in range(ROWS):
                    sums[r] = splat(0)
                for j in range(min(d, (k + 1) * LANES)):
                    for r in range(ROWS):
                        sums[r] += (rows[r][j] - origin[j]) * load(&upper[j, k * LANES])
                for r in range(ROWS):
                    store(values, sums[r])
                    for lane in range(min(<Py_ssize_t>LANES, d - k * LANES)):
                        out[min(i + r, last), k * LANES + lane] = values[lane]
            i += ROWS


def normalize(const double[:, ::1] X, double[:, ::1] out):
    """Scale rows to length 1; return the first row of zeros, or -1."""
    cdef Py_ssize_t i, j, d = X.shape[1]
    cdef double largest, total
    with nogil:
        for i in range(X.shape[0]):
            largest, total = 0, 0
            for j in range(d):
                largest = max(largest, fabs(X[i, j]))
            if not largest:
                with gil:
                    return i
            for j in range(d):
                # Exact multiples of a row have the same quotients, and none overflows.
                out[i, j] = X[i, j] / largest
            for j in range(d):
                total += out[i, j] * out[i, j]
            total = sqrt(total)
            for j in range(d):
                out[i, j] /= total
    return -1
