"""Pack the leaves of a tree into the float32 panels that filter.pxd multiplies."""

from filter cimport PANEL, margin
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

cdef enum:
    MAX_LEAF = 3072
    # So many points choose a leaf's centre. It belongs where they crowd: shells then
    # rule out the most, and float32 keeps their distances however heavy the tails are.
    N_SAMPLED = 32
    N_STEPS = 4  # to their mean, and then toward the crowd
    # Squared norms are ordered by their first bits: to 3%, over a factor of 2^16.
    IGNORED_BITS = 47
    N_BUCKETS = 512

cdef double SMALLEST_RADIUS = 1e-140  # so that its inverse has a square

PANEL_SIZE, LARGEST_LEAF = PANEL, MAX_LEAF

cdef struct Leaf:
    const double* columns
    Py_ssize_t size, stride, n_features
    double* frame
    double norms[MAX_LEAF]  # squared, in the frame
    short outward[MAX_LEAF]  # the points, from the centre out


cdef void choose_frame(Leaf* leaf, const double* box) noexcept nogil:
    """Average some points, again and again, weighing those near the last mean most."""
    cdef Py_ssize_t i, j, d = leaf.n_features
    cdef const double* column
    cdef double* center = leaf.frame
    cdef double gap, shift, total, radius
    cdef double weights[N_SAMPLED]
    cdef double squares[N_SAMPLED]
    for i in range(N_SAMPLED):
        weights[i] = 1
    memcpy(center, box, d * sizeof(double))
    for _ in range(N_STEPS):
        total, radius = 0, SMALLEST_RADIUS
        for i in range(N_SAMPLED):
            total, squares[i] = total + weights[i], 0
        for j in range(d):
            column, shift = leaf.columns + j * leaf.stride, 0
            for i in range(N_SAMPLED):
                shift += weights[i] * (column[i * leaf.size // N_SAMPLED] - center[j])
            center[j] += shift / total
            radius = max(radius, box[d + j] - center[j], center[j] - box[j])
            for i in range(N_SAMPLED):
                gap = column[i * leaf.size // N_SAMPLED] - center[j]
                squares[i] += gap * gap
        for i in range(N_SAMPLED):
            weights[i] = 1 / (squares[i] / radius / radius + DBL_EPSILON)
    leaf.frame[d] = 1 / radius


cdef inline int64_t first_bits(double norm) noexcept nogil:
    cdef int64_t word
    memcpy(&word, &norm, 8)
    return word >> IGNORED_BITS


cdef void sort_outward(Leaf* leaf) noexcept nogil:
    """Measure the points, and put them roughly in order by counting."""
    cdef Py_ssize_t i, j, size = leaf.size
    cdef const double* column
    cdef double value, center, scale = leaf.frame[leaf.n_features]
    cdef int64_t innermost = 0
    cdef short buckets[MAX_LEAF]
    cdef short starts[N_BUCKETS + 2]
    memset(leaf.norms, 0, size * sizeof(double))
    memset(starts, 0, sizeof(starts))
    for j in range(leaf.n_features):
        column, center = leaf.columns + j * leaf.stride, leaf.frame[j]
        for i in range(size):
            value = (column[i] - center) * scale
            leaf.norms[i] += value * value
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
    cdef const double* column
    cdef const short* points
    cdef float* values
    cdef double least, most, center, scale = leaf.frame[d]
    memset(panels + (n_panels - 1) * (d + 1) * PANEL, 0, (d + 1) * PANEL * 4)
    for k in range(n_panels):
        points, values = leaf.outward + k * PANEL, panels + k * (d + 1) * PANEL
        size, least, most = min(<Py_ssize_t>PANEL, leaf.size - k * PANEL), INFINITY, 0
        for i in range(size):
            values[i] = <float>(0.5 * (1 - margin(d)) * leaf.norms[points[i]])
            least = min(least, leaf.norms[points[i]])
            most = max(most, leaf.norms[points[i]])
        for i in range(size, PANEL):
            values[i] = INFINITY  # padding never passes
        shells[2 * k], shells[2 * k + 1] = sqrt(least), sqrt(most)
    for j in range(d):
        column, center = leaf.columns + j * leaf.stride, leaf.frame[j]
        for k in range(n_panels):
            points = leaf.outward + k * PANEL
            values = panels + (k * (d + 1) + j + 1) * PANEL
            for i in range(min(<Py_ssize_t>PANEL, leaf.size - k * PANEL)):
                values[i] = <float>((column[points[i]] - center) * scale)


def pack(
    const double[:, ::1] columns,
    Py_ssize_t[::1] order,
    const Py_ssize_t[:, ::1] nodes,
    const double[:, :, ::1] boxes,
    const Py_ssize_t[::1] leaves,
    float[:, :, ::1] panels,
    double[:, ::1] shells,
    const Py_ssize_t[::1] first_panels,
    double[:, ::1] frames,
):
    """Fill the panels, shells and frames of `leaves`, and make `order` match them."""
    cdef Py_ssize_t i, k, node, first, panel
    cdef Py_ssize_t rows[MAX_LEAF]
    cdef Leaf leaf
    leaf.n_features, leaf.stride = columns.shape[0], columns.shape[1]
    with nogil:
        for k in range(leaves.shape[0]):
            node = leaves[k]
            first, panel = nodes[node, 0], first_panels[node]
            leaf.columns, leaf.size = &columns[0, first], nodes[node, 1] - first
            leaf.frame = &frames[node, 0]
            choose_frame(&leaf, &boxes[node, 0, 0])
            sort_outward(&leaf)
            fill_panels(&leaf, &panels[panel, 0, 0], &shells[panel, 0])
            memcpy(rows, &order[first], leaf.size * sizeof(Py_ssize_t))
            for i in range(leaf.size):
                order[first + i] = rows[leaf.outward[i]]
