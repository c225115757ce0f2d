"""Weighted sums of the rows' deviations from an origin, and of their products."""

from cython.view cimport array
from libc.math cimport sqrt
from simd cimport (
    LANES, lane_sum, load, load_strided, prefetch, splat, store, vec, vsqrt
)

cdef enum:
    ROWS = 192  # in a tile
    STRIDE = ROWS + 8  # between the tile's columns, so that they spread over the cache
    CACHE_LINE = 8
    SIDE = 3  # SIDE * SIDE sums and their factors fill the 16 vector registers


cdef inline void fill_tile(
    const double* X,
    const double* weights,
    Py_ssize_t n_rows,
    const double* origin,
    Py_ssize_t d,
    double* tile,
) noexcept nogil:
    """Transpose sqrt(weight) * (x - origin, 1); pad the last vector with zeros."""
    cdef Py_ssize_t i, j, v, whole = n_rows - n_rows % LANES
    cdef double* roots = tile + d * STRIDE
    cdef vec root = splat(1)
    for v in range(n_rows // LANES):
        i = v * LANES
        if weights != NULL:
            root = vsqrt(load(weights + i))
        store(roots + i, root)
        for j in range(d):
            store(
                tile + j * STRIDE + i,
                (load_strided(X + i * d + j, d) - origin[j]) * root,
            )
    if whole < n_rows:
        for j in range(d + 1):
            store(tile + j * STRIDE + whole, splat(0))
    for i in range(whole, n_rows):
        roots[i] = 1 if weights == NULL else sqrt(weights[i])
        for j in range(d):
            tile[j * STRIDE + i] = (X[i * d + j] - origin[j]) * roots[i]


cdef inline void add_square(
    const double* left, const double* right, Py_ssize_t n_rows, vec* totals
) noexcept nogil:
    """Sum the products of SIDE columns of the tile with SIDE others."""
    cdef Py_ssize_t i, a, b
    cdef vec factor
    cdef vec factors[SIDE]
    for a in range(SIDE * SIDE):
        totals[a] = splat(0)
    for i in range((n_rows + LANES - 1) // LANES):
        for b in range(SIDE):
            factors[b] = load(right + b * STRIDE + i * LANES)
        for a in range(SIDE):
            factor = load(left + a * STRIDE + i * LANES)
            for b in range(SIDE):
                totals[a * SIDE + b] += factor * factors[b]


def product_sums(
    const double[:, ::1] X,
    const double[::1] weights,
    const double[::1] origin,
    double[:, ::1] sums,
):
    """Add up weight * z z^T in `sums`, where z = (x - origin, 1)."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1]
    cdef Py_ssize_t n_squares = d // SIDE + 1
    cdef Py_ssize_t start = 0, n_rows, p, q, a, b, ahead, stop
    cdef Py_ssize_t share = 2 * ROWS * d // (n_squares * (n_squares + 1))
    cdef bint weighted = weights is not None
    cdef vec totals[SIDE * SIDE]
    cdef double[:, ::1] tile = array((n_squares * SIDE, STRIDE), sizeof(double), "d")
    tile[d + 1:, :] = 0
    with nogil:
        while start < n:
            n_rows = min(<Py_ssize_t> ROWS, n - start)
            fill_tile(
                &X[start, 0],
                &weights[start] if weighted else NULL,
                n_rows,
                &origin[0],
                d,
                &tile[0, 0],
            )
            # The next rows arrive from memory while these are multiplied.
            ahead = (start + n_rows) * d
            for p in range(n_squares):
                for q in range(p + 1):
                    stop = min(ahead + share, n * d)
                    while ahead < stop:
                        prefetch(&X[0, 0] + ahead)
                        ahead += CACHE_LINE
                    add_square(&tile[p * SIDE, 0], &tile[q * SIDE, 0], n_rows, totals)
                    for a in range(SIDE):
                        for b in range(SIDE):
                            if q * SIDE + b <= p * SIDE + a <= d:
                                sums[p * SIDE + a, q * SIDE + b] += lane_sum(
                                    totals[a * SIDE + b]
                                )
            start += n_rows
        for a in range(d + 1):
            for b in range(a):
                sums[b, a] = sums[a, b]


def square_sums(
    const double[:, ::1] X,
    const double[::1] weights,
    const double[::1] origin,
    double[:, ::1] sums,
):
    """Add up weight * (x - origin) in ``sums[0]``, and with its square in ``[1]``."""
    cdef Py_ssize_t i, j, v, d = X.shape[1]
    cdef bint weighted = weights is not None
    cdef double weight, gap
    cdef vec gaps
    with nogil:
        for i in range(X.shape[0]):
            weight = weights[i] if weighted else 1
            for v in range(d // LANES):
                j = v * LANES
                gaps = load(&X[i, j]) - load(&origin[j])
                store(&sums[0, j], load(&sums[0, j]) + weight * gaps)
                store(&sums[1, j], load(&sums[1, j]) + weight * gaps * gaps)
            for j in range(d - d % LANES, d):
                gap = X[i, j] - origin[j]
                sums[0, j] += weight * gap
                sums[1, j] += weight * gap * gap
