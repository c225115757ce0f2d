# Pseudo-random places, for a look at a few rows that no order of them can mislead.

from libc.stdint cimport uint64_t


cdef inline Py_ssize_t draw_index(uint64_t* state, Py_ssize_t n) noexcept nogil:
    """Advance a linear congruential generator, and return a number below `n`."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Py_ssize_t>((state[0] >> 12) * (1.0 / (1ULL << 52)) * n)
