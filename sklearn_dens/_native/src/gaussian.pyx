"""The log density of a Gaussian mixture, and the statistics of its gradient.

Rows go through in tiles, a row a lane. For each component a tile is centred,
then whitened to z = W (x - mean), so no digit is lost far from the origin. The
same pass sums r [1, z] [1, z]' under the responsibilities r: in that frame the
sums are the gradient, and are well conditioned whatever the covariance.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, sqrt
from mixture cimport (
    aligned_vectors, load_tile, load_weights, normalize_tile, store_tile
)
from simd cimport LANES, bits, lane_sum, less, splat, vec, vmax, where
from tile cimport TILE, VECTORS

cdef enum:
    BLOCK = 160  # rows summed at once; a power of two would alias in the cache
    BLOCK_VECTORS = BLOCK // LANES
    ROWS_AT_ONCE = 2 + 2 * (LANES // 8)  # only AVX-512 has the registers for 4
    PACKING_FEATURES = 8  # with fewer, a row is summed faster than it is moved

# A smaller responsibility counts as 0, which saves work and avoids subnormals.
cdef double NEGLIGIBLE = 1e-12


cdef struct Model:
    Py_ssize_t n_components
    Py_ssize_t n_features
    bint diagonal
    const double* log_constants
    const double* means
    const double* whitening


cdef Model as_model(
    const double[::1] log_constants,
    const double[:, ::1] means,
    const double[:, ::1] whitening,
) noexcept:
    return Model(
        means.shape[0],
        means.shape[1],
        whitening.shape[1] == means.shape[1],
        &log_constants[0],
        &means[0, 0],
        &whitening[0, 0],
    )


cdef inline void whiten_diagonal(
    const vec* columns,
    const double* mean,
    const double* whitening,
    Py_ssize_t n_features,
    vec* squares,
) noexcept nogil:
    """Add |z|^2 to `squares`."""
    cdef Py_ssize_t j, v
    cdef vec z
    for j in range(n_features):
        for v in range(VECTORS):
            z = (columns[j * VECTORS + v] - mean[j]) * whitening[j]
            squares[v] += z * z


cdef inline void whiten_rows(
    const vec* columns,
    const double* mean,
    const double* whitening,
    Py_ssize_t n_features,
    Py_ssize_t first,
    Py_ssize_t count,
    vec* centred,
    vec* squares,
    vec* whitened,
) noexcept nogil:
    """Apply `count` rows of the matrix at once, so that each load feeds as many."""
    cdef Py_ssize_t a, j, v
    cdef const double* rows = whitening + first * n_features
    cdef vec z[4][VECTORS]
    cdef vec own[4]
    for v in range(VECTORS):
        for a in range(count):
            own[a] = columns[(first + a) * VECTORS + v] - mean[first + a]
            centred[(first + a) * VECTORS + v] = own[a]
            z[a][v] = own[0] * rows[a * n_features + first]
            for j in range(1, count):
                if j <= a:
                    z[a][v] += own[j] * rows[a * n_features + first + j]
    for j in range(first):
        for a in range(count):
            for v in range(VECTORS):
                z[a][v] += centred[j * VECTORS + v] * rows[a * n_features + j]
    for a in range(count):
        for v in range(VECTORS):
            squares[v] += z[a][v] * z[a][v]
    if whitened != NULL:
        for a in range(count):
            for v in range(VECTORS):
                whitened[(first + a) * BLOCK_VECTORS + v] = z[a][v]


cdef inline void whiten_triangular(
    const vec* columns,
    const double* mean,
    const double* W,
    Py_ssize_t d,
    vec* centred,
    vec* squares,
    vec* whitened,
) noexcept nogil:
    """Add |z|^2 to `squares`; keep z in a block's `whitened`, unless that is NULL."""
    cdef Py_ssize_t i = d % ROWS_AT_ONCE
    # The odd rows come first, in calls whose sizes the compiler can see.
    if i == 1:
        whiten_rows(columns, mean, W, d, 0, 1, centred, squares, whitened)
    elif i == 2:
        whiten_rows(columns, mean, W, d, 0, 2, centred, squares, whitened)
    elif i == 3:
        whiten_rows(columns, mean, W, d, 0, 1, centred, squares, whitened)
        whiten_rows(columns, mean, W, d, 1, 2, centred, squares, whitened)
    while i < d:
        whiten_rows(columns, mean, W, d, i, ROWS_AT_ONCE, centred, squares, whitened)
        i += ROWS_AT_ONCE


cdef inline void log_joint(
    Model model,
    const vec* columns,
    vec* centred,
    vec* joint,
    vec* whitened,
    Py_ssize_t component_stride,
) noexcept nogil:
    """Fill `joint` with each component's weighted log density of a tile."""
    cdef Py_ssize_t k, v, d = model.n_features
    cdef vec squares[VECTORS]
    for k in range(model.n_components):
        for v in range(VECTORS):
            squares[v] = splat(0)
        if model.diagonal:
            whiten_diagonal(
                columns, model.means + k * d, model.whitening + k * d, d, squares
            )
        else:
            whiten_triangular(
                columns,
                model.means + k * d,
                model.whitening + k * d * d,
                d,
                centred,
                squares,
                whitened + k * component_stride if whitened != NULL else NULL,
            )
        for v in range(VECTORS):
            joint[k * VECTORS + v] = model.log_constants[k] - 0.5 * squares[v]


def evaluate(
    const double[:, ::1] X,
    const double[::1] log_constants,
    const double[:, ::1] means,
    const double[:, ::1] whitening,
    double[::1] log_density,
    double[:, ::1] responsibilities,
):
    """Fill `log_density`, and `responsibilities` unless it is None.

    Row k of `whitening` is a diagonal, or a lower triangular matrix laid flat.
    """
    cdef Model model = as_model(log_constants, means, whitening)
    cdef Py_ssize_t n = X.shape[0], d = model.n_features, K = model.n_components
    cdef Py_ssize_t tile, start, k, v
    cdef bint density_only = responsibilities is None
    cdef double[::1] scratch = np.empty((2 * d + K) * TILE + LANES)
    cdef vec* columns = aligned_vectors(scratch)
    cdef vec* centred = columns + d * VECTORS
    cdef vec* joint = centred + d * VECTORS
    cdef vec result[VECTORS]
    cdef vec inverse_total[VECTORS]
    with nogil:
        for tile in range((n + TILE - 1) // TILE):
            start = tile * TILE
            load_tile(&X[start, 0], n - start, d, columns)
            log_joint(model, columns, centred, joint, NULL, 0)
            if K == 1 and density_only:
                for v in range(VECTORS):
                    result[v] = vmax(joint[v], splat(-INFINITY))  # never NaN
            else:
                normalize_tile(joint, K, result, inverse_total)
            store_tile(result, n - start, &log_density[start], 1)
            if density_only:
                continue
            for k in range(K):
                for v in range(VECTORS):
                    result[v] = joint[k * VECTORS + v] * inverse_total[v]
                store_tile(result, n - start, &responsibilities[start, k], K)


cdef inline vec share_tile(
    vec* joint,
    Py_ssize_t n_components,
    const double* weights,
    Py_ssize_t n_rows,
    vec* shares,
    Py_ssize_t stride,
) noexcept nogil:
    """Fill `shares` with weight times responsibility; return the log-likelihood."""
    cdef Py_ssize_t k, v
    cdef vec log_density[VECTORS]
    cdef vec scale[VECTORS]
    cdef vec weight[VECTORS]
    cdef vec term, total = splat(0)
    normalize_tile(joint, n_components, log_density, scale)
    load_weights(weights, n_rows, weight)
    for v in range(VECTORS):
        total += weight[v] * log_density[v]
        scale[v] *= weight[v]
    for k in range(n_components):
        for v in range(VECTORS):
            term = joint[k * VECTORS + v]
            term = where(less(splat(NEGLIGIBLE), term), term, splat(0))
            shares[k * stride + v] = term * scale[v]
    return total


def diagonal_statistics(
    const double[:, ::1] X,
    const double[::1] weights,
    const double[::1] log_constants,
    const double[:, ::1] means,
    const double[:, ::1] whitening,
):
    """Return the log-likelihood, and each component's sums of r [1, z, z^2]."""
    cdef Model model = as_model(log_constants, means, whitening)
    cdef Py_ssize_t n = X.shape[0], d = model.n_features, K = model.n_components
    cdef Py_ssize_t tile, start, j, k, v, width = 1 + 2 * d
    cdef bint weighted = weights is not None
    cdef double[::1] scratch = np.zeros((d + K) * TILE + (K * width + 1) * LANES)
    cdef vec* columns = aligned_vectors(scratch)
    cdef vec* shares = columns + d * VECTORS
    cdef vec* sums = shares + K * VECTORS
    cdef vec z, term, first, second, log_likelihood = splat(0)
    result = np.empty((K, width))
    cdef double[:, ::1] totals = result
    with nogil:
        for tile in range((n + TILE - 1) // TILE):
            start = tile * TILE
            load_tile(&X[start, 0], n - start, d, columns)
            log_joint(model, columns, NULL, shares, NULL, 0)
            log_likelihood += share_tile(
                shares, K, &weights[start] if weighted else NULL, n - start, shares,
                VECTORS,
            )
            for k in range(K):
                term = splat(0)
                for v in range(VECTORS):
                    term += shares[k * VECTORS + v]
                if not bits(less(splat(0), term)):
                    continue
                sums[k * width] += term
                for j in range(d):
                    first = sums[k * width + 1 + j]
                    second = sums[k * width + 1 + d + j]
                    for v in range(VECTORS):
                        z = (columns[j * VECTORS + v] - means[k, j]) * whitening[k, j]
                        term = shares[k * VECTORS + v] * z
                        first += term
                        second += term * z
                    sums[k * width + 1 + j] = first
                    sums[k * width + 1 + d + j] = second
        for k in range(K):
            for j in range(width):
                totals[k, j] = lane_sum(sums[k * width + j])
    return lane_sum(log_likelihood), result


cdef inline Py_ssize_t pack_rows(
    vec* shares, vec* whitened, Py_ssize_t n_vectors, Py_ssize_t n_features
) noexcept nogil:
    """Move the rows with a share to the front, if few; return the vectors in use."""
    cdef Py_ssize_t i, j, v, n_kept = 0
    cdef unsigned lanes
    cdef int kept[BLOCK]
    cdef double* values
    for v in range(n_vectors):
        lanes = bits(less(splat(0), shares[v]))
        for i in range(LANES):
            kept[n_kept] = v * LANES + i
            n_kept += (lanes >> i) & 1
    if n_kept * (n_features + 16) > n_vectors * LANES * n_features:
        return n_vectors
    for j in range(-1, n_features):
        values = <double*>(shares if j < 0 else whitened + j * BLOCK_VECTORS)
        for i in range(n_kept):
            values[i] = values[kept[i]]
    n_vectors = (n_kept + LANES - 1) // LANES
    for i in range(n_kept, n_vectors * LANES):
        (<double*>shares)[i] = 0
    return n_vectors


cdef inline void add_outer_products(
    const vec* shares,
    const vec* terms,
    Py_ssize_t n_vectors,
    Py_ssize_t width,
    double* totals,
) noexcept nogil:
    """Add a block's sum of share * term_i * term_j to `totals`, for j <= i."""
    cdef Py_ssize_t i, j, a, b, v, n_used = 0
    cdef Py_ssize_t used[BLOCK_VECTORS]
    cdef const vec* term
    cdef vec shared[BLOCK_VECTORS][3]
    cdef vec sums[3][3]  # as many as fit in the registers
    # Sorted rows come in runs that a component has no share of.
    for v in range(n_vectors):
        used[n_used] = v
        n_used += bits(less(splat(0), shares[v])) != 0
    if not n_used:
        return
    for i in range(0, width, 3):
        for v in range(n_used):
            term = terms + i * BLOCK_VECTORS + used[v]
            for a in range(3):
                shared[v][a] = shares[used[v]] * term[a * BLOCK_VECTORS]
        for j in range(0, i + 1, 3):
            for a in range(3):
                for b in range(3):
                    sums[a][b] = splat(0)
            for v in range(n_used):
                term = terms + j * BLOCK_VECTORS + used[v]
                for a in range(3):
                    for b in range(3):
                        sums[a][b] += shared[v][a] * term[b * BLOCK_VECTORS]
            for a in range(3):
                for b in range(3):
                    totals[(i + a) * width + j + b] += lane_sum(sums[a][b])


def triangular_statistics(
    const double[:, ::1] X,
    const double[::1] weights,
    const double[::1] log_constants,
    const double[:, ::1] means,
    const double[:, ::1] whitening,
):
    """Return the log-likelihood, and each component's sum of r [1, z] [1, z]'."""
    cdef Model model = as_model(log_constants, means, whitening)
    cdef Py_ssize_t n = X.shape[0], d = model.n_features, K = model.n_components
    cdef Py_ssize_t i, j, k, v, n_vectors, n_used, start = 0
    cdef Py_ssize_t width = (d + 3) // 3 * 3, stride = width * BLOCK_VECTORS
    cdef bint weighted = weights is not None
    cdef double[::1] scratch = np.empty(
        (2 * d + K) * TILE + K * (width + 1) * BLOCK + LANES
    )
    cdef vec* columns = aligned_vectors(scratch)
    cdef vec* centred = columns + d * VECTORS
    cdef vec* joint = centred + d * VECTORS
    cdef vec* shares = joint + K * VECTORS
    cdef vec* terms = shares + K * BLOCK_VECTORS  # 1, then z, then zeros
    cdef vec log_likelihood = splat(0)
    result = np.zeros((K, width, width))
    cdef double[:, :, ::1] totals = result
    model.diagonal = False
    with nogil:
        for k in range(K):
            for v in range(BLOCK_VECTORS):
                terms[k * stride + v] = splat(1)
            for v in range((1 + d) * BLOCK_VECTORS, stride):
                terms[k * stride + v] = splat(0)
        while start < n:
            n_vectors = 0
            while start < n and n_vectors < BLOCK_VECTORS:
                load_tile(&X[start, 0], n - start, d, columns)
                log_joint(
                    model, columns, centred, joint, terms + BLOCK_VECTORS + n_vectors,
                    stride,
                )
                log_likelihood += share_tile(
                    joint, K, &weights[start] if weighted else NULL, n - start,
                    shares + n_vectors, BLOCK_VECTORS,
                )
                n_vectors += VECTORS
                start += TILE
            for k in range(K):
                n_used = n_vectors
                if d >= PACKING_FEATURES:
                    n_used = pack_rows(
                        shares + k * BLOCK_VECTORS, terms + k * stride + BLOCK_VECTORS,
                        n_vectors, d,
                    )
                add_outer_products(
                    shares + k * BLOCK_VECTORS, terms + k * stride, n_used, width,
                    &totals[k, 0, 0],
                )
        for k in range(K):
            for i in range(d + 1):
                for j in range(i):
                    totals[k, j, i] = totals[k, i, j]
    return lane_sum(log_likelihood), result[:, : d + 1, : d + 1]


def factor(
    const double[:, :, ::1] matrices,
    double[:, :, ::1] roots,
    double[:, :, ::1] inverses,
):
    """Fill zeroed `roots` with lower Cholesky factors, and `inverses` with theirs."""
    cdef Py_ssize_t k, i, j, c, d = matrices.shape[1]
    cdef double entry, pivot
    cdef double[:, ::1] upper = np.empty((d, d))
    for k in range(matrices.shape[0]):
        for i in range(d):
            PyErr_CheckSignals()
            # Row i of the transposed factor, so that every loop is contiguous.
            for c in range(i, d):
                upper[i, c] = matrices[k, i, c]
            inverses[k, i, i] = 1
            for j in range(i):
                entry = roots[k, i, j]
                for c in range(i, d):
                    upper[i, c] -= entry * upper[j, c]
                for c in range(j + 1):
                    inverses[k, i, c] -= entry * inverses[k, j, c]
            pivot = sqrt(max(upper[i, i], 1e-15 * fabs(matrices[k, i, i]), 1e-60))
            roots[k, i, i] = pivot
            entry = 1 / pivot
            for c in range(i + 1, d):
                upper[i, c] *= entry
                roots[k, c, i] = upper[i, c]
            for c in range(i + 1):
                inverses[k, i, c] *= entry
