# The joint density of Gaussian components and the observed cells of a block of rows.
#
# A component is a lane, so all lanes share a row's pattern of gaps, and no two rows
# need share one. A row is whitened with its gaps at the mean, z = W (x - mean). The
# gaps then move to their conditional mean, which makes |z| least. That takes a factor
# of the precision's block for the gaps alone, so a few gaps cost little. The block's
# inverse is their conditional covariance. Each column of W is scaled to length 1, so
# the pivots lie in (0, 1] whatever the units.
#
# After its Gaussian cells a row may hold features, each of which adds a multiple of
# itself to a component's log density, and then indices, each of which adds a table
# entry. Those are the sufficient statistics of angles and of categories.

from libc.math cimport isnan
from lane_algebra cimport BLOCK, factor, solve, triangle, whiten
from simd cimport splat, vec
from tile cimport VECTORS


cdef struct Layout:
    bint diagonal
    Py_ssize_t d  # the Gaussian columns
    Py_ssize_t n_features
    Py_ssize_t n_groups
    Py_ssize_t n_entries  # of a stored matrix
    Py_ssize_t width  # 1 + d, padded for `add_outer_products`
    Py_ssize_t n_moments


cdef struct Group:  # LANES components
    vec* constant
    vec* mean
    vec* scale  # the length of each column of W
    vec* gap_constant  # what a gap in each column takes out of `constant`
    vec* whitening  # W over `scale`: the lower triangle, row by row
    vec* precision  # of that matrix, stored likewise
    vec* terms  # the coefficients of the features, then the table


cdef struct Block:
    const double* rows[BLOCK]
    int n_gaps[BLOCK]
    bint repeats[BLOCK]  # whether the row before has the same gaps
    int* gaps  # the columns of each row's gaps
    int* indices


cdef inline void read_block(
    const Layout* layout,
    const double* rows,
    Py_ssize_t n_rows,
    Py_ssize_t n_columns,
    Py_ssize_t last,
    Block* block,
) noexcept nogil:
    """List each row's gaps, with column `last` (-1: none) as the final one."""
    cdef Py_ssize_t r, j, m, d = layout.d, first = d + layout.n_features
    cdef int* gaps
    for r in range(BLOCK):
        block.rows[r] = rows + min(r, n_rows - 1) * n_columns
        gaps, m = block.gaps + r * d, 0
        for j in range(d):
            gaps[m] = j
            m += (isnan(block.rows[r][j]) != 0) & (j != last)
        if last >= 0:
            gaps[m] = last
            m += 1
        block.n_gaps[r] = m
        block.repeats[r] = r > 0 and m == block.n_gaps[r - 1]
        for j in range(m if block.repeats[r] else 0):
            block.repeats[r] &= gaps[j] == gaps[j - d]
        for j in range(n_columns - first):
            block.indices[j * BLOCK + r] = <int>block.rows[r][first + j]


cdef inline void fill_gaps(
    const Layout* layout,
    Group group,
    const int* gaps,
    Py_ssize_t m,
    const vec* lower,
    vec* shift,
    vec* z,
) noexcept nogil:
    """Move one row's gaps, by `shift`, to their conditional mean."""
    cdef Py_ssize_t a, i
    cdef vec entry
    for a in range(m):
        entry = splat(0)
        for i in range(gaps[a], layout.d):
            entry -= group.whitening[triangle(i) + gaps[a]] * z[i * BLOCK]
        shift[a] = entry
    solve(lower, 0, m, shift)
    for a in range(m):
        entry = shift[a]
        for i in range(gaps[a], layout.d):
            z[i * BLOCK] += group.whitening[triangle(i) + gaps[a]] * entry


cdef inline void log_joint(
    const Layout* layout,
    Group group,
    const Block* block,
    Py_ssize_t n_rows,
    Py_ssize_t n_indices,
    vec* z,
    vec* work,
    vec* joint,
    Py_ssize_t tile_stride,
    vec* last_gap,
) noexcept nogil:
    """Fill `z` and `joint`; and `last_gap`, if not NULL, with its two moments."""
    cdef Py_ssize_t tile, first, r, v, j, a, m, d = layout.d
    cdef const int* gaps
    cdef vec* shift = work + d
    cdef vec* lower = shift + d
    cdef vec total[VECTORS]
    cdef vec constant = splat(0)
    for tile in range((n_rows + VECTORS - 1) // VECTORS):
        first = tile * VECTORS
        for j in range(d):
            for v in range(VECTORS):
                z[j * BLOCK + first + v] = (
                    block.rows[first + v][j] - group.mean[j]
                ) * group.scale[j]
        for r in range(first, first + VECTORS):
            for a in range(block.n_gaps[r]):
                z[block.gaps[r * d + a] * BLOCK + r] = splat(0)
        if not layout.diagonal:
            whiten(group.whitening, d, z + first)
        for r in range(first, first + VECTORS):
            gaps, m = block.gaps + r * d, block.n_gaps[r]
            if not block.repeats[r]:
                constant = group.constant[0]
                for a in range(m):
                    constant -= group.gap_constant[gaps[a]]
                if m and not layout.diagonal:
                    constant -= 0.5 * factor(group.precision, gaps, m, lower, work)
            joint[tile * tile_stride + r - first] = constant
            if m and not layout.diagonal:
                fill_gaps(layout, group, gaps, m, lower, shift, z + r)
                if last_gap != NULL:
                    j = gaps[m - 1]
                    last_gap[r] = group.mean[j] + shift[m - 1] / group.scale[j]
                    last_gap[BLOCK + r] = (
                        lower[triangle(m) - 1] / group.scale[j] / group.scale[j]
                    )
        for v in range(VECTORS):
            total[v] = splat(0)
        for j in range(d):
            for v in range(VECTORS):
                total[v] += z[j * BLOCK + first + v] * z[j * BLOCK + first + v]
        for v in range(VECTORS):
            total[v] = joint[tile * tile_stride + v] - 0.5 * total[v]
        for j in range(layout.n_features):
            for v in range(VECTORS):
                total[v] += group.terms[j] * block.rows[first + v][d + j]
        for j in range(n_indices):
            for v in range(VECTORS):
                total[v] += group.terms[block.indices[j * BLOCK + first + v]]
        for v in range(VECTORS):
            joint[tile * tile_stride + v] = total[v]
