# The mass of Gaussian components in a box: values that are only known to lie in cells.
#
# The cells are taken in turn. Each has its mass under a Gaussian with the mean and the
# variance that the cells before it leave, which is known as assumed-density filtering.
# That is exact for one cell. For more it is an estimate, but one that sums to exactly 1
# over all boxes, since each factor sums to 1 over the cells of its own column.
#
# Each cell waits for the last, so `n` rows with the same gaps, up to VECTORS, take each
# step together. An array then holds the `n` values of each variable side by side.

from kernel_tails cimport mills
from lane_algebra cimport triangle
from libc.math cimport M_LOG2E, M_PI, sqrt
from simd cimport less, splat, vabs, vec, vexp2_each, vlog, vmax, vmin, vsqrt, where
from tile cimport VECTORS

cdef enum:
    FARTHEST = 40  # deviations, beyond which a Gaussian's mass underflows


cdef struct Moments:
    vec mean
    vec variance


cdef inline void predict(
    const vec* lower,
    Py_ssize_t a,
    Py_ssize_t m,
    Py_ssize_t n,
    const Moments* known,
    Moments* found,
) noexcept nogil:
    """Find the moments of variable `a`, from those of the variables after it.

    `lower` is the `factor` of their precision, whose columns regress each on the rest.
    """
    cdef Py_ssize_t b, v
    cdef vec slope
    for v in range(n):
        found[v].mean, found[v].variance = splat(0), lower[triangle(a) + a]
    for b in range(a + 1, m):
        slope = lower[triangle(b) + a]
        for v in range(n):
            found[v].mean -= slope * known[b * n + v].mean
            found[v].variance += slope * slope * known[b * n + v].variance


cdef inline void truncate(
    vec* ends, Py_ssize_t n, vec* total, Moments* within
) noexcept nogil:
    """Add the standard normal's log mass between pairs of ends; find its moments."""
    cdef Py_ssize_t v
    cdef vec a, b, low, high, nearest, mass, unit, mean, variance
    cdef vec sides[VECTORS]
    cdef vec heights[2 * VECTORS]
    cdef vec tails[2 * VECTORS]
    for v in range(n):
        # Mirror the interval until its far end is the upper one, which may be infinite.
        sides[v] = where(less(-ends[2 * v], ends[2 * v + 1]), splat(1), splat(-1))
        low, high = ends[2 * v] * sides[v], ends[2 * v + 1] * sides[v]
        a = vmax(vmin(low, high), splat(-FARTHEST))
        nearest = vmax(a, splat(0))
        b = vmin(vmax(low, high), nearest + splat(FARTHEST))
        ends[2 * v], ends[2 * v + 1] = a, b
        # Heights and masses are relative to the nearest point, so that none underflows.
        heights[2 * v] = (nearest - a) * (nearest + a) * (M_LOG2E / 2)
        heights[2 * v + 1] = (nearest - b) * (nearest + b) * (M_LOG2E / 2)
        total[v] -= nearest * nearest * 0.5
    vexp2_each(heights, 2 * n, False)
    for v in range(2 * n):
        tails[v] = heights[v] * mills(vabs(ends[v]))
    for v in range(n):
        a, b = ends[2 * v], ends[2 * v + 1]
        mass = where(less(a, splat(0)), 1 - tails[2 * v], tails[2 * v])
        tails[2 * v] = mass = vmax(mass - tails[2 * v + 1], splat(1e-150))
        unit = splat(1 / sqrt(2 * M_PI)) / mass
        low, high = heights[2 * v] * unit, heights[2 * v + 1] * unit
        # Far out, or in a very narrow interval, rounding may break the moments' limits.
        mean = vmax(vmin(low - high, b), a)
        variance = 1 + (a * low - b * high) - mean * mean
        within[v].mean = mean * sides[v]
        within[v].variance = vmin(vmax(variance, splat(0)), splat(1))
    for v in range(n):
        total[v] += vlog(tails[2 * v])


cdef inline void observe(
    const vec* lower,
    Py_ssize_t a,
    Py_ssize_t m,
    Py_ssize_t n,
    vec* ends,
    vec* total,
    Moments* known,
) noexcept nogil:
    """Add the log mass of variable `a` between its `ends`, and update `known`."""
    cdef Py_ssize_t b, v
    cdef vec gain, slope
    cdef vec pull[VECTORS]
    cdef vec loss[VECTORS]
    cdef vec inverse[VECTORS]
    cdef Moments before[VECTORS]
    cdef Moments within[VECTORS]
    predict(lower, a, m, n, known, before)
    for v in range(n):
        inverse[v] = splat(1) / vsqrt(before[v].variance)
        for b in range(2):
            ends[2 * v + b] = (ends[2 * v + b] - before[v].mean) * inverse[v]
    truncate(ends, n, total, within)
    for v in range(n):
        gain = before[v].variance * inverse[v]
        known[a * n + v].mean = before[v].mean + gain * within[v].mean
        known[a * n + v].variance = before[v].variance * within[v].variance
        pull[v] = within[v].mean * inverse[v]
        loss[v] = (1 - within[v].variance) * inverse[v] * inverse[v]
    for b in range(a + 1, m):
        slope = lower[triangle(b) + a]
        for v in range(n):
            gain = slope * known[b * n + v].variance
            known[b * n + v].mean -= gain * pull[v]
            known[b * n + v].variance -= gain * gain * loss[v]
