"""The scan for NaN, infinity and huge values that every input goes through."""

from libc.math cimport fabs
from simd cimport LANES, bits, less_equal, load, mask, splat, vabs


def all_within(const double[::1] values, double limit):
    """Return whether no magnitude is above `limit`, or NaN."""
    cdef Py_ssize_t i, v, n = values.shape[0]
    cdef Py_ssize_t n_blocks = n // (4 * LANES)
    cdef mask lanes = less_equal(splat(0), splat(0))
    cdef bint result
    with nogil:
        for i in range(n_blocks):
            for v in range(4):
                lanes &= less_equal(
                    vabs(load(&values[(4 * i + v) * LANES])), splat(limit)
                )
        result = bits(lanes) == (1 << LANES) - 1
        for i in range(n_blocks * 4 * LANES, n):
            result &= fabs(values[i]) <= limit
    return result
