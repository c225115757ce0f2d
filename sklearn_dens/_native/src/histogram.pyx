"""The bin of each row, for any edges, and the extremes that edges must cover.

Most edges are evenly spaced, at least around the middle, so a value's bin is the
floor of a linear map. That map is monotonic in floating point too. So if it takes
every edge to within a margin of its own index, it is right for each value that
lands further than that margin from a whole number. Other values are bisected.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

from simd cimport (
    LANES, bits, lane_max, lane_min, less, load_strided, lowest_bit, splat, store,
    vabs, vec, vmax, vmin, vround,
)

cdef enum:
    BLOCK = 256  # rows that stay in the cache while each column is visited


cdef struct Ruler:
    # The edges within `reach` of the middle one lie within `margin` of
    # (edge - origin) * bins_per_unit + middle.
    double origin
    double bins_per_unit
    double reach
    double margin


cdef Ruler measure(
    const double* edges, Py_ssize_t n_bins, Py_ssize_t most
) noexcept nogil:
    """Return how far from the middle, up to `most` bins, the spacing is even."""
    cdef Py_ssize_t k, middle = n_bins // 2
    cdef Ruler ruler = Ruler(edges[middle], 0, 0, 1e-6)
    cdef double above, below
    ruler.bins_per_unit = 1 / (edges[middle + 1] - ruler.origin)
    for k in range(1, min(middle, most) + 1):
        above = fabs((edges[middle + k] - ruler.origin) * ruler.bins_per_unit - k)
        below = fabs((edges[middle - k] - ruler.origin) * ruler.bins_per_unit + k)
        if not (above < 0.01 and below < 0.01):  # NaN, from a bin of no width, too
            break
        ruler.reach = k
        ruler.margin = max(ruler.margin, 2 * above, 2 * below)
    return ruler


cdef inline void find_bins(
    const double* values,
    Py_ssize_t stride,
    Py_ssize_t n_values,
    const double* edges,
    Py_ssize_t n_bins,
    Ruler ruler,
    double* bins,
) noexcept nogil:
    """Write the bin of at most BLOCK values, or -inf for none."""
    cdef Py_ssize_t i, k, v, half, length = n_bins, n_missed = 0
    cdef Py_ssize_t n_vectors = n_values // LANES if ruler.reach > 1 else 0
    cdef Py_ssize_t missed[BLOCK]
    cdef Py_ssize_t first[BLOCK]
    cdef double sought[BLOCK]
    cdef double x, middle = n_bins // 2
    cdef unsigned unsure
    cdef vec place, floor
    for v in range(n_vectors):
        place = load_strided(values + v * LANES * stride, stride) - ruler.origin
        place *= ruler.bins_per_unit
        floor = vround(place - 0.5)
        store(bins + v * LANES, floor + middle)
        unsure = ((1 << LANES) - 1) ^ bits(
            less(vabs(place - floor - 0.5), splat(0.5 - ruler.margin))
            & less(vabs(place), splat(ruler.reach))
        )
        while unsure:
            missed[n_missed] = v * LANES + lowest_bit(unsure)
            n_missed += 1
            unsure &= unsure - 1
    for i in range(n_vectors * LANES, n_values):
        missed[n_missed] = i
        n_missed += 1

    # The bisections go in step, so that no load waits for the one before.
    for k in range(n_missed):
        first[k], sought[k] = 0, values[missed[k] * stride]
    while length > 1:
        half = length >> 1
        for k in range(n_missed):
            first[k] += half & -<Py_ssize_t>(edges[first[k] + half] <= sought[k])
        length -= half
    for k in range(n_missed):
        x = sought[k]
        bins[missed[k]] = first[k] if edges[0] <= x <= edges[n_bins] else -INFINITY


def locate(
    const double[:, ::1] X,
    const double[::1] edges,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] word_of,
    const int64_t[::1] strides,
    double outside,
    int64_t[:, ::1] keys,
    double[:, ::1] workspace,
):
    """Write the words of each row's key; the first is `outside` if it has no bin.

    Column j has the edges from ``starts[j]`` up to ``starts[j + 1]``. Words are
    summed as doubles. The workspace holds four numbers a column.
    """
    cdef Py_ssize_t block, first, size, i, j, n_bins
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], n_words = keys.shape[1]
    cdef Ruler* rulers = <Ruler*>&workspace[0, 0]
    cdef int64_t* words
    cdef double stride
    cdef double bins[BLOCK]
    cdef double sums[BLOCK]
    with nogil:
        for j in range(d):
            rulers[j] = measure(&edges[starts[j]], starts[j + 1] - starts[j] - 1, n)
        for block in range((n + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            size = min(BLOCK, n - first)
            for i in range(size):
                sums[i] = 0
            for j in range(d - 1, -1, -1):
                n_bins, stride = starts[j + 1] - starts[j] - 1, strides[j]
                find_bins(
                    &X[first, j], d, size, &edges[starts[j]], n_bins, rulers[j], bins
                )
                for i in range(size):
                    sums[i] += bins[i] * stride
                if j > 0 and word_of[j - 1] == word_of[j]:
                    continue
                words = &keys[first, word_of[j]]
                for i in range(size):
                    words[i * n_words] = <int64_t>(outside if sums[i] < 0 else sums[i])
                    sums[i] = min(sums[i], 0)  # -inf carries over to the first word


def add_counts(
    const int64_t[::1] keys, const double[::1] weights, double[::1] counts
):
    """Add each row's weight, or 1 if `weights` is None, to ``counts[key]``."""
    cdef Py_ssize_t i
    cdef bint weighted = weights is not None
    with nogil:
        for i in range(keys.shape[0]):
            counts[keys[i]] += weights[i] if weighted else 1


def widen_extremes(const double[:, ::1] X, double[::1] lows, double[::1] highs):
    """Lower `lows` and raise `highs` until they cover each column."""
    cdef Py_ssize_t block, i, j, first, stop, n = X.shape[0], d = X.shape[1]
    cdef vec x, low, high
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            stop = min(first + BLOCK, n)
            for j in range(d):
                low, high = splat(lows[j]), splat(highs[j])
                i = first
                while i < stop:
                    if i + LANES <= stop:
                        x = load_strided(&X[i, j], d)
                        i += LANES
                    else:
                        x = splat(X[i, j])
                        i += 1
                    low, high = vmin(low, x), vmax(high, x)
                lows[j], highs[j] = lane_min(low), lane_max(high)
