# Rows in groups of LANES, a row a lane; the last group may be short.

from simd cimport LANES, equal, lane_of, load, load_strided, splat, store, vec, where


cdef inline Py_ssize_t n_groups(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + LANES - 1) // LANES


cdef inline vec read(
    const double* first, Py_ssize_t stride, Py_ssize_t n_left
) noexcept nogil:
    """Load one value a row, with zeros in the lanes past the last row."""
    cdef Py_ssize_t lane
    cdef double padded[LANES]
    if n_left >= LANES:
        return load(first) if stride == 1 else load_strided(first, stride)
    for lane in range(LANES):
        padded[lane] = first[lane * stride] if lane < n_left else 0
    return load(padded)


cdef inline void write(
    double* first, Py_ssize_t stride, Py_ssize_t n_left, vec values
) noexcept nogil:
    cdef int lane
    if stride == 1 and n_left >= LANES:
        store(first, values)
        return
    for lane in range(LANES):
        if lane < n_left:
            first[lane * stride] = lane_of(values, lane)


cdef inline vec times(vec weight, vec value) noexcept nogil:
    """Multiply, taking zero times infinity to be zero."""
    return where(equal(weight, splat(0)), splat(0), weight * value)
