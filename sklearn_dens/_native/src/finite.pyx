"""The scan for NaN and infinity that every input goes through."""

from simd cimport LANES, lane_sum, load, splat, vec


def all_finite(const double[::1] values):
    """Return whether no value is NaN or infinite: only then is each 0 * x zero."""
    cdef Py_ssize_t i, v, n = values.shape[0]
    cdef Py_ssize_t n_blocks = n // (4 * LANES)
    cdef vec zeros[4]
    cdef double zero = 0
    with nogil:
        for v in range(4):
            zeros[v] = splat(0)
        for i in range(n_blocks):
            for v in range(4):
                zeros[v] += 0.0 * load(&values[(4 * i + v) * LANES])
        for i in range(n_blocks * 4 * LANES, n):
            zero += 0.0 * values[i]
        zero += lane_sum(zeros[0] + zeros[1] + zeros[2] + zeros[3])
    return zero == 0
