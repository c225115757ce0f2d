"""Turn lists of neighbours into rows, votes, balls or means.

Query i has the neighbours from `starts[i]` up to `starts[i + 1]`, nearest first,
and its result goes to row `rows[i]`. A shell is a run of distances that tie.
"""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport fabs

from simd cimport prefetch
from ties cimport tie_share


cdef inline Py_ssize_t run_end(
    const double* distances, Py_ssize_t first, Py_ssize_t stop, double limit
) noexcept nogil:
    cdef Py_ssize_t end = first + 1
    while end < stop and distances[end] <= limit:
        end += 1
    return end


cdef inline Py_ssize_t shell_end(
    const double* distances, Py_ssize_t first, Py_ssize_t stop, double magnitude
) noexcept nogil:
    cdef double share = tie_share(magnitude, distances[first])
    return run_end(distances, first, stop, distances[first] * (1 + share))


cdef inline double magnitude_of(const double* query, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(d):
        total += fabs(query[j])
    return total


cdef inline Py_ssize_t entry(const Py_ssize_t[::1] table, Py_ssize_t i) noexcept nogil:
    return i if table is None else table[i]


cdef inline double weight_of(const double[::1] weights, Py_ssize_t i) noexcept nogil:
    return 1 if weights is None else weights[i]


def list_rows(
    const double[:, ::1] queries,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    *,
    const Py_ssize_t[::1] member_starts,
    const Py_ssize_t[::1] members,
    bint skip_own,
    Py_ssize_t[:, ::1] out_rows,
    double[:, ::1] out_distances,
):
    """List the rows of the nearest points; at equal distances, by index."""
    cdef Py_ssize_t i, e, m, row, first, end, place, n_fixed, size
    cdef Py_ssize_t k = out_rows.shape[1]
    cdef Py_ssize_t* listed
    with nogil:
        for i in range(rows.shape[0]):
            row = rows[min(i + 6, rows.shape[0] - 1)]
            for place in range(0, k + 7, 8):
                prefetch(&out_rows[row, min(place, k - 1)])
                prefetch(&out_distances[row, min(place, k - 1)])
            listed, size, first = &out_rows[rows[i], 0], 0, starts[i]
            while size < k and first < starts[i + 1]:
                end = run_end(&distances[0], first, starts[i + 1], distances[first])
                n_fixed = size
                for e in range(first, end):
                    for m in range(
                        entry(member_starts, points[e]),
                        entry(member_starts, points[e] + 1),
                    ):
                        row = entry(members, m)
                        if skip_own and row == rows[i]:
                            continue
                        if size < k:
                            out_distances[rows[i], size] = distances[first]
                            size += 1
                        elif row > listed[k - 1]:
                            break
                        place = size - 1
                        while place > n_fixed and listed[place - 1] > row:
                            listed[place] = listed[place - 1]
                            place -= 1
                        listed[place] = row
                first = end


def count_votes(
    const double[:, ::1] queries,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    *,
    const Py_ssize_t[::1] ballot_starts,
    const Py_ssize_t[::1] classes,
    const double[::1] weights,
    double k,
    double reach,
    bint by_distance,
    double[:, ::1] out,
):
    """Add each class's share of the `k` votes to `out`, which starts at 0."""
    cdef Py_ssize_t i, e, b, c, first, end, sweep, ahead
    cdef double cast, shell, granted, say, total, magnitude
    cdef double[::1] tally = np.zeros(out.shape[1])
    with nogil:
        for i in range(rows.shape[0]):
            ahead = min(i + 2, rows.shape[0] - 1)
            for e in range(starts[ahead], starts[ahead + 1]):
                prefetch(&classes[entry(ballot_starts, points[e])])
            first, cast = starts[i], 0
            magnitude = magnitude_of(&queries[rows[i], 0], queries.shape[1])
            while cast < reach and first < starts[i + 1]:
                end = shell_end(&distances[0], first, starts[i + 1], magnitude)
                shell, say = 0, 1
                if by_distance and first > starts[i]:
                    say = distances[starts[i]] / distances[first]
                # A shell is tallied before it is shared out, so that the order of
                # its points cannot round equal votes apart.
                for sweep in range(2):
                    granted = min(shell, k - cast)
                    for e in range(first, end):
                        for b in range(
                            entry(ballot_starts, points[e]),
                            entry(ballot_starts, points[e] + 1),
                        ):
                            c = classes[b]
                            if sweep == 0:
                                tally[c] += weight_of(weights, b)
                                shell += weight_of(weights, b)
                            else:
                                out[rows[i], c] += share(tally[c], shell, granted, say)
                                tally[c] = 0
                first, cast = end, cast + shell
            total = 0
            for c in range(out.shape[1]):
                total += out[rows[i], c]
            for c in range(out.shape[1]):
                out[rows[i], c] /= total


cdef inline double share(
    double tally, double shell, double granted, double say
) noexcept nogil:
    # Volatile, so that no CPU fuses the product with the caller's sum.
    cdef volatile double votes = tally * say
    if granted < shell:
        votes = tally / shell * granted * say
    return votes


def measure_balls(
    const double[:, ::1] queries,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    *,
    const double[::1] weights,
    const double[::1] removed,
    double k,
    double reach,
    bint grow,
    double lone_radius,
    double[::1] out_radii,
    double[::1] out_weights,
    Py_ssize_t[::1] out_nearest,
):
    """Find the ball that reaches a weight of `k`, less `removed` at its centre."""
    cdef Py_ssize_t i, e, first, end, stop
    cdef double inside, radius, magnitude
    with nogil:
        for i in range(rows.shape[0]):
            first, stop = starts[i], starts[i + 1]
            inside = weight_of(weights, points[first])
            magnitude = magnitude_of(&queries[rows[i], 0], queries.shape[1])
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
            radius = distances[end - 1]
            if grow and end == first + 1 and (k > 1 or radius == 0) and (
                shell_end(&distances[0], first, stop, magnitude) == end
            ):
                if end == stop:
                    radius = max(radius, lone_radius)
                else:
                    radius = distances[end]
                    for e in range(end, shell_end(&distances[0], end, stop, magnitude)):
                        inside += weight_of(weights, points[e])
            elif inside >= reach:
                inside = k
            out_radii[rows[i]], out_weights[rows[i]] = radius, inside
            out_nearest[rows[i]] = points[first]


def average_neighbors(
    const double[:, ::1] queries,
    const Py_ssize_t[::1] rows,
    const Py_ssize_t[::1] starts,
    const Py_ssize_t[::1] points,
    const double[::1] distances,
    *,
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
