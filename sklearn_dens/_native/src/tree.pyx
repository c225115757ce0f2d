"""Build the k-d tree, in place, on points that are stored a column at a time.

A node is cut across the middle of its widest side, which tends to fall between
clusters. The partition lists the points that are on the wrong side, without a
branch, and then swaps only those, one column after another.
"""

import numpy as np

from boxes cimport make_empty, widen
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy
from probes cimport draw_index
from simd cimport (
    LANES, bits, lane_max, lane_min, lane_sum, less, load, splat, vec, vmax, vmin, where
)

cdef enum:
    DEPTH_LIMIT = 160
    # Below this depth nodes are halved as they lie, which ends within 63 levels.
    DEEPEST_CUT = DEPTH_LIMIT - 64
    BLOCK = 256  # offsets within a block fit a byte
    N_PROBES = 5
    N_SAMPLED = 256  # rows, whose median halves all rows to within a few percent

MAX_DEPTH = DEPTH_LIMIT

# The positions of the set bits of each byte, and their number.
cdef uint8_t SET_BITS[256][8]
cdef uint8_t N_SET_BITS[256]
for byte in range(256):
    for bit in range(8):
        if byte >> bit & 1:
            SET_BITS[byte][N_SET_BITS[byte]] = bit
            N_SET_BITS[byte] += 1

ctypedef fused item:
    double
    Py_ssize_t

cdef struct Strays:  # points on the wrong side of a cut
    Py_ssize_t block, next_block, stop, first, count
    uint8_t offsets[BLOCK + 8]


def transpose(
    const double[:, ::1] X,
    double[:, ::1] columns,
    const Py_ssize_t[::1] order,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Copy rows `order[start:stop]` into `columns`, in blocks that stay in cache."""
    cdef Py_ssize_t i, j, end, d = X.shape[1]
    cdef const double* values
    cdef double* column
    with nogil:
        while start < stop:
            end = min(start + 32, stop)
            for j in range(d):
                values, column = &X[0, j], &columns[j, 0]
                for i in range(start, end):
                    column[i] = values[order[i] * d]
            start = end


cdef Py_ssize_t widest_column(
    const double[:, ::1] X,
    const double* scale,
    const Py_ssize_t* rows,
    Py_ssize_t n,
    double* box,
) noexcept nogil:
    """Return the column in which a sample of `rows` is widest; `box` is room."""
    cdef Py_ssize_t j, widest = 0, d = X.shape[1]
    cdef double width, greatest = -1
    cdef uint64_t state = n
    make_empty(box, d)
    for _ in range(min(n // 4 + 2, <Py_ssize_t>N_SAMPLED)):
        widen(box, &X[rows[draw_index(&state, n)], 0], d)
    for j in range(d):
        width = (box[d + j] - box[j]) * scale[j]
        if width > greatest:
            widest, greatest = j, width
    return widest


def halve(const double[:, ::1] X, const double[::1] scale, Py_ssize_t[::1] order):
    """List the rows below a cut near the median, then the others; count the former."""
    cdef Py_ssize_t i, first = 0, n = X.shape[0], last = n - 1
    cdef double[::1] box = np.empty(2 * X.shape[1]), sample = np.empty(N_SAMPLED)
    cdef Py_ssize_t widest = widest_column(X, &scale[0], &order[0], n, &box[0])
    cdef uint64_t state = n
    cdef bint is_below
    for i in range(N_SAMPLED):
        sample[i] = X[draw_index(&state, n), widest]
    cdef double cut = np.sort(sample)[N_SAMPLED // 2]
    with nogil:
        for i in range(n):
            is_below = X[i, widest] < cut
            order[first] = order[last] = i
            first, last = first + is_below, last - (not is_below)
    return first


cdef inline void find_range(
    const double* values, Py_ssize_t n, double* lower, double* upper
) noexcept nogil:
    cdef Py_ssize_t i, v
    cdef vec x
    cdef vec low[2]
    cdef vec high[2]
    if n < 2 * LANES:
        lower[0] = upper[0] = values[0]
        for i in range(1, n):
            lower[0], upper[0] = min(lower[0], values[i]), max(upper[0], values[i])
        return
    for v in range(2):  # the last values, which may overlap those of the loop
        low[v] = high[v] = load(values + n - (v + 1) * LANES)
    for i in range(n // (2 * LANES)):
        for v in range(2):
            x = load(values + (2 * i + v) * LANES)
            low[v], high[v] = vmin(low[v], x), vmax(high[v], x)
    lower[0] = lane_min(vmin(low[0], low[1]))
    upper[0] = lane_max(vmax(high[0], high[1]))


cdef inline Py_ssize_t count_below(
    const double* values, Py_ssize_t n, double cut
) noexcept nogil:
    cdef Py_ssize_t i, v, count
    cdef vec x
    cdef vec counts[2]
    counts[0] = counts[1] = splat(0)
    for i in range(n // (2 * LANES)):
        for v in range(2):
            x = load(values + (2 * i + v) * LANES)
            counts[v] += where(less(x, splat(cut)), splat(1), splat(0))
    count = <Py_ssize_t>lane_sum(counts[0] + counts[1])
    for i in range(n - n % (2 * LANES), n):
        count += values[i] < cut
    return count


cdef inline double choose_cut(
    const double* values, Py_ssize_t n, double lower, double upper
) noexcept nogil:
    """Return a cut in (lower, upper]: the middle, moved in among a few of the values.

    With heavy tails, the plain middle would peel off one outlier a level.
    """
    cdef double value, low = upper, high = lower
    cdef uint64_t state = n
    for _ in range(N_PROBES):
        value = values[draw_index(&state, n)]
        low, high = min(low, value), max(high, value)
    value = min(max(0.5 * lower + 0.5 * upper, low), high)
    return value if value > lower else nextafter(lower, INFINITY)


cdef inline bint find_strays(
    Strays* strays, const double* values, double cut, unsigned flip
) noexcept nogil:
    """Move on to a block that has strays; return False if there is none.

    Strays are the values below `cut` if `flip` is 0, and the others if it is 255.
    """
    cdef Py_ssize_t i, v, size, count = strays.count
    cdef const double* block
    cdef unsigned found
    cdef uint64_t offsets
    while count == 0:
        size = min(<Py_ssize_t>BLOCK, strays.stop - strays.next_block)
        if size <= 0:
            return False
        strays.block, strays.first = strays.next_block, 0
        strays.next_block += BLOCK
        block = values + strays.block
        for i in range(size // 8):
            found = flip
            for v in range(8 // LANES):
                found ^= bits(less(load(block + 8 * i + v * LANES), splat(cut))) << (
                    v * LANES
                )
            memcpy(&offsets, SET_BITS[found], 8)
            offsets += <uint64_t>i * 0x0808080808080808ULL
            memcpy(&strays.offsets[count], &offsets, 8)
            count += N_SET_BITS[found]
        for i in range(size - size % 8, size):
            strays.offsets[count] = i
            count += (block[i] < cut) ^ (flip & 1)
    strays.count = count
    return True


cdef inline void swap_strays(
    item* values, const Strays* left, const Strays* right, Py_ssize_t count
) noexcept nogil:
    cdef item* a = values + left.block
    cdef item* b = values + right.block
    cdef const uint8_t* in_a = &left.offsets[left.first]
    cdef const uint8_t* in_b = &right.offsets[right.first]
    cdef Py_ssize_t i, p, q
    for i in range(count):
        p, q = in_a[i], in_b[i]
        a[p], b[q] = b[q], a[p]


cdef Py_ssize_t partition(
    double[:, ::1] columns,
    Py_ssize_t* order,
    Py_ssize_t start,
    Py_ssize_t stop,
    const double* values,
    double cut,
) noexcept nogil:
    """Move the points whose `values` are below `cut` first; return where they end."""
    cdef Py_ssize_t j, count
    cdef Py_ssize_t middle = start + count_below(values + start, stop - start, cut)
    cdef Strays left, right
    left.next_block, left.stop, left.count = start, middle, 0
    right.next_block, right.stop, right.count = middle, stop, 0
    while find_strays(&left, values, cut, 255) and find_strays(&right, values, cut, 0):
        count = min(left.count, right.count)
        for j in range(columns.shape[0]):
            swap_strays(&columns[j, 0], &left, &right, count)
        swap_strays(order, &left, &right, count)
        left.first, left.count = left.first + count, left.count - count
        right.first, right.count = right.first + count, right.count - count
    return middle


cdef Py_ssize_t split(
    double[:, ::1] columns,
    Py_ssize_t* order,
    const double* scale,
    Py_ssize_t start,
    Py_ssize_t stop,
    const double* lower,
    const double* upper,
) noexcept nogil:
    """Partition a node, and return where its second child starts."""
    cdef Py_ssize_t j, widest = -1
    cdef double width, cut, greatest = -1
    for j in range(columns.shape[0]):
        width = (upper[j] - lower[j]) * scale[j]
        if upper[j] > lower[j] and width > greatest:
            widest, greatest = j, width
    if widest < 0:
        return (start + stop) // 2
    cut = choose_cut(
        &columns[widest, start], stop - start, lower[widest], upper[widest]
    )
    return partition(columns, order, start, stop, &columns[widest, 0], cut)


def grow(
    const double[:, ::1] X,
    double[:, ::1] columns,
    Py_ssize_t[::1] order,
    const double[::1] scale,
    Py_ssize_t start,
    Py_ssize_t stop,
    Py_ssize_t depth,
    Py_ssize_t leaf_size,
    bint once,
):
    """Return the nodes and boxes of the subtree over points `start` to `stop`.

    If `once`, only its root is split and measured. If `X` is given, its rows stay where
    they are, and each node fetches the one column that it cuts into `columns`.
    """
    cdef Py_ssize_t i, j, node, middle, d = columns.shape[0]
    cdef Py_ssize_t n_nodes = 1, n_waiting = 1
    cdef Py_ssize_t capacity = 3 if once else 4 * ((stop - start) // leaf_size) + 3
    cdef Py_ssize_t waiting[DEPTH_LIMIT + 2]
    cdef Py_ssize_t depths[DEPTH_LIMIT + 2]
    all_nodes, all_boxes = np.empty((capacity, 3), np.intp), np.empty((capacity, 2, d))
    cdef Py_ssize_t[:, ::1] nodes = all_nodes
    cdef double[:, :, ::1] boxes = all_boxes
    cdef double[::1] box = np.empty(2 * scale.shape[0])
    nodes[0, 0], nodes[0, 1], nodes[0, 2] = start, stop, 0
    waiting[0], depths[0] = 0, depth
    with nogil:
        while n_waiting:
            n_waiting -= 1
            node, depth = waiting[n_waiting], depths[n_waiting]
            start, stop = nodes[node, 0], nodes[node, 1]
            if X is not None and stop - start > leaf_size:
                j = widest_column(X, &scale[0], &order[start], stop - start, &box[0])
                for i in range(start, stop):
                    columns[0, i] = X[order[i], j]
            for j in range(d):
                find_range(
                    &columns[j, start],
                    stop - start,
                    &boxes[node, 0, j],
                    &boxes[node, 1, j],
                )
            if stop - start <= leaf_size:
                continue
            middle = (start + stop) // 2
            if depth < DEEPEST_CUT:
                middle = split(
                    columns, &order[0], &scale[0], start, stop,
                    &boxes[node, 0, 0], &boxes[node, 1, 0],
                )
            if n_nodes + 2 > nodes.shape[0]:
                with gil:
                    nodes = all_nodes = np.concatenate([all_nodes, all_nodes])
                    boxes = all_boxes = np.concatenate([all_boxes, all_boxes])
            nodes[node, 2] = n_nodes
            nodes[n_nodes, 0], nodes[n_nodes, 1] = start, middle
            nodes[n_nodes + 1, 0], nodes[n_nodes + 1, 1] = middle, stop
            for j in range(2):
                nodes[n_nodes + j, 2] = 0
                waiting[n_waiting], depths[n_waiting] = n_nodes + 1 - j, depth + 1
                n_waiting += not once
            n_nodes += 2
    return all_nodes[:n_nodes], all_boxes[:n_nodes]
