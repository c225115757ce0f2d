# The Bessel functions of a von Mises concentration k. SciPy has I0 and I1, but
# 1 - I1 / I0 and its slope vanish as k grows, and need a series of their own.

from libc.math cimport M_PI, fabs, log, log1p


cdef struct Bessel:
    double log_scaled  # log(I0(k) / e^k)
    double length  # A(k) = I1(k) / I0(k), the mean resultant length
    double dispersion  # 1 - A(k)
    double slope  # A'(k), the variance of the cosine
    double sine_variance  # A(k) / k


cdef inline Bessel _power_series(double k) noexcept nogil:
    cdef double n = 0, term = 1, beyond_one = 0, first = 1
    while term > 1e-17 * beyond_one:
        n += 1
        term *= k * k / (4 * n * n)
        beyond_one += term
        first += term / (n + 1)
    cdef double per_k = first / (2 + 2 * beyond_one)
    cdef double length = k * per_k
    cdef double slope = (1 - length) * (1 + length) - per_k
    return Bessel(log1p(beyond_one) - k, length, 1 - length, slope, per_k)


cdef inline Bessel _asymptotic_series(double k) noexcept nogil:
    # Past their leading 1, the terms of I0 are positive and those of I1 negative.
    cdef double n = 0, term0 = 1, term1 = 1, total = 1, gap = 0
    cdef double total_rate = 0, gap_rate = 0  # -k times the derivatives
    while term0 > 1e-17 * gap:
        n += 1
        term0 *= (2 * n - 1) * (2 * n - 1) / (8 * n * k)
        term1 *= (2 * n - 3) * (2 * n + 1) / (8 * n * k)
        total += term0
        gap += term0 - term1
        total_rate += n * term0
        gap_rate += n * (term0 - term1)
    cdef double dispersion = gap / total
    return Bessel(
        log(total) - log(2 * M_PI * k) / 2,
        1 - dispersion,
        dispersion,
        (gap_rate - dispersion * total_rate) / (k * total),
        (1 - dispersion) / k,
    )


cdef inline Bessel bessel(double k) noexcept nogil:
    # The asymptotic terms shrink to about e^-2k, which is below rounding from here.
    return _asymptotic_series(k) if k > 22 else _power_series(k)


cdef inline double concentration(double length, double dispersion) noexcept nogil:
    """Solve A(k) = length = 1 - dispersion, by Newton's method on the smaller."""
    cdef Bessel at
    cdef double step
    cdef double k = length * (2 - length * length) / (dispersion * (1 + length))
    for _ in range(10):  # the start is within 7%, and the digits double
        at = bessel(k)
        step = length - at.length if length < 0.5 else at.dispersion - dispersion
        step /= at.slope
        k += step
        if fabs(step) <= 1e-8 * k:
            break
    return k
