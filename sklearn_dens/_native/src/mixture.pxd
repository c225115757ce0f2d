# What the loops of every mixture share. They work on a tile of TILE rows, a row
# a lane, so each column, or each component's share, is VECTORS vectors long.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LOG2E
from simd cimport (
    LANES, lane_of, less, load, load_strided, prefetch, splat, store, vec, vexp2_each,
    vlog, vmax, where,
)
from tile cimport TILE, VECTORS


cdef inline vec* aligned_vectors(double[::1] buffer) noexcept:
    """Return the first aligned vector of a buffer that has one vector to spare."""
    cdef size_t width = LANES * sizeof(double)
    return <vec*>((<size_t>&buffer[0] + width - 1) // width * width)


cdef inline void load_tile(
    const double* rows, Py_ssize_t n_rows, Py_ssize_t n_features, vec* columns
) noexcept nogil:
    """Transpose the first TILE of `n_rows` rows; the last row fills a short tile."""
    cdef Py_ssize_t i, j, v
    cdef Py_ssize_t ahead = 2 * TILE * n_features if n_rows >= 3 * TILE else 0
    if n_rows >= TILE:
        for v in range(VECTORS):
            for j in range(n_features):
                columns[j * VECTORS + v] = load_strided(
                    rows + v * LANES * n_features + j, n_features
                )
                # The processor cannot foresee reads that jump from row to row.
                prefetch(rows + ahead + (v * n_features + j) * LANES)
        return
    for j in range(n_features):
        for v in range(VECTORS):
            columns[j * VECTORS + v] = splat(rows[(n_rows - 1) * n_features + j])
        for i in range(n_rows - 1):
            (<double*>columns)[j * TILE + i] = rows[i * n_features + j]


cdef inline void load_weights(
    const double* weights, Py_ssize_t n_rows, vec* result
) noexcept nogil:
    """Load a tile's weights: 1 each if `weights` is NULL, and 0 past `n_rows`."""
    cdef Py_ssize_t i, v
    for v in range(VECTORS):
        if weights != NULL and n_rows >= TILE:
            result[v] = load(weights + v * LANES)
        else:
            result[v] = splat(1)
    if n_rows < TILE:
        for i in range(TILE):
            if i >= n_rows:
                (<double*>result)[i] = 0
            elif weights != NULL:
                (<double*>result)[i] = weights[i]


cdef inline void store_tile(
    const vec* values, Py_ssize_t n_rows, double* target, Py_ssize_t stride
) noexcept nogil:
    """Write one value for each of the tile's rows, `stride` apart."""
    cdef Py_ssize_t i, v
    if stride == 1 and n_rows >= TILE:
        for v in range(VECTORS):
            store(target + v * LANES, values[v])
    else:
        for i in range(min(n_rows, <Py_ssize_t>TILE)):
            target[i * stride] = lane_of(values[i // LANES], i % LANES)


cdef inline void normalize_tile(
    vec* joint, Py_ssize_t n_components, vec* log_density, vec* inverse_total
) noexcept nogil:
    """Take the log-sum-exp over the components of a tile's log joint densities.

    Afterwards `joint[k * VECTORS + v] * inverse_total[v]` is the responsibility
    of component k. A term that is NaN counts as -inf. A row with no other terms
    gets a log density of -inf, and responsibilities of 0.
    """
    cdef Py_ssize_t k, v
    cdef vec largest[VECTORS]
    cdef vec total[VECTORS]
    cdef vec terms[VECTORS]
    cdef vec term
    for v in range(VECTORS):
        largest[v] = splat(-DBL_MAX)
        total[v] = splat(0)
    for k in range(n_components):
        for v in range(VECTORS):
            largest[v] = vmax(joint[k * VECTORS + v], largest[v])
    for k in range(n_components):
        for v in range(VECTORS):
            terms[v] = (joint[k * VECTORS + v] - largest[v]) * M_LOG2E
        vexp2_each(terms, VECTORS, False)
        for v in range(VECTORS):
            joint[k * VECTORS + v] = terms[v]
            total[v] += terms[v]
    for v in range(VECTORS):
        term = vmax(total[v], splat(1))
        inverse_total[v] = splat(1) / term
        log_density[v] = where(
            less(splat(0), total[v]), largest[v] + vlog(term), splat(-INFINITY)
        )
