# The search in many dimensions, where boxes prune little but whole clusters.
#
# A batch of queries walks the tree together. In a leaf, a float32 matrix product
# rules out most points. With p a point and u a query, both relative to the leaf's
# centre and in units of its radius,
#
#     |u - p|^2 <= bound   if and only if   |p|^2 / 2 - u.p <= (bound - |u|^2) / 2.
#
# Rounding u, p, the d + 1 terms of the sum and the right side to float32 moves the
# sides by less than (d + 8) 2^-23 (|u|^2 + |p|^2). Shrinking both squared norms by
# `margin` gives that much away, so no point within the bound is ever ruled out.
#
# The same product gives a point that passes a distance, too low by at most twice the
# margin. If that is within a small tolerance, which the bound then allows for, it will
# do until the search ends. Otherwise the point is fetched and measured in float64.
#
# A leaf's points are in order of |p|, so each panel of them lies in a thin shell. As
# |u - p| is at least the gap between |u| and |p|, a query skips the shells out of its
# reach. On real rows, which crowd round a centre, that is a third to a half of them.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t
from nearest cimport (
    MAX_WAITING, Goal, Nearest, Space, append, box_distance, prune, reserve
)
from simd cimport LANES, bits, lane_sum, less, load, lowest_bit, mask, splat, vec

cdef extern from "filter.h" nogil:
    ctypedef float fvec
    fvec fsplat(float x)
    fvec fload(const float* source)
    void fstore(float* target, fvec x)
    mask fless(fvec a, fvec b)
    fvec fleast(fvec a, fvec b)
    unsigned fbits(mask condition)
    const double FLOOR

cdef enum:
    FLOATS = 2 * LANES
    PANEL_VECTORS = 3
    PANEL = PANEL_VECTORS * FLOATS  # the points of one product
    GROUP = 4  # the queries of one product: its 12 sums stay in registers
    BATCH = 64  # a bit of a word each
    # A query's first leaf is swept in steps of so many shells. Taken in turn, each
    # would be nearer than the last, and most of its points candidates for a while.
    FIRST_STEP = 8

cdef struct Filter:
    # A panel is PANEL halved squared norms, then PANEL values of each column.
    const float* panels
    const double* shells  # the least and the greatest |p| of each panel
    const Py_ssize_t* first_panels  # of each leaf
    const double* frames  # each leaf's centre, then 1 / its radius

cdef struct Member:  # a query that is in a leaf
    const double* query
    float* framed  # u
    Nearest* nearest
    double norm
    float threshold

cdef struct Product:  # of a panel and one query
    uint64_t passed  # a bit for each point
    float sums[PANEL]

cdef struct Batch:
    Py_ssize_t size
    double* queries
    float* framed  # room for the queries in a leaf's frame
    Nearest nearest[BATCH]
    Py_ssize_t homes[BATCH]  # the node that each query searched first
    Member members[BATCH]
    double inner[BATCH]  # each member needs only the shells between these radii
    double outer[BATCH]


cdef inline double margin(Py_ssize_t d) noexcept nogil:
    return (d + 8) / <double>(1 << 22)


cdef inline double squared_distance(
    const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total
    cdef vec difference, totals = splat(0)
    for j in range(d // LANES):
        difference = load(a + j * LANES) - load(b + j * LANES)
        totals += difference * difference
    total = lane_sum(totals)
    for j in range(d - d % LANES, d):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total


cdef inline double enter_frame(
    const double* query, const double* frame, Py_ssize_t d, float* framed
) noexcept nogil:
    """Write u, and return its shrunken squared norm; -inf lets every point pass."""
    cdef Py_ssize_t j
    cdef double scale = frame[d]
    cdef double norm = squared_distance(query, frame, d) * scale * scale
    if not norm < 1e30:  # too far for float32
        for j in range(d):
            framed[j] = 0
        return -INFINITY
    for j in range(d):
        framed[j] = <float>((query[j] - frame[j]) * scale)
    return norm * (1 - margin(d))


cdef inline void set_limits(
    Batch* batch, Py_ssize_t m, Py_ssize_t d, double scale
) noexcept nogil:
    """Bring a member's threshold and shells up to date with its bound."""
    cdef Member* member = &batch.members[m]
    cdef double bound = member.nearest.bound * scale * scale
    cdef double length = sqrt(member.norm)  # NaN if too far, and then none is skipped
    cdef double reach = sqrt(bound + FLOOR) * (1 + margin(d)) + length * margin(d)
    member.threshold = <float>min(0.5 * (bound - member.norm) + FLOOR, 1e38)
    batch.inner[m], batch.outer[m] = length - reach, length + reach


cdef inline uint64_t reaching(
    const Batch* batch, Py_ssize_t n_members, const double* shell
) noexcept nogil:
    """Return a bit for each member that may have a neighbour in a shell."""
    cdef Py_ssize_t i
    cdef uint64_t apart = 0
    for i in range((n_members + LANES - 1) // LANES):
        apart |= <uint64_t>bits(
            less(load(batch.outer + i * LANES), splat(shell[0]))
            | less(splat(shell[1]), load(batch.inner + i * LANES))
        ) << (i * LANES)
    return ~apart & (~0ULL >> (BATCH - n_members))


cdef inline bint multiply(
    const float* panel, Member** group, Py_ssize_t d, Product* products
) noexcept nogil:
    """Return whether any point passes; if so, fill in each query's product."""
    cdef Py_ssize_t g, j, v
    cdef fvec u, least
    cdef fvec points[PANEL_VECTORS]
    cdef fvec sums[GROUP][PANEL_VECTORS]
    cdef mask below = fless(fsplat(0), fsplat(0))
    for g in range(GROUP):
        for v in range(PANEL_VECTORS):
            sums[g][v] = fload(panel + v * FLOATS)
    for j in range(d):
        for v in range(PANEL_VECTORS):
            points[v] = fload(panel + (j + 1) * PANEL + v * FLOATS)
        for g in range(GROUP):
            u = fsplat(group[g].framed[j])
            for v in range(PANEL_VECTORS):
                sums[g][v] -= u * points[v]
    for g in range(GROUP):
        least = sums[g][0]
        for v in range(1, PANEL_VECTORS):
            least = fleast(least, sums[g][v])
        below |= fless(least, fsplat(group[g].threshold))
    if not fbits(below):
        return False
    for g in range(GROUP):
        products[g].passed = 0
        for v in range(PANEL_VECTORS):
            below = fless(sums[g][v], fsplat(group[g].threshold))
            products[g].passed |= <uint64_t>fbits(below) << (v * FLOATS)
            fstore(&products[g].sums[v * FLOATS], sums[g][v])
    return True


cdef inline int offer(
    const Space* space,
    const Member* member,
    Product* product,
    const float* panel,
    Py_ssize_t first,
    double radius,
) except -1 nogil:
    """Append the points of a panel that passed the filter."""
    cdef Py_ssize_t i, point, d = space.n_features
    cdef double distance, error, tolerance = min(256 * margin(d), 1.0 / 256)
    reserve(member.nearest, PANEL)
    while product.passed:
        i = lowest_bit(product.passed)
        product.passed &= product.passed - 1
        point = space.order[first + i]
        distance = 2 * <double>product.sums[i] + member.norm
        error = 3 * margin(d) * (2 * <double>panel[i] + member.norm) + 10 * FLOOR
        # From afar, all points would be within the tolerance of one another.
        if 0 < error <= tolerance * distance and distance < 16 * d:
            member.nearest.tolerance = tolerance
            distance = distance * radius * radius
        else:
            distance = squared_distance(member.query, space.points + point * d, d)
        append(member.nearest, distance, point)
    return 0


cdef inline int filter_leaf(
    const Space* space,
    const Filter* filter,
    const Goal* goal,
    Batch* batch,
    Py_ssize_t leaf,
    uint64_t active,
) except -1 nogil:
    cdef Py_ssize_t g, size, m = 0, n_members = 0, d = space.n_features
    cdef Py_ssize_t k = 0, step = 1, first, place, start = space.nodes[leaf].start
    cdef Py_ssize_t n_panels = (space.nodes[leaf].stop - start + PANEL - 1) // PANEL
    cdef const double* frame = filter.frames + leaf * (d + 1)
    cdef const float* panel
    cdef double radius = 1 / frame[d]
    cdef Product products[GROUP]
    cdef Member* group[GROUP]
    cdef Member* member
    while active:
        member = &batch.members[n_members]
        member.query = batch.queries + lowest_bit(active) * d
        member.nearest = &batch.nearest[lowest_bit(active)]
        member.framed = batch.framed + n_members * d
        member.norm = enter_frame(member.query, frame, d, member.framed)
        set_limits(batch, n_members, d, frame[d])
        if member.nearest.bound == INFINITY:
            step = FIRST_STEP
        active, n_members = active & (active - 1), n_members + 1
    for _ in range(n_panels):
        first, place = start + k * PANEL, filter.first_panels[leaf] + k
        panel = filter.panels + place * (d + 1) * PANEL
        active = reaching(batch, n_members, filter.shells + 2 * place)
        while active:
            size = 0
            for g in range(GROUP):  # a short group repeats its last member
                if active:
                    m, size = lowest_bit(active), size + 1
                    active &= active - 1
                group[g] = &batch.members[m]
            if multiply(panel, group, d, products):
                for g in range(size):
                    if products[g].passed:
                        offer(space, group[g], &products[g], panel, first, radius)
                        prune(group[g].nearest, goal)
                        set_limits(batch, group[g] - &batch.members[0], d, frame[d])
        k = k + step if k + step < n_panels else k % step + 1
    return 0


cdef inline Py_ssize_t walk_together(
    const Space* space,
    const Filter* filter,
    const Goal* goal,
    Batch* batch,
    Py_ssize_t root,
    uint64_t active,
) except -1 nogil:
    """Search below `root` for the `active` queries; return the pairs filtered."""
    cdef Py_ssize_t c, q, node, child, d = space.n_features
    cdef Py_ssize_t n_waiting = 1, n_pairs = 0
    cdef Py_ssize_t waiting[MAX_WAITING]
    cdef uint64_t actives[MAX_WAITING]
    cdef uint64_t wanted[2]
    cdef double totals[2]
    cdef double distance
    waiting[0], actives[0] = root, active
    while n_waiting:
        n_waiting -= 1
        node, active = waiting[n_waiting], actives[n_waiting]
        child = space.nodes[node].child
        if not child:
            filter_leaf(space, filter, goal, batch, node, active)
            n_pairs += batch.size * (space.nodes[node].stop - space.nodes[node].start)
            continue
        for c in range(2):
            wanted[c], totals[c] = 0, 0
        while active:
            q = lowest_bit(active)
            active &= active - 1
            for c in range(2):
                distance = box_distance(
                    batch.queries + q * d, space.boxes + (child + c) * 2 * d, d
                )
                totals[c] += distance
                wanted[c] |= <uint64_t>(
                    (distance <= batch.nearest[q].bound) & (batch.homes[q] != child + c)
                ) << q
        c = totals[0] <= totals[1]  # the nearer child goes on top
        for _ in range(2):
            waiting[n_waiting], actives[n_waiting] = child + c, wanted[c]
            n_waiting += wanted[c] != 0
            c = 1 - c
    return n_pairs


cdef inline void remeasure(
    const Space* space, const double* query, Nearest* nearest
) noexcept nogil:
    """Give the candidates the distances of `sum_of_squares`, a few at a time."""
    cdef Py_ssize_t i, j, first = 0, last = nearest.size - 1, d = space.n_features
    cdef const double* points[GROUP]
    cdef double totals[GROUP]
    cdef double difference
    while first <= last:
        for i in range(GROUP):
            points[i] = space.points + nearest.items[min(first + i, last)].point * d
            totals[i] = 0
        for j in range(d):
            for i in range(GROUP):
                difference = query[j] - points[i][j]
                totals[i] += difference * difference + space.norm.zero
        for i in range(GROUP):
            nearest.items[min(first + i, last)].distance = totals[i]
        first += GROUP
