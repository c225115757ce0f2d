# When two distances count as equal.
#
# As floats, 4.3 - 4.2 and 4.2 - 4.1 differ, though 43 - 42 and 42 - 41 do not. So that
# units cannot decide a tie, distances tie if the rounding of the values explains their
# difference. That is a few roundings of the query's magnitude plus the distance. But a
# huge column that plays no part would then tie everything, so the share is capped.

from libc.float cimport DBL_EPSILON


cdef inline double tie_share(double magnitude, double distance) noexcept nogil:
    """Return how much farther a point may be and still tie, relative to `distance`.

    `magnitude` is the sum of the query's absolute values.
    """
    cdef double share = 8 * DBL_EPSILON * (1 + magnitude / distance)
    return share if share < 1e-6 else 1e-6
