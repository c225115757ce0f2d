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
from simd cimport bits, less, prefetch, splat, vec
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
    bint repeats[BLOCK]  # whether the row before has the same gaps and cells
    int* gaps  # the columns of each row's gaps
    int* indices
    Py_ssize_t n_slots  # the columns that may have edges
    const Py_ssize_t* slots
    const double* edges  # two for each row and slot, or NaN


cdef struct Workspace:
    Moments* known  # of the cells, for a tile of rows
    vec* shift  # of their gaps
    vec* lower


cdef inline Py_ssize_t workspace_size(const Layout* layout) noexcept nogil:
    return 3 * VECTORS * layout.d + layout.n_entries


cdef inline Workspace workspace(vec* room, Py_ssize_t d) noexcept nogil:
    return Workspace(<Moments*>room, room + 2 * VECTORS * d, room + 3 * VECTORS * d)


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
        block.repeats[r] = r > 0 and (
            m == block.n_gaps[r - 1] and block.n_cells[r] == block.n_cells[r - 1]
        )
        for j in range(m if block.repeats[r] else 0):
            block.repeats[r] &= gaps[j] == gaps[j - d]
        for j in range(n_columns - first):
            block.indices[j * BLOCK + r] = <int>block.rows[r][first + j]


cdef inline void fill_gaps(
    const Layout* layout,
    Group group,
    const int* gaps,
    Py_ssize_t m,
    Py_ssize_t n,
    const vec* lower,
    vec* shift,
    vec* z,
) noexcept nogil:
    """Move the gaps that `n` rows share, by `shift`, to their conditional mean."""
    cdef Py_ssize_t a, i, v
    cdef vec entries[VECTORS]
    for a in range(m):
        for v in range(n):
            entries[v] = splat(0)
        for i in range(gaps[a], layout.d):
            for v in range(n):
                entries[v] -= group.whitening[triangle(i) + gaps[a]] * z[i * BLOCK + v]
        for v in range(n):
            shift[a * n + v] = entries[v]
    solve(lower, 0, m, n, shift)
    for a in range(m):
        for v in range(n):
            entries[v] = shift[a * n + v]
        for i in range(gaps[a], layout.d):
            for v in range(n):
                z[i * BLOCK + v] += group.whitening[triangle(i) + gaps[a]] * entries[v]


cdef inline void weigh_cells(
    Group group,
    const Block* block,
    Py_ssize_t r,
    Py_ssize_t n,
    const vec* lower,
    const vec* shift,
    Moments* known,
    vec* total,
) noexcept nogil:
    """Add the log mass of `n` rows' cells, and leave their moments in `known`."""
    cdef Py_ssize_t slot, j, v, side, m = block.n_gaps[r], a = m
    cdef const double* edges
    cdef unsigned worthwhile
    cdef vec ends[2 * VECTORS]
    for slot in range(block.n_slots):
        edges = block.edges + 2 * (r * block.n_slots + slot)
        if isnan(edges[0]):
            continue
        a, j, worthwhile = a - 1, block.slots[slot], 0
        for v in range(n):
            worthwhile |= bits(less(splat(block.floors[r + v]), total[v]))
            for side in range(2):
                ends[2 * v + side] = (
                    edges[2 * v * block.n_slots + side] - group.mean[j]
                ) * group.scale[j] - shift[a * n + v]
        if worthwhile:
            observe(lower, a, m, n, ends, total, known)
            continue
        for v in range(n):
            known[a * n + v].mean = known[a * n + v].variance = splat(0)
            total[v] = splat(-INFINITY)


cdef inline Moments unscaled(
    Group group, Py_ssize_t j, vec shift, Moments moments
) noexcept nogil:
    """Return the moments of a gap in the units of its column."""
    moments.mean = group.mean[j] + (shift + moments.mean) / group.scale[j]
    moments.variance = moments.variance / group.scale[j] / group.scale[j]
    return moments


cdef inline void condition(
    const Layout* layout,
    Group group,
    const Block* block,
    Py_ssize_t r,
    Py_ssize_t n,
    vec* z,
    Workspace work,
    vec* joint,
    Moments* last_gap,
) noexcept nogil:
    """Take `n` rows from `r` on, whose gaps and cells `work.lower` is the factor of."""
    cdef Py_ssize_t j, v, m = block.n_gaps[r], a = m - block.n_cells[r] - 1
    cdef const int* gaps = block.gaps + r * layout.d
    cdef Moments found[VECTORS]
    if m < layout.d:
        fill_gaps(layout, group, gaps, m, n, work.lower, work.shift, z + r)
    else:  # no value is exact, so nothing moves them
        for j in range(m * n):
            work.shift[j] = splat(0)
    if block.n_cells[r]:  # which need the rest of the row's density now
        for j in range(layout.d):
            for v in range(n):
                joint[v] -= 0.5 * z[j * BLOCK + r + v] * z[j * BLOCK + r + v]
                z[j * BLOCK + r + v] = splat(0)
        weigh_cells(group, block, r, n, work.lower, work.shift, work.known, joint)
    if last_gap != NULL:
        predict(work.lower, a, m, n, work.known, found)
        for v in range(n):
            last_gap[r + v] = unscaled(group, gaps[a], work.shift[a * n + v], found[v])


cdef inline void log_joint(
    const Layout* layout,
    Group group,
    const Block* block,
    Py_ssize_t n_rows,
    Py_ssize_t n_indices,
    vec* z,
    vec* room,
    vec* joint,
    Py_ssize_t tile_stride,
    Moments* last_gap,
) noexcept nogil:
    """Fill `z` and `joint`; and `last_gap`, if not NULL, for each row.

    The `workspace` in `room` is left with what it held for the last rows.
    """
    cdef Py_ssize_t tile, first, r, v, j, a, m, n, n_exact, d = layout.d
    cdef const int* gaps
    cdef Workspace work = workspace(room, d)
    cdef vec* own
    cdef vec total[VECTORS]
    cdef vec constant = splat(0)
    # The processor cannot foresee the order in which `factor` reads so many entries.
    for j in range(layout.n_entries if block.n_cells[0] > d // 2 else 0):
        prefetch(group.precision + j)
    for tile in range((n_rows + VECTORS - 1) // VECTORS):
        first = tile * VECTORS
        for j in range(d):
            for v in range(VECTORS):
                z[j * BLOCK + first + v] = (
                    block.rows[first + v][j] - group.mean[j]
                ) * group.scale[j]
        n_exact = VECTORS * d
        for r in range(first, first + VECTORS):
            n_exact -= block.n_gaps[r]
            for a in range(block.n_gaps[r]):
                z[block.gaps[r * d + a] * BLOCK + r] = splat(0)
        if n_exact and not layout.diagonal:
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
        n = VECTORS if first + VECTORS <= n_rows else 1  # rows that go together
        for v in range(1, VECTORS):
            n = n if block.repeats[first + v] else 1
        for r in range(first, first + 1 if n > 1 else min(first + VECTORS, n_rows)):
            gaps, m = block.gaps + r * d, block.n_gaps[r]
            own = joint + tile * tile_stride + r - first
            if not block.repeats[r]:
                constant = group.constant[0]
                for a in range(m):
                    constant -= group.gap_constant[gaps[a]]
                if m and not layout.diagonal:
                    constant -= 0.5 * factor(group.precision, gaps, m, work.lower, room)
            for v in range(n):
                own[v] += constant
            if not m or layout.diagonal:
                continue
            if n == 1:  # a constant lets the compiler unroll the loops
                condition(layout, group, block, r, 1, z, work, own, last_gap)
            else:
                condition(layout, group, block, r, VECTORS, z, work, own, last_gap)
        for v in range(VECTORS):
            total[v] = splat(0)
        for j in range(d):
            for v in range(VECTORS):
                total[v] += z[j * BLOCK + first + v] * z[j * BLOCK + first + v]
        for v in range(VECTORS):
            joint[tile * tile_stride + v] -= 0.5 * total[v]
