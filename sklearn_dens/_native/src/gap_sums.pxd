# A group's expected statistics, given the observed cells. Its sums are the moments of
# (1, z), then the conditional covariances of the gaps, then one for each of its terms.

from cpython.exc cimport PyErr_CheckSignals
from gap_density cimport Block, Group, Layout
from lane_algebra cimport BLOCK, add_outer_products, factor, solve, symmetric, triangle
from simd cimport bits, less, splat, vec, where
from tile cimport VECTORS


cdef inline void add_gaps(
    const Layout* layout,
    Group group,
    const int* gaps,
    Py_ssize_t m,
    vec share,
    vec* work,
    vec* sums,
) noexcept nogil:
    """Add `share` times the conditional covariance of some gaps."""
    cdef Py_ssize_t a, b
    cdef vec* lower = work + 2 * layout.d
    if layout.diagonal:
        for a in range(m):
            sums[1 + layout.d + gaps[a]] += share
    elif bits(less(splat(0), share)):
        factor(group.precision, gaps, m, lower, work)
        for b in range(m):
            for a in range(b, m):
                work[a] = share if a == b else splat(0)
            solve(lower, b, m, 1, work)
            for a in range(b, m):
                sums[layout.n_moments + triangle(gaps[a]) + gaps[b]] += work[a]


cdef inline void add_block(
    const Layout* layout,
    Group group,
    const Block* block,
    Py_ssize_t n_rows,
    Py_ssize_t n_indices,
    const vec* joint,
    const vec* scales,
    const vec* terms,
    vec* work,
    vec* sums,
    vec negligible,
) noexcept nogil:
    """Add to a group's moments, its gaps' covariance, and its other sums."""
    cdef Py_ssize_t r, i, j, n_kept = 0, d = layout.d
    cdef vec* others = sums + layout.n_moments + layout.n_entries
    cdef vec shares[BLOCK]
    cdef int kept[BLOCK]
    cdef vec share, run = splat(0)
    for r in range(n_rows):
        share = joint[r // VECTORS * VECTORS * layout.n_groups + r % VECTORS]
        share = where(less(negligible, share), share, splat(0)) * scales[r]
        shares[r], kept[n_kept] = share, r
        n_kept += bits(less(splat(0), share)) != 0
        if block.n_gaps[r]:
            run += share
            if r + 1 == n_rows or not block.repeats[r + 1]:
                add_gaps(
                    layout, group, block.gaps + r * d, block.n_gaps[r], run, work, sums
                )
                run = splat(0)
    for i in range(n_kept):
        r = kept[i]
        share = shares[r]
        for j in range(layout.n_features):
            others[j] += share * block.rows[r][d + j]
        for j in range(n_indices):
            others[block.indices[j * BLOCK + r]] += share
        if layout.diagonal:
            sums[0] += share
            for j in range(1, d + 1):
                sums[j] += share * terms[j * BLOCK + r]
                sums[d + j] += share * terms[j * BLOCK + r] * terms[j * BLOCK + r]
    if n_kept and not layout.diagonal:
        add_outer_products(shares, terms, kept, n_kept, layout.width, sums)


cdef inline int whiten_gaps(
    const Layout* layout, Group group, vec* sums, vec* work
) except -1:
    """Add W C W' to the moments, where C is the sum of the gaps' covariances."""
    cdef Py_ssize_t i, j, a
    cdef const vec* covariance = sums + layout.n_moments
    cdef vec entry
    for i in range(layout.d):
        PyErr_CheckSignals()
        for j in range(i + 1):
            entry = splat(0)
            for a in range(i + 1):
                entry += (
                    group.whitening[triangle(i) + a] * covariance[symmetric(a, j)]
                )
            work[j] = entry
        for j in range(i + 1):
            entry = splat(0)
            for a in range(j + 1):
                entry += work[a] * group.whitening[triangle(j) + a]
            sums[triangle(i + 1) + j + 1] += entry
    return 0
