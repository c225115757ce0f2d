# The mass of Gaussian components in a box: values that are only known to lie in cells.
#
# The cells are taken in turn. Each has its mass under a Gaussian with the mean and the
# variance that the cells before it leave, which is known as assumed-density filtering.
# That is exact for one cell. For more it is an estimate, but one that sums to exactly 1
# over all boxes, since each factor sums to 1 over the cells of its own column.

from kernel_tails cimport mills
from lane_algebra cimport triangle
from libc.math cimport M_PI, sqrt
from simd cimport less, splat, vec, vexp, vlog, vmax, vmin, vsqrt, where


cdef struct Moments:
    vec mean
    vec variance


cdef inline Moments predict(
    const vec* lower, Py_ssize_t a, Py_ssize_t m, const Moments* known
) noexcept nogil:
    """Return the moments of variable `a`, from those of the variables after it.

    `lower` is the `factor` of their precision, whose columns regress each on the rest.
    """
    cdef Py_ssize_t b
    cdef vec slope
    cdef Moments found
    found.mean, found.variance = splat(0), lower[triangle(a) + a]
    for b in range(a + 1, m):
        slope = lower[triangle(b) + a]
        found.mean -= slope * known[b].mean
        found.variance += slope * slope * known[b].variance
    return found


cdef inline vec truncate(vec low, vec high, Moments* within) noexcept nogil:
    """Return the standard normal's log mass in an interval, and its moments there."""
    # Mirror the interval until its far end is the upper one, which may be infinite.
    cdef vec side = where(less(-low, high), splat(1), splat(-1))
    cdef vec a = vmax(vmin(low * side, high * side), splat(-40))
    cdef vec b = vmin(vmax(low * side, high * side), vmax(a, splat(0)) + 40)
    # Heights and masses are relative to the nearest point, so that none underflows.
    cdef vec nearest = vmax(a, splat(0))
    cdef vec at_a = vexp((nearest - a) * (nearest + a) * 0.5)
    cdef vec at_b = vexp((nearest - b) * (nearest + b) * 0.5)
    cdef vec beyond_a = at_a * mills(vmax(a, -a))
    cdef vec mass = where(less(a, splat(0)), 1 - beyond_a, beyond_a) - at_b * mills(b)
    mass = vmax(mass, splat(1e-150))
    cdef vec unit = splat(1 / sqrt(2 * M_PI)) / mass
    # Far out, or in a very narrow interval, rounding may break the moments' limits.
    cdef vec mean = vmax(vmin((at_a - at_b) * unit, b), a)
    cdef vec variance = 1 + (a * at_a - b * at_b) * unit - mean * mean
    within.mean = mean * side
    within.variance = vmin(vmax(variance, splat(0)), splat(1))
    return vlog(mass) - nearest * nearest * 0.5


cdef inline vec observe(
    const vec* lower, Py_ssize_t a, Py_ssize_t m, vec low, vec high, Moments* known
) noexcept nogil:
    """Return the log mass of variable `a` in a cell, and bring `known` up to date."""
    cdef Py_ssize_t b
    cdef Moments within, before = predict(lower, a, m, known)
    cdef vec deviation = vsqrt(before.variance)
    cdef vec gain, inverse = splat(1) / deviation
    cdef vec log_mass = truncate(
        (low - before.mean) * inverse, (high - before.mean) * inverse, &within
    )
    known[a].mean = before.mean + deviation * within.mean
    known[a].variance = before.variance * within.variance
    for b in range(a + 1, m):
        gain = lower[triangle(b) + a] * known[b].variance * inverse
        known[b].mean -= gain * within.mean
        known[b].variance -= gain * gain * (1 - within.variance)
    return log_mass
