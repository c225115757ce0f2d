"""Turn lists of neighbouring points into lists of the rows that they stand for.

The lists are those of votes.pyx. Point i has the ascending rows from `member_starts[i]`
up to `member_starts[i + 1]` of `members`; None for either means 0, 1, 2, ...
List i never gets row `own_rows[i]`.
"""

import numpy as np

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memmove
from simd cimport prefetch

cdef enum:
    MAX_INSERTED = 64  # rows at one distance; more are sorted by qsort

cdef struct Members:
    const Py_ssize_t* starts
    const Py_ssize_t* rows


cdef const Py_ssize_t* address(const Py_ssize_t[::1] table):
    if table is None:
        return NULL
    return &table[0]


cdef inline Py_ssize_t entry(const Py_ssize_t* table, Py_ssize_t i) noexcept nogil:
    return i if table == NULL else table[i]


cdef int compare(const void* a, const void* b) noexcept nogil:
    cdef Py_ssize_t first = (<Py_ssize_t*>a)[0], second = (<Py_ssize_t*>b)[0]
    return (first > second) - (first < second)


cdef void sort(Py_ssize_t* rows, Py_ssize_t n) noexcept nogil:
    qsort(rows, n, sizeof(Py_ssize_t), compare)


cdef inline void list_one(
    const Py_ssize_t* points,
    const double* distances,
    Py_ssize_t n_points,
    Members members,
    Py_ssize_t own,
    Py_ssize_t k,
    Py_ssize_t* listed,
    double* listed_distances,
) noexcept nogil:
    """List the `k` nearest rows; at equal distances, lower rows first."""
    cdef Py_ssize_t e, m, row, stop, place, size = 0, n_fixed = 0
    cdef bint is_sorted = True
    for e in range(n_points):
        if e and distances[e] != distances[e - 1]:
            if size == k:
                break
            if not is_sorted:
                sort(listed + n_fixed, size - n_fixed)
            n_fixed, is_sorted = size, True
        stop = entry(members.starts, points[e] + 1)
        for m in range(entry(members.starts, points[e]), stop):
            row = entry(members.rows, m)
            if row == own:
                continue
            if size < k:
                listed_distances[size] = distances[e]
                size += 1
                if size - n_fixed > MAX_INSERTED:
                    listed[size - 1], is_sorted = row, size == k
                    if is_sorted:
                        sort(listed + n_fixed, size - n_fixed)
                    continue
            elif row > listed[k - 1]:
                break
            place = size - 1
            while place > n_fixed and listed[place - 1] > row:
                listed[place] = listed[place - 1]
                place -= 1
            listed[place] = row
    if not is_sorted:
        sort(listed + n_fixed, size - n_fixed)


cdef inline bint copy_one(
    const Py_ssize_t* points,
    const double* distances,
    Py_ssize_t n_points,
    Py_ssize_t k,
    Py_ssize_t* listed,
    double* listed_distances,
) noexcept nogil:
    """Do the same where each point is its row; give up if many ties are disordered."""
    cdef Py_ssize_t e, row, place, patience = MAX_INSERTED * n_points
    memmove(listed, points, k * sizeof(Py_ssize_t))
    memmove(listed_distances, distances, k * sizeof(double))
    for e in range(1, n_points):
        row, place = points[e], min(e, k)
        # One branch, which is seldom taken, and not one for each condition.
        while (distances[place - 1] == distances[e]) & (listed[place - 1] > row):
            if place < k:
                listed[place] = listed[place - 1]
            place -= 1
            listed[place] = row
            patience -= 1
            if patience < 0:
                return False
            if not place:
                break
    return True


def list_rows(
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    const Py_ssize_t[::1] member_starts,
    const Py_ssize_t[::1] member_rows,
    const Py_ssize_t[::1] own_rows,
    const Py_ssize_t[::1] out_starts,
    Py_ssize_t[::1] out_rows,
    double[::1] out_distances,
):
    """Fill part `rows[i]` of the output from list i, which must be able to fill it."""
    cdef Py_ssize_t i, e, ahead, first, size, n = rows.shape[0]
    cdef bint is_plain = member_rows is None and own_rows is None
    cdef Members members
    members.starts, members.rows = address(member_starts), address(member_rows)
    with nogil, cython.boundscheck(False):  # an empty list may start at the very end
        for i in range(n):
            prefetch(&out_starts[rows[min(i + 16, n - 1)]])
            ahead = out_starts[rows[min(i + 6, n - 1)]]
            for e in range(0, 24, 8):
                prefetch(&out_rows[ahead + e])
                prefetch(&out_distances[ahead + e])
            if members.starts != NULL:
                for e in range(starts[min(i + 4, n)], starts[min(i + 5, n)]):
                    prefetch(members.starts + points[e])
                for e in range(starts[min(i + 2, n)], starts[min(i + 3, n)]):
                    prefetch(members.rows + members.starts[points[e]])
            first = out_starts[rows[i]]
            size = out_starts[rows[i] + 1] - first
            if not size or is_plain and copy_one(
                &points[starts[i]],
                &distances[starts[i]],
                starts[i + 1] - starts[i],
                size,
                &out_rows[first],
                &out_distances[first],
            ):
                continue
            list_one(
                &points[starts[i]],
                &distances[starts[i]],
                starts[i + 1] - starts[i],
                members,
                -1 if own_rows is None else own_rows[i],
                size,
                &out_rows[first],
                &out_distances[first],
            )


def count_rows(
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const Py_ssize_t[::1] member_starts,
    const Py_ssize_t[::1] own_points,
):
    """Return the rows of each list, less one if list i holds `own_points[i]`."""
    cdef Py_ssize_t i, e, own, count
    cdef Py_ssize_t[::1] counts = np.empty(starts.shape[0] - 1, np.intp)
    cdef const Py_ssize_t* firsts = address(member_starts)
    with nogil:
        for i in range(counts.shape[0]):
            own, count = -1 if own_points is None else own_points[i], 0
            for e in range(starts[i], starts[i + 1]):
                count += entry(firsts, points[e] + 1) - entry(firsts, points[e])
                count -= points[e] == own
            counts[i] = count
    return counts.base


def split(
    tuple arrays,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] places,
    object[:, ::1] views,
):
    """Put a view of part i of array j at `views[j, places[i]]`."""
    cdef Py_ssize_t i, j
    cdef object start, stop = starts[0]
    cdef list empty = [array[:0] for array in arrays]
    for i in range(places.shape[0]):
        # Making a slice costs nearly as much as using it, so the arrays share one.
        start, stop = stop, starts[i + 1]
        piece = slice(start, stop)
        for j in range(views.shape[0]):
            views[j, places[i]] = (
                arrays[j][piece] if starts[i] < starts[i + 1] else empty[j]
            )
