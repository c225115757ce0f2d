"""Turn lists of neighbours into votes, balls or means.

Query i has the neighbours from `starts[i]` up to `starts[i + 1]`, nearest first,
and its result goes to row `rows[i]`. A shell is a run of distances that tie.
"""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport ceil
from simd cimport prefetch
from ties cimport tie_share


cdef inline Py_ssize_t shell_end(
    const double* distances, Py_ssize_t first, Py_ssize_t stop, double magnitude
) noexcept nogil:
    cdef Py_ssize_t end = first + 1
    cdef double limit = distances[first] * (1 + tie_share(magnitude, distances[first]))
    while end < stop and distances[end] <= limit:
        end += 1
    return end


cdef inline Py_ssize_t entry(const Py_ssize_t[::1] table, Py_ssize_t i) noexcept nogil:
    return i if table is None else table[i]


cdef inline double weight_of(const double[::1] weights, Py_ssize_t i) noexcept nogil:
    return 1 if weights is None else weights[i]


def count_votes(
    const Py_ssize_t[::1] ballot_starts,
    const Py_ssize_t[::1] classes,
    const double[::1] weights,
    const Py_ssize_t[::1] own_ballots,
    const double[::1] removed,
    double k,
    double reach,
    double[:, ::1] out,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    const double[::1] magnitudes,
    *,
    const double[::1] divisors=None,
    const double[:, ::1] says=None,
    double[:, ::1] out_distances=None,
):
    """Write each class's share of the `k` votes to `out`; return the most seats used.

    A vote is worth 1, or the inverse of its neighbour's entry in `divisors`, or its
    seat's entry in `says`. A shell takes a seat for each whole or part vote, and the
    seats' distances go to `out_distances`.
    """
    cdef Py_ssize_t i, e, b, c, row, first, end, sweep, ahead, own
    cdef Py_ssize_t seat, n_seats, most_seats = 0
    cdef double cast, shell, granted, say, total, weight, nearest = 0
    cdef double[::1] tally = np.zeros(out.shape[1])
    with nogil:
        for i in range(rows.shape[0]):
            ahead = min(i + 2, rows.shape[0] - 1)
            for e in range(starts[ahead], starts[ahead + 1]):
                prefetch(&classes[entry(ballot_starts, points[e])])
            row, first, cast, seat = rows[i], starts[i], 0, 0
            own = -1 if own_ballots is None else own_ballots[row]
            for c in range(out.shape[1]):
                out[row, c] = 0
            while cast < reach and first < starts[i + 1]:
                end = shell_end(&distances[0], first, starts[i + 1], magnitudes[i])
                shell, say = 0, 1
                if divisors is not None:
                    nearest = nearest if cast else divisors[first]
                    say = nearest / divisors[first] if divisors[first] > nearest else 1
                # A shell is tallied before it is shared out, so that the order of
                # its points cannot round equal votes apart.
                for sweep in range(2):
                    granted = min(shell, k - cast)
                    n_seats = <Py_ssize_t>ceil(granted * (reach / k))
                    if says is not None and n_seats:
                        say = mean(&says[row, seat], n_seats)
                    for e in range(first, end):
                        for b in range(
                            entry(ballot_starts, points[e]),
                            entry(ballot_starts, points[e] + 1),
                        ):
                            c = classes[b]
                            if sweep == 0:
                                weight = weight_of(weights, b)
                                weight -= removed[row] if b == own else 0
                                tally[c], shell = tally[c] + weight, shell + weight
                            else:
                                out[row, c] += share(tally[c], shell, granted, say)
                                tally[c] = 0
                if out_distances is not None:
                    for e in range(seat, seat + n_seats):
                        out_distances[row, e] = distances[first]
                first, cast, seat = end, cast + shell, seat + n_seats
            total, most_seats = 0, max(most_seats, seat)
            for c in range(out.shape[1]):
                total += out[row, c]
            for c in range(out.shape[1]):
                out[row, c] /= total
    return most_seats


cdef inline double mean(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double excess = 0  # so that equal values give that very value
    for i in range(n):
        excess += values[i] - values[0]
    return values[0] + excess / n


cdef inline double share(
    double tally, double shell, double granted, double say
) noexcept nogil:
    # Volatile, so that no CPU fuses the product with the caller's sum.
    cdef volatile double votes = tally * say
    if granted < shell:
        votes = tally / shell * granted * say
    return votes


def measure_balls(
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    const double[::1] magnitudes,
    *,
    const double[::1] weights,
    const double[::1] removed,
    double k,
    double reach,
    bint grow,
    double lone_radius,
    double least_radius,
    double[::1] out_radii,
    double[::1] out_weights,
    Py_ssize_t[::1] out_nearest,
):
    """Find the ball that reaches a weight of `k`, less `removed` at its centre."""
    cdef Py_ssize_t i, e, first, end, stop
    cdef double inside, counted, radius, edge
    with nogil:
        for i in range(rows.shape[0]):
            first, stop = starts[i], starts[i + 1]
            inside = weight_of(weights, points[first])
            if removed is not None and distances[first] == 0:
                # Sums of the same weights, in another order, must leave nothing.
                if removed[rows[i]] < inside * (reach / k):
                    inside -= removed[rows[i]]
                elif first + 1 < stop:
                    first += 1
                    inside = weight_of(weights, points[first])
                else:
                    inside = 0
            end = first + 1
            while end < stop and inside < reach:
                inside += weight_of(weights, points[end])
                end += 1
            radius, counted = distances[end - 1], k if inside >= reach else inside
            if grow and end == first + 1 and (k > 1 or radius == 0) and (
                shell_end(&distances[0], first, stop, magnitudes[i]) == end
            ):
                if end == stop:
                    radius = max(radius, lone_radius)
                else:
                    radius = distances[end]
                    end = shell_end(&distances[0], end, stop, magnitudes[i])
                    for e in range(first + 1, end):
                        inside += weight_of(weights, points[e])
                counted = inside
            if radius * (1 + tie_share(magnitudes[i], radius)) < least_radius:
                radius, edge = least_radius, tie_share(magnitudes[i], least_radius)
                for e in range(end, stop):
                    if distances[e] <= radius * (1 + edge):
                        inside += weight_of(weights, points[e])
                counted = inside
            out_radii[rows[i]], out_weights[rows[i]] = radius, counted
            out_nearest[rows[i]] = points[first]


def average_neighbors(
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    const double[::1] magnitudes,
    *,
    const double[:, ::1] queries,
    const double[:, ::1] places,
    const double[::1] weights,
    double k,
    double reach,
    double[:, ::1] out_means,
    double[::1] out_radii,
):
    """Average the points that are nearer than the one at which `reach` is reached."""
    cdef Py_ssize_t i, j, e, row, first, last
    cdef double inside, edge, share, total
    with nogil:
        for i in range(rows.shape[0]):
            row, first, last = rows[i], starts[i], starts[i]
            inside = weight_of(weights, points[first])
            while last + 1 < starts[i + 1] and (last == first or inside < reach):
                last += 1
                inside += weight_of(weights, points[last])
            out_radii[row], total = distances[last], 0
            # Shares fall to 0 over a thin shell, so rounding cannot decide a tie.
            edge = max(1e-4 * distances[last], DBL_MIN)
            for e in range(first, last):
                share = min((distances[last] - distances[e]) / edge, 1)
                share *= min(weight_of(weights, points[e]) / k, 1)
                total += share
                for j in range(queries.shape[1]):
                    out_means[row, j] += share * (
                        places[points[e], j] - queries[row, j]
                    )
            for j in range(queries.shape[1]):
                out_means[row, j] /= max(total, 0.5)
                out_means[row, j] += queries[row, j]
