"""Exact nearest neighbours among distinct points.

Either search only gathers candidates, with room for its own rounding. Their
distances are then computed once more, in one fixed way, so that the result and
its ties are the same for every method and CPU.
"""

import numpy as np

from filter cimport BATCH, GROUP, Batch, Filter, walk_together
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, frexp, ldexp, sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from nearest cimport (
    MAX_WAITING,
    Candidate,
    Goal,
    Nearest,
    Node,
    Space,
    append,
    box_distance,
    count_within,
    find_home,
    finish_sort,
    reserve,
    restart,
    settle,
)
from simd cimport (
    LANES, bits, lane_min, less_equal, load, lowest_bit, prefetch, splat, store, vec,
    vmin, where,
)
from tile cimport TILE, VECTORS, squared_distances

cdef enum:
    # A call returns early after about this many nanoseconds or neighbours.
    MAX_WORK = 50_000_000
    MAX_FOUND = 1 << 17
    SPAN = 64  # the points of one scan: a bit of a word each

cdef double SMALLEST_SQUARE = 1e-290  # a smaller sum may have lost terms to underflow


cdef inline double first_bound(
    const double* distances, Py_ssize_t size, Py_ssize_t n_points
) noexcept nogil:
    """Return the least of the first TILE distances that has `n_points` within it."""
    cdef Py_ssize_t v
    cdef vec counts[VECTORS]
    cdef vec bound = splat(INFINITY)
    count_within(distances, size, distances, counts)
    for v in range(VECTORS):
        bound = where(
            less_equal(splat(n_points), counts[v]),
            vmin(bound, load(distances + v * LANES)),
            bound,
        )
    return lane_min(bound)


cdef inline int scan(
    const Space* space,
    const Goal* goal,
    const double* query,
    Py_ssize_t d,
    Py_ssize_t first,
    Py_ssize_t size,
    Nearest* nearest,
) except -1 nogil:
    """Append those of `size` consecutive points that are within the bound."""
    cdef Py_ssize_t i, t, v, point, n_tiles = (size + TILE - 1) // TILE
    cdef const double* columns = space.columns + first
    cdef double distances[SPAN]
    cdef vec tile[VECTORS]
    cdef vec bound
    cdef uint64_t within = 0
    for t in range(n_tiles):
        squared_distances(query, columns + t * TILE, space.stride, d, NULL, tile)
        for v in range(VECTORS):
            store(distances + t * TILE + v * LANES, tile[v])
    if nearest.bound == INFINITY and goal.weights == NULL and size > goal.expected:
        nearest.bound = first_bound(distances, size, goal.expected) * nearest.slack
    bound = splat(nearest.bound)
    for t in range(n_tiles):
        for v in range(VECTORS):
            i = t * TILE + v * LANES
            within |= <uint64_t>bits(less_equal(load(distances + i), bound)) << i
    within &= ~0ULL >> (SPAN - size)
    reserve(nearest, size)
    while within:
        i = lowest_bit(within)
        within &= within - 1
        point = space.order[first + i]
        append(nearest, distances[i], point)
        prefetch(space.points + point * d)  # for `finish`
    return 0


cdef inline Py_ssize_t walk_alone(
    const Space* space,
    const Goal* goal,
    const double* query,
    Py_ssize_t d,
    Nearest* nearest,
) except -1 nogil:
    """Search depth first, nearer child first; return the number of points scanned."""
    cdef Py_ssize_t node, child, first, stop, size, n_waiting = 1, n_scanned = 0
    cdef Py_ssize_t waiting[MAX_WAITING]
    cdef double gaps[MAX_WAITING]
    cdef double left, right
    waiting[0], gaps[0] = 0, 0
    while n_waiting:
        n_waiting -= 1
        if gaps[n_waiting] > nearest.bound:
            continue
        node, left, right = waiting[n_waiting], 0, 0
        while space.nodes[node].child and min(left, right) <= nearest.bound:
            child = space.nodes[node].child
            left = box_distance(query, space.boxes + child * 2 * d, d)
            right = box_distance(query, space.boxes + (child + 1) * 2 * d, d)
            if left <= right:
                node, waiting[n_waiting], gaps[n_waiting] = child, child + 1, right
            else:
                node, waiting[n_waiting], gaps[n_waiting] = child + 1, child, left
            n_waiting += gaps[n_waiting] <= nearest.bound
        if min(left, right) > nearest.bound:
            continue
        first, stop = space.nodes[node].start, space.nodes[node].stop
        n_scanned += stop - first
        while first < stop:
            size = min(stop - first, <Py_ssize_t>SPAN)
            scan(space, goal, query, d, first, size, nearest)
            first += SPAN
        if nearest.size >= nearest.settle_at:
            settle(nearest, goal)
    return n_scanned


cdef inline double sum_of_squares(
    const double* a, const double* b, Py_ssize_t d, double scale
) noexcept nogil:
    """Return the squared distance that decides ties: a plain sum, in column order."""
    cdef Py_ssize_t j
    cdef double difference, total = 0
    cdef volatile double square  # not to be fused with the sum, as only some CPUs can
    for j in range(d):
        difference = (a[j] - b[j]) * scale
        square = difference * difference
        total += square
    return total


cdef inline double largest_difference(
    const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double largest = 0
    for j in range(d):
        largest = max(largest, fabs(a[j] - b[j]))
    return largest


cdef class Searcher:
    """Points, their tree and, in many dimensions, their filter.

    `scaled` is `points` times `unit`, a power of two that keeps squared distances
    within float64's range. The tree and the filter hold scaled values.
    """

    cdef Space space
    cdef Filter filter
    cdef const double[:, ::1] points
    cdef double unit
    cdef object arrays  # owns what the pointers point to

    def __init__(
        self,
        const double[:, ::1] points,
        double unit,
        const double[:, ::1] scaled,
        const Py_ssize_t[::1] order,
        const Py_ssize_t[:, ::1] nodes,
        const double[:, :, ::1] boxes,
        const double[:, ::1] columns=None,
        const float[:, :, ::1] panels=None,
        const Py_ssize_t[::1] first_panels=None,
        const double[:, ::1] frames=None,
    ):
        self.points, self.unit = points, unit
        self.arrays = scaled, order, nodes, boxes, columns, panels, first_panels, frames
        self.space.n_features, self.space.points = points.shape[1], &scaled[0, 0]
        self.space.order, self.space.boxes = &order[0], &boxes[0, 0, 0]
        self.space.nodes = <const Node*>&nodes[0, 0]
        if panels is None:
            self.space.columns, self.space.stride = &columns[0, 0], columns.shape[1]
        else:
            self.filter = Filter(&panels[0, 0, 0], &first_panels[0], &frames[0, 0])

    cdef Py_ssize_t gather(self, const Goal* goal, Batch* batch) except -1 nogil:
        """Collect the candidates of a batch; return the rough nanoseconds taken."""
        cdef const Space* space = &self.space
        cdef Py_ssize_t q, home, d = space.n_features
        cdef uint64_t bit, everyone = 0
        if self.filter.panels == NULL:
            # A constant number of columns lets the compiler unroll their loops.
            if d == 1:
                return 2 * walk_alone(space, goal, batch.queries, 1, batch.nearest)
            if d == 2:
                return 2 * walk_alone(space, goal, batch.queries, 2, batch.nearest)
            if d == 3:
                return 2 * walk_alone(space, goal, batch.queries, 3, batch.nearest)
            return 3 * walk_alone(space, goal, batch.queries, d, batch.nearest)
        # Each query gets a tight bound from its own part of the tree, and then all
        # walk the rest together.
        for q in range(batch.size):
            home = find_home(space, batch.queries + q * d, 2 * goal.expected)
            batch.homes[q], bit = home, 1ULL << q
            everyone |= bit
            if home:
                walk_together(space, &self.filter, goal, batch, home, bit)
        return walk_together(space, &self.filter, goal, batch, 0, everyone) * d // 32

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
        cdef double square, length = 1 / self.unit
        if nearest.size > nearest.n_sorted:
            settle(nearest, goal)
        for i in range(nearest.size):
            prefetch(self.space.points + items[i].point * d)
        for i in range(nearest.size):
            square = sum_of_squares(
                scaled_query, self.space.points + items[i].point * d, d, 1
            )
            if not SMALLEST_SQUARE < square < 1e308 and largest_difference(
                query, &self.points[items[i].point, 0], d
            ):
                return False
            items[i].distance = sqrt(square) * length
        finish_sort(nearest, 1)
        return True

    cdef int scan_all(
        self, const Goal* goal, const double* query, Nearest* nearest
    ) except -1 nogil:
        """Measure every point, each in a unit of its own: slow, but for any values."""
        cdef Py_ssize_t point, d = self.space.n_features
        cdef int exponent
        cdef double distance, scale
        nearest.size, nearest.n_sorted, nearest.tolerance = 0, 0, 0
        nearest.settle_at, nearest.bound = goal.expected, INFINITY
        for point in range(self.points.shape[0]):
            distance = largest_difference(query, &self.points[point, 0], d)
            if distance < INFINITY:
                frexp(distance, &exponent)
                scale = ldexp(1, min(max(-exponent, -1000), 1000))
                distance = sum_of_squares(query, &self.points[point, 0], d, scale)
                distance = sqrt(distance) / scale
            reserve(nearest, 1)
            append(nearest, distance, point)
            if nearest.size >= nearest.settle_at:
                settle(nearest, goal)
        settle(nearest, goal)
        return 0

    def search(
        self,
        const double[:, ::1] queries,
        const Py_ssize_t[::1] rows,
        const double[::1] weights,
        double weight,
        Py_ssize_t n_points,
        bint spare,
        Py_ssize_t expected,
    ):
        """Return the starts, points and distances for the first few of `rows`."""
        cdef Py_ssize_t i, j, q, done = 0, work = 0, d = self.space.n_features
        cdef Py_ssize_t size = 1
        cdef const double* query
        cdef Nearest* nearest
        cdef Nearest found = Nearest(NULL, 0, 0, 0, 0, 0, 0, 0)
        cdef Goal goal = Goal(
            NULL, weight, n_points, spare, expected, 1 + 4 * (d + 4) * DBL_EPSILON
        )
        if weights is not None:
            goal.weights = &weights[0]
        if self.filter.panels != NULL:
            size = min(<Py_ssize_t>BATCH, rows.shape[0], 1 + MAX_FOUND // expected)
        all_starts = np.zeros(rows.shape[0] + 1, np.intp)
        cdef Py_ssize_t[::1] starts = all_starts
        cdef double[:, ::1] scaled = np.empty((size, d))
        cdef float[:, ::1] framed = np.zeros((GROUP, d), np.float32)
        cdef Batch batch
        memset(&batch, 0, sizeof(Batch))
        batch.queries, batch.framed = &scaled[0, 0], &framed[0, 0]
        try:
            with nogil:
                reserve(&found, min(rows.shape[0] * expected, MAX_FOUND))
                while done < rows.shape[0] and (
                    work < MAX_WORK and found.size < MAX_FOUND
                ):
                    batch.size = min(size, rows.shape[0] - done)
                    prefetch(&queries[rows[min(done + 4, rows.shape[0] - 1)], 0])
                    for q in range(batch.size):
                        for j in range(d):
                            scaled[q, j] = queries[rows[done + q], j] * self.unit
                        restart(&batch.nearest[q], &self.space, &goal, &scaled[q, 0])
                    work += self.gather(&goal, &batch)
                    for q in range(batch.size):
                        query, nearest = &queries[rows[done], 0], &batch.nearest[q]
                        if not self.finish(&goal, query, &scaled[q, 0], nearest):
                            self.scan_all(&goal, query, nearest)
                            work += self.points.shape[0] * (20 + 2 * d)
                        reserve(&found, nearest.size)
                        memcpy(
                            found.items + found.size,
                            nearest.items,
                            nearest.size * sizeof(Candidate),
                        )
                        found.size, done = found.size + nearest.size, done + 1
                        starts[done] = found.size
            return all_starts[:done + 1], *unzip(&found)
        finally:
            free(found.items)
            for i in range(BATCH):
                free(batch.nearest[i].items)


cdef tuple unzip(const Nearest* found):
    all_points, all_distances = np.empty(found.size, np.intp), np.empty(found.size)
    cdef Py_ssize_t[::1] points = all_points
    cdef double[::1] distances = all_distances
    cdef Py_ssize_t i
    with nogil:
        for i in range(found.size):
            points[i], distances[i] = found.items[i].point, found.items[i].distance
    return all_points, all_distances
