"""Pack the leaves of a tree into the float32 panels that filter.pxd multiplies."""

from boxes cimport make_empty, widen
from filter cimport PANEL, margin, squared_distance
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from simd cimport prefetch

cdef enum:
    MAX_LEAF = 3072
    # So many points choose a leaf's centre. It belongs where they crowd: shells then
    # rule out the most, and float32 keeps their distances however heavy the tails are.
    N_SAMPLED = 32
    N_STEPS = 4  # to their mean, and then toward the crowd
    # Squared norms are ordered by their first bits: to 3%, over a factor of 2^16.
    IGNORED_BITS = 47
    N_BUCKETS = 512
    AHEAD = 8  # rows that are on their way from memory

cdef double SMALLEST_RADIUS = 1e-140  # so that its inverse has a square

PANEL_SIZE, LARGEST_LEAF = PANEL, MAX_LEAF

cdef struct Leaf:
    Py_ssize_t size, n_features
    double* frame
    double* box
    const double* points[MAX_LEAF]
    double norms[MAX_LEAF]  # squared, in the frame
    short outward[MAX_LEAF]  # the points, from the centre out


cdef void choose_center(Leaf* leaf) noexcept nogil:
    """Average some points, again and again, weighing those near the last mean most."""
    cdef Py_ssize_t i, j, d = leaf.n_features
    cdef const double* point
    cdef double* center = leaf.frame
    cdef double weight, total, floor = 1
    cdef double squares[N_SAMPLED]
    memset(squares, 0, sizeof(squares))
    memcpy(center, leaf.points[0], d * sizeof(double))
    for _ in range(N_STEPS):
        total = 0
        for i in range(N_SAMPLED):
            point = leaf.points[i * leaf.size // N_SAMPLED]
            weight = floor / (squares[i] + floor)
            total += weight
            weight /= total
            for j in range(d):
                center[j] += weight * (point[j] - center[j])
        floor = DBL_MIN
        for i in range(N_SAMPLED):
            point = leaf.points[i * leaf.size // N_SAMPLED]
            squares[i] = squared_distance(point, center, d)
            floor = max(floor, DBL_EPSILON * squares[i])


cdef void measure(Leaf* leaf) noexcept nogil:
    """Find the box, the radius and the norms."""
    cdef Py_ssize_t i, j, d = leaf.n_features
    cdef const double* center = leaf.frame
    cdef double scale, radius = SMALLEST_RADIUS
    make_empty(leaf.box, d)
    for i in range(leaf.size):
        for j in range(0, min(d, 64), 8):
            prefetch(leaf.points[min(i + AHEAD, leaf.size - 1)] + j)
        widen(leaf.box, leaf.points[i], d)
        leaf.norms[i] = squared_distance(leaf.points[i], center, d)
    for j in range(d):
        radius = max(radius, leaf.box[d + j] - center[j], center[j] - leaf.box[j])
    leaf.frame[d] = scale = 1 / radius
    for i in range(leaf.size):
        leaf.norms[i] = leaf.norms[i] * scale * scale


cdef inline int64_t first_bits(double norm) noexcept nogil:
    cdef int64_t word
    memcpy(&word, &norm, 8)
    return word >> IGNORED_BITS


cdef void sort_outward(Leaf* leaf) noexcept nogil:
    """Put the points roughly in order, by counting."""
    cdef Py_ssize_t i, size = leaf.size
    cdef int64_t innermost = 0
    cdef short buckets[MAX_LEAF]
    cdef short starts[N_BUCKETS + 2]
    memset(starts, 0, sizeof(starts))
    for i in range(size):
        innermost = max(innermost, first_bits(leaf.norms[i]) - N_BUCKETS)
    for i in range(size):
        buckets[i] = max(first_bits(leaf.norms[i]) - innermost, 0)
        starts[buckets[i] + 1] += 1
    for i in range(N_BUCKETS):
        starts[i + 1] += starts[i]
    for i in range(size):
        leaf.outward[starts[buckets[i]]] = i
        starts[buckets[i]] += 1


cdef void fill_panels(Leaf* leaf, float* panels, double* shells) noexcept nogil:
    cdef Py_ssize_t i, j, k, size, d = leaf.n_features
    cdef Py_ssize_t n_panels = (leaf.size + PANEL - 1) // PANEL
    cdef const double* point
    cdef const double* center = leaf.frame
    cdef const short* points
    cdef float* values
    cdef double least, most, scale = leaf.frame[d]
    memset(panels + (n_panels - 1) * (d + 1) * PANEL, 0, (d + 1) * PANEL * 4)
    for k in range(n_panels):
        points, values = leaf.outward + k * PANEL, panels + k * (d + 1) * PANEL
        size, least, most = min(<Py_ssize_t>PANEL, leaf.size - k * PANEL), INFINITY, 0
        for i in range(size):
            values[i] = <float>(0.5 * (1 - margin(d)) * leaf.norms[points[i]])
            least = min(least, leaf.norms[points[i]])
            most = max(most, leaf.norms[points[i]])
            point = leaf.points[points[i]]
            for j in range(d):
                values[(j + 1) * PANEL + i] = <float>((point[j] - center[j]) * scale)
        for i in range(size, PANEL):
            values[i] = INFINITY  # padding never passes
        shells[2 * k], shells[2 * k + 1] = sqrt(least), sqrt(most)


def pack(
    const double[:, ::1] X,
    const Py_ssize_t[::1] leaves,
    Py_ssize_t[::1] order,
    const Py_ssize_t[:, ::1] nodes,
    double[:, :, ::1] boxes,
    float[:, :, ::1] panels,
    double[:, ::1] shells,
    const Py_ssize_t[::1] first_panels,
    double[:, ::1] frames,
):
    """Fill the boxes, panels, shells and frames of `leaves`; make `order` match."""
    cdef Py_ssize_t i, k, node, first, panel
    cdef Py_ssize_t rows[MAX_LEAF]
    cdef Leaf leaf
    leaf.n_features = X.shape[1]
    with nogil:
        for k in range(leaves.shape[0]):
            node = leaves[k]
            first, panel = nodes[node, 0], first_panels[node]
            leaf.size = nodes[node, 1] - first
            leaf.frame, leaf.box = &frames[node, 0], &boxes[node, 0, 0]
            for i in range(leaf.size):
                rows[i], leaf.points[i] = order[first + i], &X[order[first + i], 0]
            choose_center(&leaf)
            measure(&leaf)
            sort_outward(&leaf)
            fill_panels(&leaf, &panels[panel, 0, 0], &shells[panel, 0])
            for i in range(leaf.size):
                order[first + i] = rows[leaf.outward[i]]


def enclose(const Py_ssize_t[:, ::1] nodes, double[:, :, ::1] boxes):
    """Fill in the boxes of the other nodes, from those of the leaves."""
    cdef Py_ssize_t corner, node, child, d = boxes.shape[2]
    for node in reversed(range(nodes.shape[0])):
        child = nodes[node, 2]
        if child:
            make_empty(&boxes[node, 0, 0], d)
            for corner in range(4):
                widen(&boxes[node, 0, 0], &boxes[child + corner // 2, corner % 2, 0], d)
