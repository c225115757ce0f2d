# The search in few dimensions, and in any number for norms other than the Euclidean.
#
# A packet of nearby queries, one a lane, walks the tree as one. So they share each
# branch, which is what a walk mostly costs. The distances to a point are held, as one
# vector, if any lane has it within its bound. For a few neighbours, a sorting network
# keeps each lane's least distances and so its bound; most held points are then out of
# bounds before they reach a list. For many, the lists are settled as they grow.

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from nearest cimport MAX_WAITING, Goal, Nearest, Space, prune, reserve
from norms cimport (
    MINKOWSKI, Kind, Terms, add_term, clear, measure_boxes, reduced, rough_minkowski
)
from simd cimport (
    LANES, load, lowest_bit, splat, store, vec, vmax, vmin
)

cdef extern from "packet.h" nogil:
    unsigned lanes_within(vec a, vec b)
    int count_bits "__builtin_popcount" (unsigned word)

cdef enum:
    STEP = 4  # points measured at once, to hide the latency of their sums
    MAX_LEAST = 80  # the longest network; beyond it, settling lists is quicker
    MAX_LEAF = 64  # a bit of a word each
    MAX_HELD = 512
    PER_WORD = 64 // LANES

cdef struct Packet:
    double bounds[LANES]  # negative in a lane without a query
    double floors[LANES]
    double slacks[LANES]
    double least[MAX_LEAST][LANES]  # ascending
    double measured[MAX_LEAF][LANES]
    double held[MAX_HELD + PER_WORD][LANES]
    double gaps[LANES * MAX_WAITING][LANES]  # the distances to the waiting nodes
    Py_ssize_t positions[MAX_HELD + STEP]  # of the held points, in tree order
    Py_ssize_t waiting[LANES * MAX_WAITING]
    Py_ssize_t n_held, n_waiting, n_scanned
    double* queries  # a vector a column
    Nearest* nearest  # of each lane


cdef inline void hold_points(
    const Space* space, Packet* packet, Py_ssize_t leaf, Py_ssize_t d, Kind kind
) noexcept nogil:
    """Hold the points of a leaf that are within some lane's bound."""
    cdef Py_ssize_t i, j, step, n_held = packet.n_held, stride = space.stride
    cdef Py_ssize_t first = space.nodes[leaf].start
    cdef Py_ssize_t size = space.nodes[leaf].stop - first
    cdef const double* columns = space.columns + first
    cdef const double* queries = packet.queries
    cdef vec x, difference, bounds = load(packet.bounds)
    cdef Terms terms[STEP]
    cdef uint64_t found, within = 0
    for step in range((size + STEP - 1) // STEP):
        for i in range(STEP):
            clear(&terms[i])
        for j in range(d):
            x = load(queries + j * LANES)
            for i in range(STEP):
                difference = x - columns[j * stride + step * STEP + i]
                add_term(&terms[i], difference, kind, &space.norm)
        found = 0
        for i in range(STEP):
            x = reduced(&terms[i], kind, &space.norm)
            store(packet.measured[step * STEP + i], x)
            found |= <uint64_t>(lanes_within(x, bounds) != 0) << i
        within |= found << (step * STEP)
    within &= ~0ULL >> (64 - size)
    while within:
        i = lowest_bit(within)
        within &= within - 1
        x = load(packet.measured[i])
        if kind == MINKOWSKI:
            x = rough_minkowski(queries, columns + i, stride, d, space.norm.power)
        store(packet.held[n_held], x)
        packet.positions[n_held] = first + i
        n_held += 1
    packet.n_held, packet.n_scanned = n_held, packet.n_scanned + size


cdef inline void tighten(
    Packet* packet, const Goal* goal, Py_ssize_t first
) noexcept nogil:
    """Pass the points held from `first` on through the network; lower the bounds."""
    cdef Py_ssize_t i, rank, n_least = goal.enough, n_held = packet.n_held
    cdef vec least, lower
    cdef vec x[STEP]
    for i in range(STEP):
        store(packet.held[n_held + i], splat(INFINITY))
    while first < n_held:
        for i in range(STEP):
            x[i] = load(packet.held[first + i])
        for rank in range(n_least):
            least = load(packet.least[rank])
            for i in range(STEP):
                lower = vmin(least, x[i])
                x[i] = vmax(least, x[i])
                least = lower
            store(packet.least[rank], least)
        first += STEP
    least = load(packet.least[n_least - 1]) * load(packet.slacks)
    least = vmax(least, load(packet.floors))
    store(packet.bounds, vmin(least, load(packet.bounds)))


cdef inline int hand_over(const Space* space, Packet* packet) except -1 nogil:
    """Move each held point to the lists of the lanes that have it within bounds."""
    cdef Py_ssize_t i, lane, first = 0, n_held = packet.n_held
    cdef vec bounds = load(packet.bounds)
    cdef uint64_t lanes, within
    cdef Nearest* nearest
    for lane in range(LANES):
        reserve(&packet.nearest[lane], n_held)
    while first < n_held:
        within = 0
        for i in range(PER_WORD):
            lanes = lanes_within(load(packet.held[first + i]), bounds)
            within |= lanes << (i * LANES)
        within &= ~0ULL >> (LANES * max(first + PER_WORD - n_held, 0))
        while within:
            i, lane = first + lowest_bit(within) // LANES, lowest_bit(within) % LANES
            within &= within - 1
            nearest = &packet.nearest[lane]
            nearest.items[nearest.size].distance = packet.held[i][lane]
            nearest.items[nearest.size].point = space.order[packet.positions[i]]
            nearest.size += 1
        first += PER_WORD
    packet.n_held = 0
    return 0


cdef inline int scan(
    const Space* space,
    const Goal* goal,
    Packet* packet,
    Py_ssize_t leaf,
    Py_ssize_t d,
    Kind kind,
) except -1 nogil:
    cdef Py_ssize_t lane, first = packet.n_held
    cdef Nearest* nearest
    hold_points(space, packet, leaf, d, kind)
    if 0 < goal.enough <= MAX_LEAST:
        tighten(packet, goal, first)
    if goal.enough <= MAX_LEAST and packet.n_held <= MAX_HELD - MAX_LEAF:
        return 0
    hand_over(space, packet)
    for lane in range(LANES):
        nearest = &packet.nearest[lane]
        prune(nearest, goal)
        packet.bounds[lane] = min(packet.bounds[lane], nearest.bound)
    return 0


cdef inline void postpone(
    Packet* packet, Py_ssize_t node, vec gaps, bint wanted
) noexcept nogil:
    store(packet.gaps[packet.n_waiting], gaps)
    packet.waiting[packet.n_waiting] = node
    packet.n_waiting += wanted


cdef inline int visit_homes(
    const Space* space,
    const Goal* goal,
    Packet* packet,
    unsigned lanes,
    Py_ssize_t d,
    Kind kind,
) except -1 nogil:
    """Scan the leaves nearest to each lane, for a first bound; all else must wait."""
    cdef Py_ssize_t c, node, child, n_paths = 1
    cdef Py_ssize_t paths[MAX_WAITING]
    cdef unsigned followers[MAX_WAITING]
    cdef unsigned nearer[2]
    cdef unsigned chosen
    cdef vec gaps[2]
    paths[0], followers[0] = 0, lanes
    while n_paths:
        n_paths -= 1
        node, lanes = paths[n_paths], followers[n_paths]
        child = space.nodes[node].child
        if not child:
            scan(space, goal, packet, node, d, kind)
            continue
        measure_boxes(
            packet.queries, space.boxes + child * 2 * d, d, kind, &space.norm, gaps
        )
        nearer[0] = lanes & lanes_within(gaps[0], gaps[1])
        nearer[1] = lanes & ~nearer[0]
        for c in range(2):
            node, chosen = child + 1 - c, nearer[c]
            if space.nodes[node].stop - space.nodes[node].start < goal.expected:
                chosen = lanes  # the other child alone is too small to give a bound
            paths[n_paths], followers[n_paths] = child + c, chosen
            n_paths += chosen != 0
            postpone(packet, child + c, gaps[c], chosen == 0)
    return 0


cdef inline Py_ssize_t walk_packet(
    const Space* space,
    const Goal* goal,
    Packet* packet,
    Py_ssize_t n_queries,
    Py_ssize_t d,
    Kind kind,
) except -1 nogil:
    """Gather the candidates of `n_queries` lanes; return the points scanned."""
    cdef Py_ssize_t i, node, child
    cdef unsigned wanted[2]
    cdef unsigned left_first
    cdef vec bounds
    cdef vec gaps[2]
    packet.n_held = packet.n_waiting = packet.n_scanned = 0
    for i in range(LANES):
        packet.bounds[i] = packet.nearest[i].bound if i < n_queries else -1
        packet.floors[i] = packet.nearest[i].floor
        packet.slacks[i] = packet.nearest[i].slack
    if goal.enough <= MAX_LEAST:
        for i in range(goal.enough):
            store(packet.least[i], splat(INFINITY))
    if goal.expected:
        visit_homes(space, goal, packet, (1 << n_queries) - 1, d, kind)
    else:
        postpone(packet, 0, splat(0), True)
    while packet.n_waiting:
        packet.n_waiting -= 1
        bounds, node = load(packet.bounds), packet.waiting[packet.n_waiting]
        if not lanes_within(load(packet.gaps[packet.n_waiting]), bounds):
            continue
        child = space.nodes[node].child
        if not child:
            scan(space, goal, packet, node, d, kind)
            continue
        measure_boxes(
            packet.queries, space.boxes + child * 2 * d, d, kind, &space.norm, gaps
        )
        for i in range(2):
            wanted[i] = lanes_within(gaps[i], bounds)
        left_first = lanes_within(gaps[0], gaps[1]) & (wanted[0] | wanted[1])
        i = 2 * count_bits(left_first) >= count_bits(wanted[0] | wanted[1])
        postpone(packet, child + i, gaps[i], wanted[i] != 0)
        postpone(packet, child + 1 - i, gaps[1 - i], wanted[1 - i] != 0)
    hand_over(space, packet)
    return packet.n_scanned
