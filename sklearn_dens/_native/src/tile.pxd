# The distance tile: one query against TILE consecutive points, a point a lane.

from simd cimport LANES, load, splat, vec

cdef enum:
    VECTORS = 4  # independent sums, to hide the latency of the additions
    TILE = VECTORS * LANES


cdef inline void squared_distances(
    const double* query,
    const double* points,
    Py_ssize_t stride,
    Py_ssize_t n_features,
    const double* scale,
    vec* result,
) noexcept nogil:
    """Fill VECTORS vectors; column j of the points starts at `points + j * stride`.

    Differences come first, then `scale` (NULL for none), then squares: any
    other order loses the digits of data far from the origin.
    """
    cdef Py_ssize_t j, v
    cdef vec difference
    cdef vec total[VECTORS]
    for v in range(VECTORS):
        total[v] = splat(0)
    for j in range(n_features):
        for v in range(VECTORS):
            difference = query[j] - load(points + j * stride + v * LANES)
            if scale != NULL:
                difference *= scale[j]
            total[v] += difference * difference
    for v in range(VECTORS):
        result[v] = total[v]
