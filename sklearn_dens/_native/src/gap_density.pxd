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
#
# A value that is only known to lie between two edges is first taken for a gap. Then
# gap_cells.pxd finds its mass, given the exact values.

from gap_cells cimport Moments, observe, predict
from libc.math cimport INFINITY, isnan
from lane_algebra cimport BLOCK, factor, solve, triangle, whiten
from simd cimport bits, less, splat, vec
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
    int n_cells[BLOCK]  # of those gaps, the last so many lie between edges
    double floors[BLOCK]  # a log density too low to be worth the mass of the cells
    bint repeats[BLOCK]  # whether the row before has the same gaps
    int* gaps  # the columns of each row's gaps
    int* indices
    Py_ssize_t n_slots  # the columns that may have edges
    const Py_ssize_t* slots
    const double* edges  # two for each row and slot, or NaN


cdef inline void read_block(
    const Layout* layout,
    const double* rows,
    Py_ssize_t n_rows,
    Py_ssize_t n_columns,
    Py_ssize_t last,
    Block* block,
) noexcept nogil:
    """List each row's gaps, with column `last` (-1: none), and then its cells."""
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
        block.n_cells[r], block.floors[r] = 0, -INFINITY
        for j in reversed(range(block.n_slots if r < n_rows else 0)):
            if not isnan(block.edges[2 * (r * block.n_slots + j)]):
                gaps[m] = block.slots[j]
                m += 1
                block.n_cells[r] += 1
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


cdef inline vec weigh_cells(
    Group group,
    const Block* block,
    Py_ssize_t r,
    const vec* lower,
    const vec* shift,
    Moments* known,
    vec total,
) noexcept nogil:
    """Add the log mass of a row's cells, and leave their moments in `known`."""
    cdef Py_ssize_t slot, j, m = block.n_gaps[r], a = m
    cdef const double* edges
    cdef vec low, high
    for slot in range(block.n_slots):
        edges = block.edges + 2 * (r * block.n_slots + slot)
        if not isnan(edges[0]):
            a, j = a - 1, block.slots[slot]
            if not bits(less(splat(block.floors[r]), total)):
                known[a].mean, known[a].variance = splat(0), splat(0)
                total = splat(-INFINITY)
                continue
            low = (edges[0] - group.mean[j]) * group.scale[j] - shift[a]
            high = (edges[1] - group.mean[j]) * group.scale[j] - shift[a]
            total += observe(lower, a, m, low, high, known)
    return total


cdef inline Moments unscaled(
    Group group, Py_ssize_t j, vec shift, Moments moments
) noexcept nogil:
    """Return the moments of a gap in the units of its column."""
    moments.mean = group.mean[j] + (shift + moments.mean) / group.scale[j]
    moments.variance = moments.variance / group.scale[j] / group.scale[j]
    return moments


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
    Moments* last_gap,
) noexcept nogil:
    """Fill `z` and `joint`; and `last_gap`, if not NULL, for each row.

    `work` is left with the last row's moments of its cells, and then its `shift`.
    """
    cdef Py_ssize_t tile, first, r, v, j, a, m, d = layout.d
    cdef const int* gaps
    cdef Moments* known = <Moments*>work
    cdef vec* shift = work + 2 * d
    cdef vec* lower = shift + d
    cdef vec* own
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
        for v in range(VECTORS):
            total[v] = splat(0)
        for j in range(layout.n_features):
            for v in range(VECTORS):
                total[v] += group.terms[j] * block.rows[first + v][d + j]
        for j in range(n_indices):
            for v in range(VECTORS):
                total[v] += group.terms[block.indices[j * BLOCK + first + v]]
        for v in range(VECTORS):
            joint[tile * tile_stride + v] = total[v]
        for r in range(first, min(first + VECTORS, n_rows)):
            gaps, m = block.gaps + r * d, block.n_gaps[r]
            own = joint + tile * tile_stride + r - first
            if not block.repeats[r]:
                constant = group.constant[0]
                for a in range(m):
                    constant -= group.gap_constant[gaps[a]]
                if m and not layout.diagonal:
                    constant -= 0.5 * factor(group.precision, gaps, m, lower, work)
            own[0] += constant
            if m and not layout.diagonal:
                fill_gaps(layout, group, gaps, m, lower, shift, z + r)
                if block.n_cells[r]:  # which need the rest of the row's density now
                    for j in range(d):
                        own[0] -= 0.5 * z[j * BLOCK + r] * z[j * BLOCK + r]
                        z[j * BLOCK + r] = splat(0)
                    own[0] = weigh_cells(group, block, r, lower, shift, known, own[0])
                if last_gap != NULL:
                    a = m - block.n_cells[r] - 1
                    last_gap[r] = unscaled(
                        group, gaps[a], shift[a], predict(lower, a, m, known)
                    )
        for v in range(VECTORS):
            total[v] = splat(0)
        for j in range(d):
            for v in range(VECTORS):
                total[v] += z[j * BLOCK + first + v] * z[j * BLOCK + first + v]
        for v in range(VECTORS):
            joint[tile * tile_stride + v] -= 0.5 * total[v]
