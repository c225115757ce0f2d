# The least box around some rows: d lower, then d upper, limits.

from libc.math cimport INFINITY
from simd cimport LANES, load, store, vec, vmax, vmin


cdef inline void make_empty(double* box, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        box[j], box[d + j] = INFINITY, -INFINITY


cdef inline void widen(double* box, const double* row, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    cdef vec x
    for j in range(d // LANES):
        x = load(row + j * LANES)
        store(box + j * LANES, vmin(load(box + j * LANES), x))
        store(box + d + j * LANES, vmax(load(box + d + j * LANES), x))
    for j in range(d - d % LANES, d):
        box[j], box[d + j] = min(box[j], row[j]), max(box[d + j], row[j])
