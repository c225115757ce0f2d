# Algebra on small symmetric and triangular matrices, a different one in each lane.
# A matrix is its lower triangle, row by row. A column of data is BLOCK vectors long.

from libc.math cimport INFINITY, log
from simd cimport lane_max, lane_sum, splat, vec, vexp, vlog, vmax
from tile cimport VECTORS

cdef enum:
    BLOCK = 16  # rows, which go through in tiles of VECTORS; more would leave the cache


cdef inline Py_ssize_t triangle(Py_ssize_t i) noexcept nogil:
    return i * (i + 1) // 2


cdef inline Py_ssize_t symmetric(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return triangle(max(i, j)) + min(i, j)


cdef inline vec factor(
    const vec* precision, const int* gaps, Py_ssize_t m, vec* lower, vec* work
) noexcept nogil:
    """Factor the gaps' block as L D L', with 1 / D on L's diagonal; return log |D|."""
    cdef Py_ssize_t a, b, c
    cdef vec entry, pivot, product = splat(1), total = splat(0)
    lower[0] = splat(1)
    for a in range(1, m):
        pivot = splat(1)
        for b in range(a):
            entry = precision[symmetric(gaps[a], gaps[b])]
            for c in range(b):
                entry -= work[c] * lower[triangle(b) + c]
            work[b] = entry
            lower[triangle(a) + b] = entry * lower[triangle(b) + b]
            pivot -= entry * lower[triangle(a) + b]
        pivot = vmax(pivot, splat(1e-15))  # or rounding has cancelled it
        lower[triangle(a) + a] = splat(1) / pivot
        product *= pivot
        if a % 16 == 0 or a == m - 1:  # before the product can underflow
            total += vlog(product)
            product = splat(1)
    return total


cdef inline void solve(
    const vec* lower, Py_ssize_t first, Py_ssize_t m, Py_ssize_t n, vec* x
) noexcept nogil:
    """Solve L D L' x = b in place, from row `first` on; b is 0 before that.

    It has `n` columns, up to VECTORS.
    """
    cdef Py_ssize_t a, b, v
    cdef vec entries[VECTORS]
    for a in range(first + 1, m):
        for v in range(n):
            entries[v] = x[a * n + v]
        for b in range(first, a):
            for v in range(n):
                entries[v] -= lower[triangle(a) + b] * x[b * n + v]
        for v in range(n):
            x[a * n + v] = entries[v]
    for a in range(m - 1, first - 1, -1):
        for v in range(n):
            entries[v] = x[a * n + v] * lower[triangle(a) + a]
        for b in range(a + 1, m):
            for v in range(n):
                entries[v] -= lower[triangle(b) + a] * x[b * n + v]
        for v in range(n):
            x[a * n + v] = entries[v]


cdef inline void whiten(
    const vec* whitening, Py_ssize_t d, vec* z
) noexcept nogil:
    """Multiply a tile of rows by a lower triangle, in place; a column is BLOCK long."""
    cdef Py_ssize_t i, j, v
    cdef const vec* row
    cdef vec upper[VECTORS]
    cdef vec lower[VECTORS]
    for i in range(d - 2, -1, -2):  # two at a time, so each load feeds two products
        row = whitening + triangle(i)
        for v in range(VECTORS):
            upper[v] = splat(0)
            lower[v] = z[(i + 1) * BLOCK + v] * row[2 * i + 2]
        for j in range(i + 1):
            for v in range(VECTORS):
                upper[v] += z[j * BLOCK + v] * row[j]
                lower[v] += z[j * BLOCK + v] * row[i + 1 + j]
        for v in range(VECTORS):
            z[i * BLOCK + v] = upper[v]
            z[(i + 1) * BLOCK + v] = lower[v]
    if d % 2:
        for v in range(VECTORS):
            z[v] *= whitening[0]


cdef inline void add_outer_products(
    const vec* shares,
    const vec* terms,
    const int* rows,
    Py_ssize_t n_rows,
    Py_ssize_t width,
    vec* totals,
) noexcept nogil:
    """Add share * term_i * term_j to a lower triangle, three by three."""
    cdef Py_ssize_t i, j, a, b, r
    cdef vec shared[BLOCK][3]
    cdef vec sums[3][3]
    for i in range(0, width, 3):
        for r in range(n_rows):
            for a in range(3):
                shared[r][a] = shares[rows[r]] * terms[(i + a) * BLOCK + rows[r]]
        for j in range(0, i + 1, 3):
            for a in range(3):
                for b in range(3):
                    sums[a][b] = splat(0)
            for r in range(n_rows):
                for a in range(3):
                    for b in range(3):
                        sums[a][b] += shared[r][a] * terms[(j + b) * BLOCK + rows[r]]
            for a in range(3):
                for b in range(3):
                    if j < i or b <= a:
                        totals[triangle(i + a) + j + b] += sums[a][b]


cdef inline double join_lanes(vec log_density, vec* scale) noexcept nogil:
    """Return the log of the lanes' total density, and scale each to its share."""
    cdef double total, largest = lane_max(log_density)
    cdef vec shares
    if largest == -INFINITY:
        return largest
    shares = vexp(log_density - largest)
    total = lane_sum(shares)
    scale[0] *= shares / splat(total)
    return largest + log(total)
