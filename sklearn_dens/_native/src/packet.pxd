# The search in few dimensions, and in any number for norms other than the Euclidean.
#
# A packet of nearby queries, one a lane, walks the tree as one. So they share each
# branch, which is what a walk mostly costs. If any lane has a point within its bound,
# the point's distances to all lanes are held, as one vector. For a few neighbours, a
# sorting network keeps each lane's least distances and so its bound. They are tagged
# with the places of their points, so the network ends with the lists in order, unless
# it had no room for their ties. For many neighbours, the lists are pruned as they grow.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from nearest cimport MAX_WAITING, Goal, Nearest, Space, finish_sort, prune, reserve
from norms cimport (
    MINKOWSKI, Kind, Norm, Terms, add_term, clear, measure_boxes, reduced,
    rough_minkowski,
)
from simd cimport (
    LANES, load, lowest_bit, prefetch, splat, store, vec, vmax, vmin
)

cdef extern from "packet.h" nogil:
    enum: LAST_TAG
    unsigned lanes_within(vec a, vec b)
    vec with_tag(vec x, Py_ssize_t tag)
    Py_ssize_t tag_of(vec x, int lane)
    int count_bits "__builtin_popcount" (unsigned word)

cdef enum:
    STEP = 4  # points that pass through the network at once, to hide its latency
    MAX_LEAST = 80  # the longest network; beyond it, pruning lists is quicker
    SPARE = 2  # ranks beyond the goal: for a tie, and to show that no more follow
    MAX_LEAF = 64  # a bit of a word each
    MAX_HELD = 960  # a tag each
    PER_WORD = 64 // LANES

cdef struct Packet:
    double bounds[LANES]  # negative in a lane without a query
    double floors[LANES]
    double slacks[LANES]
    double least[MAX_LEAST + SPARE][LANES]  # ascending
    double held[MAX_HELD + PER_WORD][LANES]
    double gaps[LANES * MAX_WAITING][LANES]  # the distances to the waiting nodes
    Py_ssize_t positions[MAX_HELD + STEP]  # of the held points, in tree order
    Py_ssize_t waiting[LANES * MAX_WAITING]
    Py_ssize_t n_held, n_waiting, n_scanned
    bint has_all  # whether the network's tags refer to all the points found
    double* queries  # a vector a column
    Nearest* nearest  # of each lane


cdef inline uint64_t screen(
    const Space* space,
    const Packet* packet,
    Py_ssize_t leaf,
    unsigned lanes,
    Py_ssize_t d,
    Kind kind,
) noexcept nogil:
    """Return a bit for each point of a leaf that is within the bound of some `lanes`.

    Few lanes want any one leaf, so here a point has a lane, and the queries take turns.
    """
    cdef Py_ssize_t i, j, v, lane, first = space.nodes[leaf].start
    cdef Py_ssize_t size = space.nodes[leaf].stop - first
    cdef const double* columns
    cdef vec x, difference
    cdef Terms terms[2]
    cdef uint64_t found, within = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        for i in range((size + 2 * LANES - 1) // (2 * LANES)):
            columns = space.columns + first + 2 * LANES * i
            for v in range(2):
                clear(&terms[v])
            for j in range(d):
                x = splat(packet.queries[j * LANES + lane])
                for v in range(2):
                    difference = x - load(columns + j * space.stride + v * LANES)
                    add_term(&terms[v], difference, kind, &space.norm)
            for v in range(2):
                x = reduced(&terms[v], kind, &space.norm)
                found = lanes_within(x, splat(packet.bounds[lane]))
                within |= found << ((2 * i + v) * LANES)
    return within


cdef inline void hold_points(
    const Space* space,
    Packet* packet,
    Py_ssize_t leaf,
    uint64_t chosen,
    Py_ssize_t d,
    Kind kind,
) noexcept nogil:
    """Hold the chosen points of a leaf, with their distances to every lane."""
    cdef Py_ssize_t i, j, done = packet.n_held, n_held = done, stride = space.stride
    cdef Py_ssize_t first = space.nodes[leaf].start
    cdef Py_ssize_t size = space.nodes[leaf].stop - first
    cdef Py_ssize_t* positions = packet.positions
    cdef const double* queries = packet.queries
    cdef const double* points[STEP]
    cdef vec x
    cdef Terms terms[STEP]
    if chosen == ~0ULL:
        for i in range(size):
            positions[n_held + i] = first + i
        n_held += size
    else:
        chosen &= ~0ULL >> (64 - size)
        while chosen:
            positions[n_held] = first + lowest_bit(chosen)
            chosen &= chosen - 1
            n_held += 1
    packet.n_held, packet.n_scanned = n_held, packet.n_scanned + size
    if kind == MINKOWSKI:
        for i in range(done, n_held):
            prefetch(space.order + positions[i])
            points[0] = space.columns + positions[i]
            x = rough_minkowski(queries, points[0], stride, d, space.norm.power)
            store(packet.held[i], x)
        return
    for i in range(STEP):
        positions[n_held + i] = first
    while done < n_held:
        for i in range(STEP):
            prefetch(space.order + positions[done + i])
            points[i] = space.columns + positions[done + i]
            clear(&terms[i])
        for j in range(d):
            x = load(queries + j * LANES)
            for i in range(STEP):
                add_term(&terms[i], x - points[i][j * stride], kind, &space.norm)
        for i in range(STEP):
            store(packet.held[done + i], reduced(&terms[i], kind, &space.norm))
        done += STEP


cdef inline void tighten(
    Packet* packet, const Goal* goal, Py_ssize_t first
) noexcept nogil:
    """Pass the points held from `first` on through the network; lower the bounds."""
    cdef Py_ssize_t i, rank, n_least = goal.enough + SPARE, n_held = packet.n_held
    cdef vec least, lower
    cdef vec x[STEP]
    for i in range(STEP):
        store(packet.held[n_held + i], splat(INFINITY))
    while first < n_held:
        for i in range(STEP):
            x[i] = vmin(load(packet.held[first + i]), splat(DBL_MAX))
            x[i] = with_tag(x[i], first + i)
        for rank in range(n_least):
            least = load(packet.least[rank])
            for i in range(STEP):
                lower = vmin(least, x[i])
                x[i] = vmax(least, x[i])
                least = lower
            store(packet.least[rank], least)
        first += STEP
    least = with_tag(load(packet.least[goal.enough - 1]), LAST_TAG)
    least = vmax(least * load(packet.slacks), load(packet.floors))
    store(packet.bounds, vmin(least, load(packet.bounds)))


cdef inline int read_network(
    const Space* space, const Goal* goal, Packet* packet
) except -1 nogil:
    """Fill and close each lane whose last rank is out of bounds."""
    cdef Py_ssize_t lane, rank, place, size, last = goal.enough + SPARE - 1
    cdef vec bounds = load(packet.bounds)
    cdef vec beyond = with_tag(load(packet.least[last]), 0)
    cdef Nearest* nearest
    cdef unsigned unfit = lanes_within(beyond, bounds)
    unfit |= lanes_within(splat(1e308), beyond)  # maybe padding, which has no point
    for lane in range(LANES):
        if unfit >> lane & 1 or packet.bounds[lane] < 0:
            continue
        nearest, size = &packet.nearest[lane], 0
        reserve(nearest, last)
        for rank in range(last):
            place = tag_of(load(packet.least[rank]), lane)
            nearest.items[size].distance = packet.held[place][lane]
            nearest.items[size].point = space.order[packet.positions[place]]
            size += packet.held[place][lane] <= packet.bounds[lane]
        nearest.size = nearest.n_sorted = size
        finish_sort(nearest, 1)  # the tags may have swapped distances that nearly tie
        packet.bounds[lane] = -1
    return 0


cdef inline int finish_packet(
    const Space* space, const Goal* goal, Packet* packet
) except -1 nogil:
    """Move what is still held to the lists."""
    if packet.has_all:
        read_network(space, goal, packet)
    if lanes_within(splat(0), load(packet.bounds)):
        hand_over(space, packet)
    return 0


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
    packet.n_held, packet.has_all = 0, False
    return 0


cdef inline int scan(
    const Space* space,
    const Goal* goal,
    Packet* packet,
    Py_ssize_t leaf,
    uint64_t chosen,
    Py_ssize_t d,
    Kind kind,
) except -1 nogil:
    cdef Py_ssize_t lane, first = packet.n_held
    cdef Nearest* nearest
    hold_points(space, packet, leaf, chosen, d, kind)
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
    cdef const Norm* norm = &space.norm
    paths[0], followers[0] = 0, lanes
    while n_paths:
        n_paths -= 1
        node, lanes = paths[n_paths], followers[n_paths]
        child = space.nodes[node].child
        if not child:
            scan(space, goal, packet, node, ~0ULL, d, kind)
            continue
        measure_boxes(packet.queries, &space.boxes[child * 2 * d], d, kind, norm, gaps)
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
    """Hold the candidates of `n_queries` lanes; return the points scanned."""
    cdef Py_ssize_t i, node, child
    cdef unsigned wanted[2]
    cdef unsigned lanes, left_first
    cdef uint64_t chosen
    cdef vec bounds
    cdef vec gaps[2]
    cdef const Norm* norm = &space.norm
    packet.n_held = packet.n_waiting = packet.n_scanned = 0
    for i in range(LANES):
        packet.bounds[i] = packet.nearest[i].bound if i < n_queries else -1
        packet.floors[i] = packet.nearest[i].floor
        packet.slacks[i] = packet.nearest[i].slack
    packet.has_all = 0 < goal.enough <= MAX_LEAST
    if packet.has_all:
        for i in range(goal.enough + SPARE):
            store(packet.least[i], splat(DBL_MAX))
    if goal.expected:
        visit_homes(space, goal, packet, (1 << n_queries) - 1, d, kind)
    else:
        postpone(packet, 0, splat(0), True)
    while packet.n_waiting:
        packet.n_waiting -= 1
        bounds, node = load(packet.bounds), packet.waiting[packet.n_waiting]
        lanes = lanes_within(load(packet.gaps[packet.n_waiting]), bounds)
        if not lanes:
            continue
        child = space.nodes[node].child
        if not child:
            chosen = screen(space, packet, node, lanes, d, kind)
            scan(space, goal, packet, node, chosen, d, kind)
            continue
        measure_boxes(packet.queries, &space.boxes[child * 2 * d], d, kind, norm, gaps)
        for i in range(2):
            wanted[i] = lanes_within(gaps[i], bounds)
        left_first = lanes_within(gaps[0], gaps[1]) & (wanted[0] | wanted[1])
        i = 2 * count_bits(left_first) >= count_bits(wanted[0] | wanted[1])
        postpone(packet, child + i, gaps[i], wanted[i] != 0)
        postpone(packet, child + 1 - i, gaps[1 - i], wanted[1 - i] != 0)
    return packet.n_scanned
