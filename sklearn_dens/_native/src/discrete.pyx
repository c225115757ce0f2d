"""Loops over counts and categories: log masses, totals and draws.

The textbook Poisson log mass, k log m - m - log k!, subtracts numbers of size
k log k to leave one of size log k. The saddle-point form has two small,
non-negative terms instead, and each can be computed without cancellation:

    -log Poisson(k | m) = R(k) + D(k, m)
    R(k) = log k! - k log k + k         what Stirling's formula leaves
    D(k, m) = k log(k / m) + m - k      the deviance

A multinomial is independent Poisson counts given their total n, so its log mass
is R(n) minus the same terms for each count, and a binomial has two such counts.

A *cell* describes one expected count m by three numbers: m rounded, what the
rounding dropped, and log m, which stays finite where m underflows. Each row has
a SIMD lane of its own, so its result does not depend on its neighbours.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, M_LOG2E, M_PI, exp, log, pow, tgamma
from libc.stdint cimport int64_t
from rows cimport n_groups, read, times, write
from simd cimport (
    LANES, bits, equal, lane_indices, lane_sum, less, less_equal, load, mask, splat,
    store, vabs, vec, vexp, vexp2, vlog, vmax, vmin, vround, where,
)

cdef extern from *:
    """
    /* Convert lanes that hold integers; any outside [0, 2^52) becomes -1. */
    SIMD vec from_integers(vec lanes) {
        vec shifted = (vec)((raw)lanes | (raw)splat(0x1p52));
        return where((mask)((raw)lanes >> 52 == 0), shifted - 0x1p52, splat(-1));
    }
    """
    vec from_integers(vec lanes) nogil

ctypedef fused index_t:
    double
    Py_ssize_t

cdef enum:
    SERIES_FROM = 16  # six terms of Stirling's series are exact from here on
    BLOCK = 32  # groups of rows that stay in the cache while their columns are summed


cdef inline mask is_count(vec k) noexcept nogil:
    cdef double whole = 2.0**52  # no float64 from here on has a fraction
    return less_equal(splat(0), k) & (
        equal((k + whole) - whole, k) | less_equal(splat(whole), k)
    )


cdef inline vec exact_exp(vec x) noexcept nogil:
    """Return e^x to rounding, for any x; log 2 comes in two parts for that."""
    x = vmin(vmax(x, splat(-750)), splat(710))
    cdef vec power = vround(x * M_LOG2E)
    x = (x - power * 0.693145751953125) - power * 1.4286068203094173e-06
    return 2.0 * vexp(x) * vexp2(power - 1.0)


cdef double small_remainder(double k) noexcept nogil:
    return log(tgamma(k + 1) / pow(k, k) * exp(k))


cdef double[SERIES_FROM + 1] SMALL_REMAINDERS
SMALL_REMAINDERS = [small_remainder(count) for count in range(SERIES_FROM + 1)]


cdef inline vec stirling_remainder(vec k) noexcept nogil:
    """Return R(k) for any real k >= 0."""
    cdef int lane, index
    cdef double small[LANES]
    cdef mask large = less_equal(splat(SERIES_FROM), k)
    cdef vec result = splat(0), inverse, square
    if bits(~large):
        store(small, vmin(k, splat(SERIES_FROM)))
        for lane in range(LANES):
            index = <int>small[lane]
            if index == small[lane]:
                small[lane] = SMALL_REMAINDERS[index]
            else:
                small[lane] = small_remainder(small[lane])
        result = load(small)
    if bits(large):
        inverse = splat(1) / k
        square = inverse * inverse
        inverse *= 1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260 - square * (
            1.0 / 1680 - square * (1.0 / 1188 - square * (691.0 / 360360))
        )))
        result = where(large, 0.5 * (vlog(k) + log(2 * M_PI)) + inverse, result)
    return result


cdef inline vec deviance(vec k, vec mean, vec dropped, vec log_mean) noexcept nogil:
    """Return D(k, m) for any real k >= 0."""
    cdef int term
    cdef vec excess = (k - mean) - dropped
    # Near the mean, log(k / m) = 2 atanh v, and its first term cancels on paper.
    cdef vec v = 0.5 * excess / (0.5 * k + 0.5 * mean)
    cdef vec series = splat(0)
    for term in range(10):
        series = (series + 2.0 / (21 - 2 * term)) * (v * v)
    # A mean that has underflowed, or would overflow k / m, acts by its logarithm.
    cdef mask tiny = less(mean, 1e-300 * vmax(k, splat(1)))
    cdef vec log_ratio = vlog(vmax(k / where(tiny, splat(1), mean), splat(DBL_MIN)))
    log_ratio -= where(tiny, log_mean, splat(0))
    return where(
        less(vabs(v), splat(0.17)),
        v * (excess + k * series),
        times(k, log_ratio) - excess,
    )


cdef inline vec cell_deviance(vec k, const double* cell) noexcept nogil:
    return deviance(k, splat(cell[0]), splat(cell[1]), splat(cell[2]))


def stirling_remainders(const double[::1] counts, double[::1] out):
    """Write R of each count."""
    cdef Py_ssize_t group, i, n = counts.shape[0]
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            write(&out[i], 1, n - i, stirling_remainder(read(&counts[i], 1, n - i)))


def deviances(const double[::1] counts, const double[:, ::1] cells, double[::1] out):
    """Write D of each count and its own cell."""
    cdef Py_ssize_t group, i, left, n = counts.shape[0]
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            left = n - i
            write(&out[i], 1, left, deviance(
                read(&counts[i], 1, left),
                read(&cells[i, 0], 3, left),
                read(&cells[i, 1], 3, left),
                read(&cells[i, 2], 3, left),
            ))


def poisson_log_mass(
    const double[:, ::1] X, const double[:, ::1] cells, double total, double[::1] out
):
    """Write the log mass of Poisson columns, given their `total` unless negative."""
    cdef Py_ssize_t group, i, j, n = X.shape[0], d = X.shape[1]
    cdef vec k, remainders, misfit, found
    cdef vec of_total = stirling_remainder(splat(max(total, 0)))
    cdef mask valid
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            remainders = misfit = found = splat(0)
            valid = equal(found, found)
            for j in range(d):
                k = read(&X[i, j], d, n - i)
                valid &= is_count(k)
                k = where(valid, k, splat(0))
                remainders += stirling_remainder(k)
                misfit += cell_deviance(k, &cells[j, 0])
                found += k
            if total >= 0:
                valid &= equal(found, splat(total))
            k = (of_total - remainders) - misfit
            write(&out[i], 1, n - i, where(valid, k, splat(-INFINITY)))


def binomial_log_mass(
    const double[:, ::1] X,
    const double[:, ::1] cells,
    const double[::1] trials,
    double[::1] out,
):
    """Write the log mass of binomial columns; each has a failure and a success cell."""
    cdef Py_ssize_t group, i, j, n = X.shape[0], d = X.shape[1]
    cdef vec k, failures, total, of_trials
    cdef mask valid
    out[:] = 0
    with nogil:
        for j in range(d):
            of_trials = stirling_remainder(splat(trials[j]))
            for group in range(n_groups(n)):
                i = group * LANES
                k = read(&X[i, j], d, n - i)
                valid = is_count(k) & less_equal(k, splat(trials[j]))
                k = where(valid, k, splat(0))
                failures = trials[j] - k
                total = of_trials - stirling_remainder(k) - stirling_remainder(failures)
                total -= cell_deviance(failures, &cells[2 * j, 0])
                total -= cell_deviance(k, &cells[2 * j + 1, 0])
                total += read(&out[i], 1, n - i)
                write(&out[i], 1, n - i, where(valid, total, splat(-INFINITY)))


cdef inline bint is_index(index_t x, Py_ssize_t size) noexcept nogil:
    if index_t is double:
        return 0 <= x < size and <Py_ssize_t>x == x
    else:
        return <size_t>x < <size_t>size


def table_log_mass(
    const index_t[:, ::1] X,
    const double[::1] table,
    const Py_ssize_t[::1] edges,
    double[::1] out,
):
    """Sum table entries; column j indexes ``table[edges[j]:edges[j + 1]]``."""
    cdef Py_ssize_t i, j, size
    cdef const double* entries
    cdef double entry
    with nogil:
        for j in range(X.shape[1]):
            entries, size = &table[edges[j]], edges[j + 1] - edges[j]
            for i in range(X.shape[0]):
                entry = -INFINITY
                if is_index(X[i, j], size):
                    entry = entries[<Py_ssize_t>X[i, j]]
                out[i] = out[i] + entry if j else entry


def sum_counts(
    const index_t[:, :] X,
    const double[::1] weights,
    const double[::1] limits,
    double[:, ::1] totals,
):
    """Add up limit - x and x by column; return whether all are counts in range."""
    cdef Py_ssize_t block, group, i, j, n = X.shape[0], d = X.shape[1]
    cdef Py_ssize_t last = n_groups(n), stride = X.strides[0] // 8
    cdef vec k, limit, weight, missing, present
    cdef mask valid = equal(splat(0), splat(0))
    with nogil:
        for block in range(last // BLOCK + 1):
            for j in range(d):
                missing = present = splat(0)
                limit, weight = splat(limits[j]), splat(1)
                for group in range(block * BLOCK, min((block + 1) * BLOCK, last)):
                    i = group * LANES
                    k = read(<const double*>&X[i, j], stride, n - i)
                    if index_t is double:
                        valid &= is_count(k)
                    else:
                        k = from_integers(k)
                        valid &= less_equal(splat(0), k)
                    valid &= less_equal(k, limit)
                    if weights is not None:
                        weight = read(&weights[i], 1, n - i)
                    elif n - i < LANES:
                        weight = splat(<double>(n - i))
                        weight = where(less(lane_indices(), weight), splat(1), splat(0))
                    missing += weight * (limit - k)
                    present += weight * k
                totals[j, 0] += lane_sum(missing)
                totals[j, 1] += lane_sum(present)
    return bits(~valid) == 0


def count_categories(
    const index_t[:, ::1] X,
    const double[::1] weights,
    const Py_ssize_t[::1] edges,
    double[::1] totals,
):
    """Add each row's weight to its table entries; return whether all are in range."""
    cdef Py_ssize_t i, j, size
    cdef index_t x
    cdef double* table
    cdef bint valid = True
    with nogil:
        for j in range(X.shape[1]):
            table, size = &totals[edges[j]], edges[j + 1] - edges[j]
            for i in range(X.shape[0]):
                x = X[i, j]
                if is_index(x, size):
                    table[<Py_ssize_t>x] += 1 if weights is None else weights[i]
                else:
                    valid = False
    return valid


def number_labels(list labels, dict places, Py_ssize_t[::1] codes):
    """Write each label's place, adding new ones; list where those first appear."""
    cdef Py_ssize_t i
    cdef list firsts = []
    for i in range(len(labels)):
        label = labels[i]
        place = places.get(label)
        if place is None:
            places[label] = place = len(places)
            firsts.append(i)
        codes[i] = place
    return firsts


def invert_cumulative(
    const double[:, ::1] uniform,
    const double[::1] cumulative,
    const Py_ssize_t[::1] edges,
    int64_t[:, ::1] out,
):
    """Find each number's place in its column's table, which must end in 1."""
    cdef Py_ssize_t i, j, place, size, half
    cdef double u
    with nogil:
        for i in range(uniform.shape[0]):
            for j in range(uniform.shape[1]):
                u = uniform[i, j]
                place = edges[j]
                size = edges[j + 1] - place
                while size > 1:  # no branch on u, which could not be predicted
                    half = size >> 1
                    place += half * (cumulative[place + half - 1] <= u)
                    size -= half
                out[i, j] = place - edges[j]


def poisson_loss(
    const double[::1] log_rate, const double[::1] counts, bint gradient, double[::1] out
):
    """Write the negative log mass or its gradient."""
    cdef Py_ssize_t group, i, n = out.shape[0]
    cdef vec k, z, rate, result
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            k = read(&counts[i], 1, n - i)
            z = read(&log_rate[i], 1, n - i)
            rate = exact_exp(z)
            if gradient:
                result = rate - k
            else:
                result = deviance(k, rate, splat(0), z) + stirling_remainder(k)
            write(&out[i], 1, n - i, result)
