# What the two searches share: the tree, and the candidates of one query.
#
# A search appends every point within `bound`. Now and then the list is settled:
# sorted, cut where it has enough weight, and the bound lowered to there. Ties at
# the cut stay, so the list has no fixed length. A goal of no points has only a radius.

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort, realloc
from libc.string cimport memcpy, memset
from norms cimport Norm
from simd cimport LANES, lane_sum, less, load, mask, splat, store, vec, vmax, vmin

cdef enum:
    MAX_WAITING = 256  # a walk's stack: above the tree's greatest depth
    MAX_RANKED = 32 * LANES  # longer lists are sorted by bucket
    MAX_SETTLED = 64  # longer lists are cut by bucket
    POINT_BITS = 24  # of a sorting key
    MAX_BUCKETS = 4096
    CUT_BUCKETS = 128

cdef struct Node:
    Py_ssize_t start, stop, child

cdef struct Space:
    Py_ssize_t n_features, stride
    const double* points  # rows, in the caller's order
    const double* columns
    const Py_ssize_t* order
    const Node* nodes
    const double* boxes
    Norm norm

cdef struct Goal:
    const double* weights  # of each point; NULL for 1
    double weight
    Py_ssize_t n_points
    bint spare  # whether the nearest point comes on top of the weight
    Py_ssize_t expected  # the usual number of points that meets the goal so far
    Py_ssize_t enough  # any points meet it, if they are this many
    double radius  # all points within it are wanted besides
    double slack  # two ways to find one distance differ by less than this factor

cdef struct Candidate:
    double distance  # reduced, until the search ends
    Py_ssize_t point

cdef struct Nearest:
    Candidate* items  # `capacity` of them, then as many for sorting
    Py_ssize_t size, capacity, n_sorted, settle_at
    double bound
    double floor  # the goal's radius, reduced: the bound never falls below it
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
    Nearest* nearest, const Goal* goal, double floor, double tie_share
) noexcept nogil:
    nearest.size, nearest.n_sorted, nearest.tolerance = 0, 0, 0
    nearest.slack, nearest.floor = goal.slack * (1 + 3 * tie_share), floor
    nearest.settle_at, nearest.bound = goal.expected, INFINITY
    if not goal.expected:
        nearest.settle_at, nearest.bound = PY_SSIZE_T_MAX, floor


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


cdef inline double sorting_key(Candidate item) noexcept nogil:
    """Return the distance with the point for its last bits, to put ties in order."""
    cdef double key = min(item.distance, DBL_MAX)
    cdef uint64_t word
    memcpy(&word, &key, 8)
    word ^= (word ^ item.point) & ((1 << POINT_BITS) - 1)
    memcpy(&key, &word, 8)
    return key


cdef inline void sort_by_rank(Nearest* nearest) noexcept nogil:
    """Order by key, comparing all pairs, which has no branch to mispredict."""
    cdef Py_ssize_t i, t, v, rank, size = nearest.size
    cdef Candidate* items = nearest.items
    cdef Candidate* spare = items + size
    cdef double keys[MAX_RANKED + 2 * LANES]
    cdef int64_t ranks[MAX_RANKED]
    cdef short n_placed[MAX_RANKED]  # equal keys have one rank
    cdef mask counts[2]
    cdef vec limits[2]
    for i in range(size):
        keys[i], spare[i], n_placed[i] = sorting_key(items[i]), items[i], 0
    for v in range(2):
        store(keys + size + v * LANES, splat(0))
    for t in range((size + 2 * LANES - 1) // (2 * LANES)):
        for v in range(2):
            limits[v] = load(keys + (2 * t + v) * LANES)
            counts[v] = less(splat(0), splat(0))
        for i in range(size):
            for v in range(2):
                counts[v] -= less(splat(keys[i]), limits[v])  # true is -1
        memcpy(ranks + 2 * t * LANES, counts, sizeof(counts))
    for i in range(size):
        rank = ranks[i]
        items[rank + n_placed[rank]] = spare[i]
        n_placed[rank] += 1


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
        if not i or items[i - 1].distance <= items[i].distance:
            continue
        item, place = items[i], i
        while place and items[place - 1].distance > item.distance:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item
        patience -= i - place
        if patience < 0:
            qsort(items, nearest.size, sizeof(Candidate), compare)
            return


cdef inline void sort(Nearest* nearest) noexcept nogil:
    if nearest.size - nearest.n_sorted > 2:
        nearest.n_sorted = 1
        if nearest.size <= MAX_RANKED:
            sort_by_rank(nearest)
        else:
            sort_roughly(nearest)
    finish_sort(nearest, nearest.n_sorted)
    nearest.n_sorted = nearest.size


cdef inline void settle(Nearest* nearest, const Goal* goal) noexcept nogil:
    """Sort the candidates, and keep those that meet the goal, with their ties."""
    cdef Py_ssize_t count = goal.expected
    cdef const Candidate* items = nearest.items
    cdef double bound, weight = count, slack = nearest.slack * (1 + nearest.tolerance)
    sort(nearest)
    if not goal.expected:
        return
    if goal.weights != NULL:
        count, weight = goal.spare, 0
        while count < nearest.size and (weight < goal.weight or count < goal.n_points):
            weight += goal.weights[items[count].point]
            count += 1
    if weight >= goal.weight and goal.n_points <= count <= nearest.size:
        bound = max(items[count - 1].distance * slack, nearest.floor)
        nearest.bound = min(nearest.bound, bound)
        while count < nearest.size and items[count].distance <= nearest.bound:
            count += 1
        nearest.size = count
    nearest.n_sorted = nearest.size
    nearest.settle_at = nearest.size + 1 + nearest.size // 3


cdef inline bint cut_by_bucket(Nearest* nearest, const Goal* goal) noexcept nogil:
    """Lower the bound to the end of a bucket, without a sort; fail if that is vain."""
    cdef Py_ssize_t i, bucket, count = 0, size = nearest.size
    cdef Candidate* items = nearest.items
    cdef Py_ssize_t counts[CUT_BUCKETS + 1]
    cdef double weights[CUT_BUCKETS + 1]
    cdef double bound, weight = 0, scale, high = nearest.bound
    if high == INFINITY:
        high = 0
        for i in range(size):
            high = max(high, items[i].distance)
    scale = (CUT_BUCKETS - 0.5) / high
    if not 0 < scale < INFINITY:
        return False
    memset(counts, 0, sizeof(counts))
    memset(weights, 0, sizeof(weights))
    for i in range(size):
        bucket = <Py_ssize_t>min(items[i].distance * scale, CUT_BUCKETS)
        counts[bucket] += 1
        weights[bucket] += 1 if goal.weights == NULL else goal.weights[items[i].point]
    for bucket in range(CUT_BUCKETS):
        if count or not goal.spare:
            weight += weights[bucket]
        count += counts[bucket]
        if weight >= goal.weight and count >= goal.n_points:
            break
    else:
        return False
    if 8 * counts[bucket] > count:
        return False
    bound = (bucket + 1.001) / scale * nearest.slack * (1 + nearest.tolerance)
    bound, count = min(nearest.bound, max(bound, nearest.floor)), 0
    for i in range(size):
        items[count] = items[i]
        count += items[i].distance <= bound
    nearest.bound, nearest.size, nearest.n_sorted = bound, count, 0
    nearest.settle_at = 2 * count
    return True


cdef inline void prune(Nearest* nearest, const Goal* goal) noexcept nogil:
    """Drop candidates that the goal does not need, if enough have come."""
    if nearest.size < nearest.settle_at:
        return
    if nearest.size <= MAX_SETTLED or not cut_by_bucket(nearest, goal):
        settle(nearest, goal)
