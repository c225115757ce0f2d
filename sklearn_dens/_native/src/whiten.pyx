"""Map rows to where a metric is Euclidean, each by the same arithmetic.

BLAS makes no such promise, and a query must stay at distance 0 from an equal row.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from rows cimport n_groups
from simd cimport LANES, lane_max, lane_sum, load, splat, store, vabs, vec, vmax
from trig cimport Circle, circle_of, cosine_and_sine, load_some, reduced, store_some

cdef enum:
    ROWS = 8  # at once, to hide the latency of their sums

N_LANES = LANES


def standardize(
    const double[:, ::1] X,
    const double[::1] origin,
    const double[::1] factors,
    double[:, ::1] out,
):
    """Write ``(X - origin) * factors``."""
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(X.shape[0]):
            for j in range(X.shape[1]):
                out[i, j] = (X[i, j] - origin[j]) * factors[j]


def whiten(
    const double[:, ::1] X,
    const double[::1] origin,
    const double[:, ::1] upper,
    double[:, ::1] out,
):
    """Write ``(X - origin) @ upper``; `upper` is triangular, and padded to LANES."""
    cdef Py_ssize_t i = 0, j, k, r, last = X.shape[0] - 1, d = X.shape[1]
    cdef double[:, ::1] offsets = np.empty((ROWS, d))
    cdef const double* row
    cdef vec sums[ROWS]
    with nogil:
        while i <= last:
            for r in range(ROWS):
                row = &X[min(i + r, last), 0]
                for k in range(d // LANES):
                    j = k * LANES
                    store(&offsets[r, j], load(row + j) - load(&origin[j]))
                for j in range(d - d % LANES, d):
                    offsets[r, j] = row[j] - origin[j]
            for k in range(n_groups(d)):
                for r in range(ROWS):
                    sums[r] = splat(0)
                for j in range(min(d, (k + 1) * LANES)):
                    for r in range(ROWS):
                        sums[r] += offsets[r, j] * load(&upper[j, k * LANES])
                for r in range(ROWS):
                    store_some(
                        &out[min(i + r, last), k * LANES], 1, d - k * LANES, sums[r]
                    )
            i += ROWS


def normalize(const double[:, ::1] X, double[:, ::1] out):
    """Scale rows to length 1; return the first row of zeros, or -1."""
    cdef Py_ssize_t i, j, zero_row = -1, d = X.shape[1], n_vectors = d // LANES
    cdef double largest, total
    cdef vec x, lanes
    with nogil:
        for i in range(X.shape[0]):
            lanes = splat(0)
            for j in range(n_vectors):
                lanes = vmax(lanes, vabs(load(&X[i, j * LANES])))
            largest = lane_max(lanes)
            for j in range(n_vectors * LANES, d):
                largest = max(largest, fabs(X[i, j]))
            if largest == 0:
                zero_row = i
                break
            # Exact multiples of a row have the same quotients, and none overflows.
            lanes = splat(0)
            for j in range(n_vectors):
                x = load(&X[i, j * LANES]) / splat(largest)
                store(&out[i, j * LANES], x)
                lanes += x * x
            total = lane_sum(lanes)
            for j in range(n_vectors * LANES, d):
                out[i, j] = X[i, j] / largest
                total += out[i, j] * out[i, j]
            total = 1 / sqrt(total)
            for j in range(d):
                out[i, j] *= total
    return zero_row


def place_on_globe(const double[:, ::1] X, double period, double[:, ::1] out):
    """Turn (latitude, longitude) into (x, y, z); return the largest size of each."""
    cdef Py_ssize_t i = 0, j, n = X.shape[0]
    cdef Circle circle = circle_of(period)
    cdef vec angles
    cdef vec cosines[2]
    cdef vec sines[2]
    cdef vec largest[2]
    largest[0] = largest[1] = splat(0)
    with nogil:
        while i < n:
            for j in range(2):
                angles = load_some(&X[i, j], 2, n - i)
                largest[j] = vmax(vabs(angles), largest[j])
                cosine_and_sine(reduced(angles, circle), circle, &cosines[j], &sines[j])
            store_some(&out[i, 0], 3, n - i, cosines[0] * cosines[1])
            store_some(&out[i, 1], 3, n - i, cosines[0] * sines[1])
            store_some(&out[i, 2], 3, n - i, sines[0])
            i += LANES
    return lane_max(largest[0]), lane_max(largest[1])
