# The mass of a kernel beyond a distance, in one column, with its relative accuracy.

from libc.math cimport M_LOG2E, M_PI
from simd cimport less, splat, vabs, vec, vexp, vexp2, vlog, vmax, vmin, vsqrt, where

cdef enum:  # in the order of SHAPES in masses.py
    GAUSSIAN
    EXPONENTIAL
    TOPHAT
    EPANECHNIKOV
    LINEAR
    COSINE


cdef inline vec mills(vec a) noexcept nogil:
    """Return the Gaussian's mass beyond a, over exp(-a^2 / 2), for a from 0 to 39."""
    # A Chebyshev fit of a + 5 times this, good to 7e-14.
    cdef vec t = splat(1) / (a + 5)
    cdef vec u = (a - 5) * t
    cdef vec s = u * u
    cdef vec even = s * 3.152848285853444e-07 - 2.6854437851420877e-06
    cdef vec odd = s * 8.462360152204595e-08 - 4.7176117328995585e-07
    even, odd = even * s + 1.6660264750396648e-05, odd * s + 4.130822843374756e-06
    even, odd = even * s - 5.938014603058194e-05, odd * s - 4.984861520159174e-05
    even, odd = even * s - 0.0007978656131304901, odd * s + 0.000544926891243457
    even, odd = even * s + 0.0207950659581957, odd * s - 0.002993381908416354
    even, odd = even * s + 0.16502036624796307, odd * s - 0.06911863819874156
    even, odd = even * s + 0.4953056159674478, odd * s - 0.31353315669410164
    even, odd = even * s + 0.769193049750076, odd * s - 0.6653825028897539
    return (even + odd * u) * t


cdef inline vec beyond(int shape, vec a) noexcept nogil:
    """Return the mass beyond a distance of a bandwidths, which may be infinite."""
    cdef vec t, total
    cdef int k
    if shape == GAUSSIAN:
        a = vmin(a, splat(39))
        return vexp2(a * a * (-M_LOG2E / 2)) * mills(a)
    if shape == EXPONENTIAL:
        return vexp(-a) * 0.5
    t = vmax(1 - a, splat(0))
    if shape == TOPHAT:
        return t * 0.5
    if shape == EPANECHNIKOV:
        return t * t * (3 - t) * 0.25
    if shape == LINEAR:
        return t * t * 0.5
    # The series of (1 - cos(pi t / 2)) / 2.
    t, total = t * t * (M_PI * M_PI / 4), splat(1)
    for k in range(22, 2, -2):
        total = 1 - total * t * (1.0 / (k * (k - 1)))
    return total * t * 0.25


cdef inline vec below(int shape, vec z) noexcept nogil:
    cdef vec tail = beyond(shape, vabs(z))
    return where(less(z, splat(0)), tail, 1 - tail)


cdef inline vec between(int shape, vec low, vec high) noexcept nogil:
    cdef vec first = beyond(shape, vabs(low)), second = beyond(shape, vabs(high))
    cdef vec inner = where(less(high, splat(0)), second, 1 - second) - first
    return where(less(low, splat(0)), inner, first - second)


cdef inline vec normal_quantile(vec p) noexcept nogil:
    """Return the Gaussian's quantile, to 2e-7."""
    cdef vec tail = vmax(vmin(p, 1 - p), splat(1e-300))
    cdef vec t = vsqrt(-2 * vlog(tail))
    # Hastings' approximation, and one step of Newton's method on the log of the tail.
    cdef vec a = t - ((0.010328 * t + 0.802853) * t + 2.515517) / (
        ((0.001308 * t + 0.189269) * t + 1.432788) * t + 1
    )
    cdef vec ratio = mills(a)
    a += (vlog(ratio) + (t - a) * (t + a) * 0.5) * ratio * 2.5066282746310002
    return where(less(p, splat(0.5)), -a, a)
