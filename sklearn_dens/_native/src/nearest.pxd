# What the two searches share: the tree, and the candidates of one query.
#
# A search appends every point within `bound`. Now and then the list is settled:
# sorted, cut where it has enough weight, and the bound lowered to there. Ties at
# the cut stay, so the list has no fixed length.

from libc.math cimport INFINITY, fabs
from libc.stdlib cimport qsort, realloc
from libc.string cimport memcpy, memset
from simd cimport (
    LANES, lane_sum, less_equal, load, splat, store, vec, vmax, vmin, where
)
from ties cimport tie_share
from tile cimport TILE, VECTORS

cdef enum:
    MAX_WAITING = 256  # a walk's stack: above the tree's greatest depth
    MAX_RANKED = 32  # a multiple of TILE; longer lists are sorted by bucket
    MAX_BUCKETS = 4096

cdef struct Node:
    Py_ssize_t start, stop, child

cdef struct Space:
    Py_ssize_t n_features, stride
    const double* points  # rows, in the caller's order
    const double* columns
    const Py_ssize_t* order
    const Node* nodes
    const double* boxes

cdef struct Goal:
    const double* weights  # of each point; NULL for 1
    double weight
    Py_ssize_t n_points
    bint spare  # whether the nearest point comes on top of the weight
    Py_ssize_t expected  # the usual number of points that meets the goal
    double slack  # two sums of the same squares differ by less than this factor

cdef struct Candidate:
    double distance  # squared, until the search ends
    Py_ssize_t point

cdef struct Nearest:
    Candidate* items  # `capacity` of them, then as many for sorting
    Py_ssize_t size, capacity, n_sorted, settle_at
    double bound
    double slack  # the goal's, with room for ties
    double tolerance  # the relative error of the candidates' distances, beyond rounding


cdef inline double box_distance(
    const double* query, const double* box, Py_ssize_t d
) noexcept nogil:
    """Return the squared distance to a box: d lower, then d upper, limits."""
    cdef Py_ssize_t j
    cdef double outside, total = 0
    cdef vec x, totals = splat(0)
    for j in range(d // LANES):
        x = load(query + j * LANES)
        x -= vmin(vmax(x, load(box + j * LANES)), load(box + d + j * LANES))
        totals += x * x
    if d >= LANES:
        total = lane_sum(totals)
    for j in range(d - d % LANES, d):
        outside = query[j] - min(max(query[j], box[j]), box[d + j])
        total += outside * outside
    return total


cdef inline Py_ssize_t find_home(
    const Space* space, const double* query, Py_ssize_t n_points
) noexcept nogil:
    """Descend towards the query, to the last node that has `n_points`."""
    cdef Py_ssize_t child, node = 0, d = space.n_features
    while space.nodes[node].child:
        child = space.nodes[node].child
        child += box_distance(query, space.boxes + (child + 1) * 2 * d, d) < (
            box_distance(query, space.boxes + child * 2 * d, d)
        )
        if space.nodes[child].stop - space.nodes[child].start < n_points:
            break
        node = child
    return node


cdef inline void restart(
    Nearest* nearest, const Space* space, const Goal* goal, const double* query
) noexcept nogil:
    cdef Py_ssize_t j, d = space.n_features
    cdef double magnitude = 0, gap = 0  # no point is nearer than the gap
    for j in range(d):
        magnitude += fabs(query[j])
        gap = max(gap, space.boxes[j] - query[j], query[j] - space.boxes[d + j])
    nearest.slack = goal.slack * (1 + 3 * tie_share(magnitude, gap))
    nearest.size, nearest.n_sorted, nearest.tolerance = 0, 0, 0
    nearest.settle_at, nearest.bound = goal.expected, INFINITY


cdef inline int reserve(Nearest* nearest, Py_ssize_t extra) except -1 nogil:
    cdef Py_ssize_t capacity = 2 * (nearest.size + extra)
    cdef void* items
    if nearest.size + extra > nearest.capacity:
        items = realloc(nearest.items, 2 * capacity * sizeof(Candidate))
        if items == NULL:
            raise MemoryError("Cannot allocate a list of neighbours.")
        nearest.items, nearest.capacity = <Candidate*>items, capacity
    return 0


cdef inline void append(
    Nearest* nearest, double distance, Py_ssize_t point
) noexcept nogil:
    """Add a candidate, in reserved room, if it is within the bound."""
    nearest.items[nearest.size].distance = distance
    nearest.items[nearest.size].point = point
    nearest.size += distance <= nearest.bound


cdef inline void count_within(
    const double* values, Py_ssize_t n, const double* limits, vec* counts
) noexcept nogil:
    """Count the values that are at most each of TILE limits."""
    cdef Py_ssize_t i, v
    for v in range(VECTORS):
        counts[v] = splat(0)
    for i in range(n):
        for v in range(VECTORS):
            counts[v] += where(
                less_equal(splat(values[i]), load(limits + v * LANES)),
                splat(1),
                splat(0),
            )


cdef inline void sort_by_rank(Nearest* nearest) noexcept nogil:
    """Sort a short list by comparing all pairs, which has no branch to mispredict."""
    cdef Py_ssize_t i, t, v, rank, size = nearest.size
    cdef double distances[MAX_RANKED]
    cdef double ranks[MAX_RANKED]
    cdef Py_ssize_t points[MAX_RANKED]
    cdef unsigned char n_placed[MAX_RANKED + 1]  # tied candidates have one rank
    cdef vec counts[VECTORS]
    memset(distances, 0, sizeof(distances))
    memset(n_placed, 0, sizeof(n_placed))
    for i in range(size):
        distances[i], points[i] = nearest.items[i].distance, nearest.items[i].point
    for t in range((size + TILE - 1) // TILE):
        count_within(distances, size, distances + t * TILE, counts)
        for v in range(VECTORS):
            store(ranks + t * TILE + v * LANES, counts[v])
    for i in range(size):
        rank = <Py_ssize_t>ranks[i]
        n_placed[rank] += 1
        nearest.items[rank - n_placed[rank]].distance = distances[i]
        nearest.items[rank - n_placed[rank]].point = points[i]


cdef inline void sort_roughly(Nearest* nearest) noexcept nogil:
    """Order the candidates by bucket; buckets are equal parts of their range."""
    cdef Py_ssize_t i, bucket, size = nearest.size
    cdef Py_ssize_t n_buckets = min(2 * size, <Py_ssize_t>MAX_BUCKETS)
    cdef Py_ssize_t starts[MAX_BUCKETS + 2]
    cdef Candidate* items = nearest.items
    cdef Candidate* spare = items + size
    cdef double scale, low = INFINITY, high = 0
    for i in range(size):
        low, high = min(low, items[i].distance), max(high, items[i].distance)
    scale = n_buckets / (high - low)
    if not 0 < scale < INFINITY:
        return
    memcpy(spare, items, size * sizeof(Candidate))
    memset(starts, 0, (n_buckets + 2) * sizeof(Py_ssize_t))
    for i in range(size):
        starts[<Py_ssize_t>((spare[i].distance - low) * scale) + 1] += 1
    for i in range(n_buckets):
        starts[i + 1] += starts[i]
    for i in range(size):
        bucket = <Py_ssize_t>((spare[i].distance - low) * scale)
        items[starts[bucket]] = spare[i]
        starts[bucket] += 1


cdef inline int compare(const void* a, const void* b) noexcept nogil:
    cdef double first = (<Candidate*>a).distance, second = (<Candidate*>b).distance
    return (first > second) - (first < second)


cdef inline void finish_sort(Nearest* nearest, Py_ssize_t n_sorted) noexcept nogil:
    """Sort by insertion, unless the candidates prove to be far from sorted."""
    cdef Py_ssize_t i, place, patience = 32 * nearest.size
    cdef Candidate* items = nearest.items
    cdef Candidate item
    for i in range(n_sorted, nearest.size):
        item, place = items[i], i
        while place and items[place - 1].distance > item.distance:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item
        patience -= i - place
        if patience < 0:
            qsort(items, nearest.size, sizeof(Candidate), compare)
            return


cdef inline void settle(Nearest* nearest, const Goal* goal) noexcept nogil:
    """Sort the candidates, and keep those that meet the goal, with their ties."""
    cdef Py_ssize_t count = goal.expected
    cdef const Candidate* items = nearest.items
    cdef double weight = count, slack = nearest.slack * (1 + nearest.tolerance)
    if nearest.size - nearest.n_sorted <= 2:
        finish_sort(nearest, nearest.n_sorted)
    elif nearest.size <= MAX_RANKED:
        sort_by_rank(nearest)
    else:
        sort_roughly(nearest)
        finish_sort(nearest, 1)
    if goal.weights != NULL:
        count, weight = goal.spare, 0
        while count < nearest.size and (weight < goal.weight or count < goal.n_points):
            weight += goal.weights[items[count].point]
            count += 1
    if weight >= goal.weight and goal.n_points <= count <= nearest.size:
        nearest.bound = min(nearest.bound, items[count - 1].distance * slack)
        while count < nearest.size and items[count].distance <= nearest.bound:
            count += 1
        nearest.size = count
    nearest.n_sorted = nearest.size
    nearest.settle_at = nearest.size + 1 + nearest.size // 3
