"""Number the distinct rows of an array, with a hash table."""

import numpy as np

from libc.stdint cimport uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from probes cimport draw_index
from simd cimport prefetch

cdef struct Tally:
    uint64_t hash
    Py_ssize_t count


cdef inline uint64_t hash_of(const double* row, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    cdef uint64_t word, total = 0
    cdef double value
    for j in range(d):
        value = row[j] + 0.0  # -0.0 becomes 0.0
        memcpy(&word, &value, 8)
        word += <uint64_t>j * 0x9E3779B97F4A7C15ULL
        word = (word ^ word >> 32) * 0xD6E8FEB86659FD93ULL
        total += (word ^ word >> 32) * 0xD6E8FEB86659FD93ULL
    return total ^ total >> 32


def hash_rows(const double[:, ::1] X, uint64_t[::1] hashes):
    """Give equal rows equal hashes."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            hashes[i] = hash_of(&X[i, 0], X.shape[1])


def count_equal_pairs(const double[:, ::1] X, Py_ssize_t n_draws):
    """Draw rows with replacement; return how many pairs of them have equal hashes."""
    cdef Py_ssize_t row, n_pairs = 0
    cdef uint64_t found, slot, state = 0, low = (4 << int(n_draws).bit_length()) - 1
    cdef Tally* table = <Tally*>calloc(low + 1, sizeof(Tally))
    if table == NULL:
        raise MemoryError("Cannot allocate a hash table.")
    for _ in range(n_draws):
        row = draw_index(&state, X.shape[0])
        found = hash_of(&X[row, 0], X.shape[1])
        slot = found & low
        while table[slot].count and table[slot].hash != found:
            slot = (slot + 1) & low
        n_pairs += table[slot].count
        table[slot] = Tally(found, table[slot].count + 1)
    free(table)
    return n_pairs


def number_rows(
    const double[:, ::1] X,
    uint64_t[::1] labels,
    uint64_t[::1] table,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t n_distinct,
):
    """Replace hashes in `labels` by numbers of distinct rows; return how many.

    `table` is a hash table of a power of two of slots, more than there are rows.
    A used slot holds 1 + a row in its low bits, and the rest of that row's hash.
    """
    cdef Py_ssize_t i, j, other, d = X.shape[1]
    cdef uint64_t slot, tag, low = table.shape[0] - 1
    with nogil:
        for i in range(start, stop):
            prefetch(&table[labels[min(i + 24, stop - 1)] & low])
            slot, tag = labels[i] & low, labels[i] & ~low
            while table[slot]:
                if table[slot] & ~low == tag:
                    other, j = (table[slot] & low) - 1, 0
                    while j < d and X[other, j] == X[i, j]:
                        j += 1
                    if j == d:
                        labels[i] = labels[other]
                        break
                slot = (slot + 1) & low
            else:
                table[slot], labels[i] = tag | (i + 1), n_distinct
                n_distinct += 1
    return n_distinct


def group_rows(const Py_ssize_t[::1] labels, Py_ssize_t n_labels):
    """Return where each label's rows start, and the rows by label."""
    cdef Py_ssize_t[::1] starts = np.zeros(n_labels + 1, np.intp)
    cdef Py_ssize_t[::1] rows = np.empty(labels.shape[0], np.intp)
    cdef Py_ssize_t i, end = 0
    with nogil:
        for i in range(labels.shape[0]):
            starts[labels[i]] += 1
        for i in range(n_labels + 1):
            end += starts[i]
            starts[i] = end
        for i in range(labels.shape[0] - 1, -1, -1):
            starts[labels[i]] -= 1
            rows[starts[labels[i]]] = i
    return starts.base, rows.base
