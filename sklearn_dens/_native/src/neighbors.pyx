"""Exact nearest neighbours among distinct points.

Either search only gathers candidates, with room for its own rounding. The distances
that it returns are computed in one fixed way, so that the result and its ties are the
same for every method and CPU.
"""

import numpy as np

cimport cython
from filter cimport BATCH, Batch, Filter, remeasure, walk_together
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from nearest cimport (
    Candidate,
    Goal,
    Nearest,
    Node,
    Space,
    append,
    find_home,
    finish_sort,
    prune,
    reserve,
    restart,
    settle,
    sort,
)
from norms cimport (
    CHEBYSHEV,
    EUCLIDEAN,
    MANHATTAN,
    MINKOWSKI,
    Norm,
    careful_euclidean,
    largest_difference,
    minkowski,
)
from packet cimport Packet, finish_packet, walk_packet
from simd cimport LANES, lowest_bit, prefetch
from ties cimport tie_share

cdef enum:
    # A call returns early after about this many nanoseconds or neighbours.
    MAX_WORK = 50_000_000
    MAX_FOUND = 1 << 17
    ALIGNMENT = 64  # bytes: a cache line
    USUAL_IN_RADIUS = 30  # points; a first guess

N_USUAL_IN_RADIUS, CACHE_LINE = USUAL_IN_RADIUS, ALIGNMENT

cdef double SMALLEST_SQUARE = 1e-290  # a smaller sum may have lost terms to underflow
cdef double SMALL_VALUE = 1e-125  # the square of its last digit is more than that


cdef Py_ssize_t gather_packet(
    const Space* space, const Goal* goal, Batch* batch, Packet* packet
) except -1 nogil:
    """Collect the candidates of up to LANES queries; return the rough nanoseconds."""
    cdef Py_ssize_t j, q, n_scanned, n = batch.size, d = space.n_features
    for q in range(LANES):
        for j in range(d):
            packet.queries[j * LANES + q] = batch.queries[min(q, n - 1) * d + j]
    # A constant norm lets the compiler simplify the loops.
    if space.norm.kind == MANHATTAN:
        n_scanned = walk_packet(space, goal, packet, n, d, MANHATTAN)
    elif space.norm.kind == CHEBYSHEV:
        n_scanned = walk_packet(space, goal, packet, n, d, CHEBYSHEV)
    elif space.norm.kind == MINKOWSKI:
        n_scanned = 10 * walk_packet(space, goal, packet, n, d, MINKOWSKI)
    else:
        n_scanned = walk_packet(space, goal, packet, n, d, EUCLIDEAN)
    finish_packet(space, goal, packet)
    return d * n_scanned


cdef Py_ssize_t gather_batch(
    const Space* space, const Filter* filter, const Goal* goal, Batch* batch
) except -1 nogil:
    """Collect the candidates of a batch; return the rough nanoseconds taken."""
    cdef Py_ssize_t q, home, n_pairs = 0, d = space.n_features
    cdef uint64_t sharing, everyone = ~0ULL >> (BATCH - batch.size), waiting = 0
    # Each query gets a tight bound from its own part of the tree, and then all walk
    # the rest together.
    for q in range(batch.size):
        batch.homes[q] = 0
        if goal.expected:
            batch.homes[q] = find_home(space, batch.queries + q * d, 2 * goal.expected)
        waiting |= <uint64_t>(batch.homes[q] != 0) << q
    while True:
        home, sharing = 0, everyone
        if waiting:
            home, sharing = batch.homes[lowest_bit(waiting)], 0
            for q in range(batch.size):
                sharing |= <uint64_t>(batch.homes[q] == home) << q
        n_pairs += walk_together(space, filter, goal, batch, home, sharing)
        if not waiting:
            return n_pairs * d // 32
        waiting &= ~sharing


cdef class Searcher:
    """Points, their tree and, in many dimensions, their filter.

    `scaled` is `points` times `unit`, a power of two that keeps squared distances
    within float64's range. The tree and the filter hold scaled values.
    """

    cdef Space space
    cdef Filter filter
    cdef const double[:, ::1] points
    cdef double unit, magnitude, slack
    cdef object arrays  # owns what the pointers point to

    def __init__(
        self,
        const double[:, ::1] points,
        double power,
        double magnitude,
        double unit,
        const double[:, ::1] scaled,
        const Py_ssize_t[::1] order,
        const Py_ssize_t[:, ::1] nodes,
        const double[:, :, ::1] boxes,
        const double[:, ::1] columns=None,
        const float[:, :, ::1] panels=None,
        const double[:, ::1] shells=None,
        const Py_ssize_t[::1] first_panels=None,
        const double[:, ::1] frames=None,
    ):
        self.points, self.unit, self.magnitude = points, unit, magnitude
        self.arrays = (
            scaled, order, nodes, boxes, columns, panels, shells, first_panels, frames
        )
        self.space.n_features, self.space.points = points.shape[1], &scaled[0, 0]
        self.space.order, self.space.boxes = &order[0], &boxes[0, 0, 0]
        self.space.nodes = <const Node*>&nodes[0, 0]
        self.space.norm = Norm(
            {1: MANHATTAN, 2: EUCLIDEAN, INFINITY: CHEBYSHEV}.get(power, MINKOWSKI),
            power,
            points.shape[1] ** (1 / power - 1),
            0,
        )
        self.slack = 1 + 4 * (points.shape[1] + 4) * DBL_EPSILON
        if self.space.norm.kind == MINKOWSKI:
            self.slack += 1e-12
        if panels is None:
            self.space.columns, self.space.stride = &columns[0, 0], columns.shape[1]
        else:
            self.filter = Filter(
                &panels[0, 0, 0], &shells[0, 0], &first_panels[0], &frames[0, 0]
            )

    cdef double start(
        self, const Goal* goal, const double* query, double* scaled, Nearest* nearest
    ) noexcept nogil:
        """Scale a query and empty its list; return its magnitude, for `tie_share`."""
        cdef Py_ssize_t j, d = self.space.n_features
        cdef const double* box = self.space.boxes
        cdef double magnitude = self.magnitude, floor = goal.radius * self.unit
        cdef double gap = 0  # no point is nearer
        for j in range(d):
            magnitude += fabs(query[j])
            scaled[j] = query[j] * self.unit
            gap = max(gap, box[j] - scaled[j], scaled[j] - box[d + j])
        floor *= 1 + tie_share(magnitude, goal.radius)
        if self.space.norm.kind == EUCLIDEAN:
            floor = floor * floor + SMALLEST_SQUARE
        elif self.space.norm.kind == MINKOWSKI:
            floor += d * DBL_MIN  # below it, `rough_minkowski` is too rough
        floor *= goal.slack
        restart(nearest, goal, floor, tie_share(magnitude * self.unit, gap))
        return magnitude

    cdef bint finish(
        self,
        const Goal* goal,
        const double* query,
        const double* scaled_query,
        Nearest* nearest,
    ) noexcept nogil:
        """Turn candidates into neighbours; fail if their squares were out of range."""
        cdef Py_ssize_t i, d = self.space.n_features
        cdef Candidate* items = nearest.items
        cdef double square, least = -1, length = 1 / self.unit
        cdef bint is_filtered = self.filter.panels != NULL
        cdef bint is_remeasured = is_filtered or self.space.norm.kind == MINKOWSKI
        if nearest.size <= min(goal.enough, 2 * goal.expected):  # none worth dropping
            sort(nearest)
        elif goal.expected:
            settle(nearest, goal)
        if is_remeasured:
            for i in range(nearest.size):
                prefetch(self.space.points + items[i].point * d)
        if is_filtered:
            remeasure(&self.space, scaled_query, nearest)
        if self.space.norm.kind == EUCLIDEAN:
            # Only beside a small value can a square be too small and yet not 0.
            for i in range(d):
                if fabs(scaled_query[i]) < SMALL_VALUE:
                    least = SMALLEST_SQUARE
            for i in range(nearest.size):
                square = items[i].distance
                if not least < square < 1e308 and largest_difference(
                    query, &self.points[items[i].point, 0], d
                ):
                    return False
                items[i].distance = sqrt(square) * length
        elif self.space.norm.kind == MINKOWSKI:
            for i in range(nearest.size):
                items[i].distance = minkowski(
                    query, &self.points[items[i].point, 0], d, self.space.norm.power
                )
        if not goal.expected:  # only now, as roots make new ties
            sort(nearest)
        elif is_remeasured:
            finish_sort(nearest, 1)
        return True

    cdef int scan_all(
        self, const Goal* goal, const double* query, Nearest* nearest
    ) except -1 nogil:
        """Measure every point, each in a unit of its own: slow, but for any values."""
        cdef Py_ssize_t point, d = self.space.n_features
        cdef double distance
        restart(nearest, goal, goal.radius, (nearest.slack - 1) / 3)
        for point in range(self.points.shape[0]):
            distance = careful_euclidean(query, &self.points[point, 0], d)
            offer(nearest, goal, distance, point)
        settle(nearest, goal)
        return 0

    def search(self, const double[:, ::1] queries, const Py_ssize_t[::1] rows, wanted):
        """Return the fields of `Neighbors` for the first few of `rows`."""
        cdef Goal goal = read_goal(wanted, self.slack)
        cdef Py_ssize_t q, ahead, work = 0, d = self.space.n_features
        cdef Py_ssize_t size, usual = goal.expected, n_rows = rows.shape[0]
        cdef const double* query
        cdef Lists found = Lists(n_rows, goal.expected)
        cdef bint filtered = self.filter.panels != NULL
        cdef Batch batch
        memset(&batch, 0, sizeof(Batch))
        cdef Py_ssize_t n_values = (LANES + 2 * BATCH) * d
        cdef void* room = malloc(sizeof(Packet) + 8 * n_values + 2 * ALIGNMENT)
        if room == NULL:
            raise MemoryError("Cannot allocate a search.")
        cdef Packet* packet = <Packet*>align(room)
        packet.queries, packet.nearest = <double*>align(packet + 1), batch.nearest
        batch.queries = packet.queries + LANES * d
        batch.framed = <float*>(batch.queries + BATCH * d)
        try:
            with nogil:
                while found.wants_more() and work < MAX_WORK:
                    size = LANES
                    if filtered and usual:  # long lists make short batches
                        size = min(<Py_ssize_t>BATCH, 1 + MAX_FOUND // usual)
                    batch.size = min(size, n_rows - found.count)
                    for q in range(batch.size):
                        ahead = min(found.count + size + q, n_rows - 1)
                        prefetch(&queries[rows[ahead], 0])
                        found.magnitudes[found.count + q] = self.start(
                            &goal,
                            &queries[rows[found.count + q], 0],
                            batch.queries + q * d,
                            &batch.nearest[q],
                        )
                    if filtered:
                        work += gather_batch(&self.space, &self.filter, &goal, &batch)
                    else:
                        work += gather_packet(&self.space, &goal, &batch, packet)
                    for q in range(batch.size):
                        query = &queries[rows[found.count], 0]
                        if not self.finish(
                            &goal, query, batch.queries + q * d, &batch.nearest[q]
                        ):
                            self.scan_all(&goal, query, &batch.nearest[q])
                            work += self.points.shape[0] * (20 + 2 * d)
                        found.add(&goal, &batch.nearest[q])
                    usual = 1 + found.size // found.count
            return found.fields()
        finally:
            free(room)
            for q in range(BATCH):
                free(batch.nearest[q].items)


def select(
    const double[::1] distances,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] columns,
    const Py_ssize_t[::1] points,
    const Py_ssize_t[::1] rows,
    wanted,
):
    """Do what `Searcher.search` does, from a table of distances in CSR form.

    `columns` is None if the table is dense. `points` has each column's point, or -1.
    """
    cdef Goal goal = read_goal(wanted, 1)
    cdef Py_ssize_t e, first, point
    cdef Lists found = Lists(rows.shape[0], goal.expected)
    cdef Nearest nearest
    memset(&nearest, 0, sizeof(Nearest))
    try:
        with nogil:
            while found.wants_more():
                restart(&nearest, &goal, goal.radius, tie_share(0, 1))
                first = starts[rows[found.count]]
                for e in range(first, starts[rows[found.count] + 1]):
                    if distances[e] <= nearest.bound:
                        point = points[e - first if columns is None else columns[e]]
                        if point >= 0:
                            offer(&nearest, &goal, distances[e], point)
                settle(&nearest, &goal)
                found.magnitudes[found.count] = 0
                found.add(&goal, &nearest)
        return found.fields()
    finally:
        free(nearest.items)


cdef int offer(
    Nearest* nearest, const Goal* goal, double distance, Py_ssize_t point
) except -1 nogil:
    reserve(nearest, 1)
    append(nearest, distance, point)
    prune(nearest, goal)
    return 0


cdef Goal read_goal(wanted, double slack):
    cdef const double[::1] weights = wanted.weights
    cdef Goal goal
    goal.weight, goal.n_points, goal.spare = wanted[1:4]
    goal.expected, goal.enough, goal.radius = wanted[4:]
    goal.weights, goal.slack = NULL, slack
    if weights is not None:
        goal.weights = &weights[0]
    return goal


cdef inline void* align(void* address) noexcept nogil:
    return <void*>((<uintptr_t>address + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)


@cython.final
cdef class Lists:
    """The finished lists of `count` queries, one after another."""

    cdef Py_ssize_t count, size
    cdef Py_ssize_t[::1] starts, points
    cdef double[::1] distances, magnitudes

    def __init__(self, Py_ssize_t n_queries, Py_ssize_t expected):
        cdef Py_ssize_t usual = expected or 3 * USUAL_IN_RADIUS  # growing needs the GIL
        cdef Py_ssize_t room = min(n_queries * (usual + usual // 2 + 1), MAX_FOUND)
        self.starts = np.zeros(n_queries + 1, np.intp)
        self.magnitudes = np.empty(n_queries)
        self.points, self.distances = np.empty(room, np.intp), np.empty(room)

    cdef bint wants_more(self) noexcept nogil:
        return self.count < self.magnitudes.shape[0] and self.size < MAX_FOUND

    cdef int make_room(self, Py_ssize_t needed) except -1 with gil:
        """Make room for the lists to come, if they are like those so far."""
        cdef Py_ssize_t likely = needed * self.starts.shape[0] // (self.count + 1)
        return self.resize(needed // 2 + max(min(likely, MAX_FOUND), needed))

    cdef int resize(self, Py_ssize_t room) except -1:
        cdef Py_ssize_t[::1] points = np.empty(room, np.intp)
        cdef double[::1] distances = np.empty(room)
        if self.size:  # NumPy's copy would give up the GIL, and wait to get it back
            memcpy(&points[0], &self.points[0], self.size * sizeof(Py_ssize_t))
            memcpy(&distances[0], &self.distances[0], self.size * sizeof(double))
        self.points, self.distances = points, distances
        return 0

    cdef int add(self, const Goal* goal, const Nearest* nearest) except -1 nogil:
        cdef Py_ssize_t i, first = self.size, size = nearest.size
        if not goal.expected:
            while size and nearest.items[size - 1].distance > goal.radius:
                size -= 1
        if first + size > self.points.shape[0]:
            self.make_room(first + size)
        for i in range(size):
            self.points[first + i] = nearest.items[i].point
            self.distances[first + i] = nearest.items[i].distance
        self.size, self.count = first + size, self.count + 1
        self.starts[self.count] = self.size
        return 0

    cdef tuple fields(self):
        if 2 * self.size < self.points.shape[0]:  # a caller may keep many of them
            self.resize(self.size)
        points = self.points.base[:self.size]
        distances = self.distances.base[:self.size]
        starts = self.starts.base[:self.count + 1]
        return starts, points, distances, self.magnitudes.base[:self.count]
