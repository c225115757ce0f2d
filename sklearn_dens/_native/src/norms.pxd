# Minkowski distances, from one query a lane to points and to boxes.
#
# A search compares "reduced" distances, which rise with the true ones: squares for the
# Euclidean norm, and the distances themselves for the others.

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, M_LOG2E, fabs, frexp, ldexp, pow, sqrt
from simd cimport LANES, load, splat, vabs, vec, vexp2, vlog, vmax, vmin

cdef enum:
    MAX_MULTIPLIED = 16  # a whole power up to this is quicker by products than by logs

cdef enum Kind:
    EUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI  # any other power

cdef struct Norm:
    Kind kind
    double power
    double least_ratio  # of this norm to the Manhattan norm
    double zero  # a 0 that the compiler cannot see

cdef struct Terms:
    vec total, largest


cdef inline void clear(Terms* terms) noexcept nogil:
    terms.total = terms.largest = splat(0)


cdef inline void add_term(
    Terms* terms, vec difference, Kind kind, const Norm* norm
) noexcept nogil:
    if kind == EUCLIDEAN:
        # The 0 rounds the square before it is summed, whether or not the CPU fuses
        # products with sums. So the total is that of `sum_of_squares`, bit for bit.
        terms.total += difference * difference + norm.zero
    if kind == MANHATTAN or kind == MINKOWSKI:
        terms.total += vabs(difference)
    if kind == CHEBYSHEV or kind == MINKOWSKI:
        terms.largest = vmax(terms.largest, vabs(difference))


cdef inline vec reduced(const Terms* terms, Kind kind, const Norm* norm) noexcept nogil:
    """Return the reduced distance; for MINKOWSKI, a lower bound that needs no power."""
    if kind == MINKOWSKI:
        return vmax(terms.largest, vmin(terms.total, splat(1e308)) * norm.least_ratio)
    return terms.largest if kind == CHEBYSHEV else terms.total


cdef inline void measure_boxes(
    const double* queries,
    const double* boxes,
    Py_ssize_t d,
    Kind kind,
    const Norm* norm,
    vec* result,
) noexcept nogil:
    """Measure two consecutive boxes, each d lower and then d upper limits."""
    cdef Py_ssize_t j, c
    cdef vec x, nearest
    cdef Terms terms[2]
    for c in range(2):
        clear(&terms[c])
    for j in range(d):
        x = load(queries + j * LANES)
        for c in range(2):
            nearest = vmax(x, splat(boxes[2 * c * d + j]))
            nearest = vmin(nearest, splat(boxes[(2 * c + 1) * d + j]))
            add_term(&terms[c], x - nearest, kind, norm)
    for c in range(2):
        result[c] = reduced(&terms[c], kind, norm)


cdef inline vec rough_minkowski(
    const double* queries,
    const double* point,
    Py_ssize_t stride,
    Py_ssize_t d,
    double power,
) noexcept nogil:
    """Return distances to about 1e-14, in units that no power can overflow."""
    cdef Py_ssize_t j
    cdef vec x, term, scale, largest = splat(0), total = splat(0)
    cdef int whole = <int>power if power <= MAX_MULTIPLIED else 0
    for j in range(d):
        largest = vmax(largest, vabs(load(queries + j * LANES) - point[j * stride]))
    scale = 1 / vmin(vmax(largest, splat(DBL_MIN)), splat(1e307))
    for j in range(d):
        x = term = vabs(load(queries + j * LANES) - point[j * stride]) * scale
        if whole == power:
            for _ in range(whole - 1):
                term *= x
        else:
            x = vmin(vmax(x, splat(DBL_MIN)), splat(1))
            term = vexp2(vlog(x) * (power * M_LOG2E))
        total += term
    total = vmin(vmax(total, splat(1)), splat(d))
    return largest * vexp2(vlog(total) * (M_LOG2E / power))


cdef inline double sum_of_squares(
    const double* a, const double* b, Py_ssize_t d, double scale
) noexcept nogil:
    """Return the squared distance that decides ties: a plain sum, in column order."""
    cdef Py_ssize_t j
    cdef double difference, total = 0
    cdef volatile double square  # not to be fused with the sum, as only some CPUs can
    for j in range(d):
        difference = (a[j] - b[j]) * scale
        square = difference * difference
        total += square
    return total


cdef inline double largest_difference(
    const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j
    cdef double largest = 0
    for j in range(d):
        largest = max(largest, fabs(a[j] - b[j]))
    return largest


cdef inline double careful_euclidean(
    const double* a, const double* b, Py_ssize_t d
) noexcept nogil:
    """Return the distance for any values, by a unit that keeps its squares in range."""
    cdef int exponent
    cdef double scale, largest = largest_difference(a, b, d)
    if largest == INFINITY:
        return largest
    frexp(largest, &exponent)
    scale = ldexp(1, min(max(-exponent, -1000), 1000))
    return sqrt(sum_of_squares(a, b, d, scale)) / scale


cdef inline double raised(double x, double power) noexcept nogil:
    cdef int whole = <int>power if power <= MAX_MULTIPLIED else 0
    cdef double product = x
    cdef volatile double term  # not to be fused with a sum, as only some CPUs can
    if whole != power:
        return pow(x, power)
    for _ in range(whole - 1):
        product *= x
    term = product
    return term


cdef inline double minkowski(
    const double* a, const double* b, Py_ssize_t d, double power
) noexcept nogil:
    """Return the distance that decides ties: from a plain sum, if that is in range."""
    cdef Py_ssize_t j
    cdef double largest, total = 0
    for j in range(d):
        total += raised(fabs(a[j] - b[j]), power)
    if 1e-290 < total < INFINITY:
        return pow(total, 1 / power)
    largest, total = largest_difference(a, b, d), 0
    if not 0 < largest < INFINITY:
        return largest
    for j in range(d):
        total += raised(fabs(a[j] - b[j]) / largest, power)
    return largest * pow(total, 1 / power)
