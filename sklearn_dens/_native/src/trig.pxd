# Angles in any period. A deviation t, in turns, is used through the sine and cosine
# of its half, sin(pi t) and cos(pi t): 1 - cos = 2 sin^2 then needs no subtraction.

from simd cimport less, splat, vabs, vec, vround, vsqrt, where

cdef extern from "trig.h" nogil:
    vec load_some(const double* source, Py_ssize_t stride, Py_ssize_t count)
    void store_some(double* target, Py_ssize_t stride, Py_ssize_t count, vec x)
    vec vremainder(vec x, double period, double inverse)
    vec vsinpi(vec t)
    vec vturns(vec y, vec x)


cdef struct Circle:
    double period
    double inverse


cdef inline Circle circle_of(double period) noexcept nogil:
    return Circle(period, 1 / period)


cdef inline vec reduced(vec x, Circle circle) noexcept nogil:
    """Return the same angle, exactly, within about half a period of 0."""
    return vremainder(x, circle.period, circle.inverse)


cdef inline vec short_way(vec start, vec end, Circle circle) noexcept nogil:
    """Return the signed arc between two reduced angles, to rounding however short."""
    # Neighbours across the cut at half a period each move to 0, which is exact.
    cdef vec shift = vround((end - start) * circle.inverse) * (circle.period / 2)
    return (end - shift) - (start + shift)


cdef inline vec half_cosine(vec turns) noexcept nogil:
    return vsinpi(0.5 - vabs(turns))


cdef inline vec on_circle(vec x, Circle circle) noexcept nogil:
    """Move an angle from within a period of 0 to [0, period)."""
    x = where(less(x, splat(0)), x + circle.period, x)
    return where(less(x, splat(circle.period)), x, splat(0))


cdef inline void cosine_and_sine(
    vec x, Circle circle, vec* cosine, vec* sine
) noexcept nogil:
    """Take a reduced angle. Both results are exact at each quarter of the period."""
    cdef vec quarters = vround(x * (4 * circle.inverse))
    cdef vec s = vsinpi((x - quarters * (circle.period / 4)) * (2 * circle.inverse))
    cdef vec c = vsqrt(1.0 - s * s)
    cdef vec quarter_cosine = 1.0 - vabs(quarters)
    cdef vec quarter_sine = 2.0 * quarters - quarters * vabs(quarters)
    cosine[0] = c * quarter_cosine - s * quarter_sine
    sine[0] = s * quarter_cosine + c * quarter_sine
