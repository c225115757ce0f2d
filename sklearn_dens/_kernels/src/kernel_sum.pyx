"""Kernel sums over a tree, to a relative error that holds for every query.

A block of nearby queries walks the tree together. At a node the lanes are the
queries, and each decides for itself whether to go on; at a leaf the lanes are the
points, and only the queries that came that far are summed.

*Kernels with tails.* A node of n of the N points, with weight w, adds at most
w k(r), where r is the distance to its box. It is skipped if that is below
rtol S n / N, where S is the query's sum so far. S only grows and the skipped nodes
are disjoint, so together they lose less than rtol of the final sum. Nothing is
ever subtracted, which is why the bound holds in the far tails. Each query starts
with its own leaf, so that S is large from the outset. Terms are powers of two,
taken relative to a `shift` that follows the largest, so none overflows or vanishes.

*Compact kernels* skip only what is out of reach, and the flat ones count a node
that lies wholly within it by its weight. They are exact.
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_LN2, exp2, log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from nearest cimport Node, Space, find_home
from simd cimport (
    LANES, bits, lane_max, lane_sum, less, less_equal, load, lowest_bit, splat, store,
    vabs, vec, vexp2_to, vmax, vmin, vsqrt, where,
)
from tile cimport TILE, VECTORS, squared_distances

import numpy as np


cpdef enum Profile:
    GAUSSIAN
    EXPONENTIAL
    BOX
    TOPHAT
    EPANECHNIKOV
    LINEAR
    COSINE

cdef enum:
    BLOCK = 32  # queries that walk together, one bit each
    MAX_LEAF = 256
    MAX_PENDING = 256  # above the tree's greatest depth
    HEADROOM = 40  # how far a term may pass the shift, in powers of two
    START = 0
    STOP = 1
    CHILD = 2


cdef inline double log2_from_below(double x) noexcept nogil:
    """Read the bits of x > 0 as a number: a chord under log2, off by under 0.09."""
    cdef int64_t pattern
    memcpy(&pattern, &x, sizeof(double))
    return pattern * 2.0 ** -52 - 1023


cdef inline vec compact_profile(Profile profile, vec r2) noexcept nogil:
    """Return a radial kernel's height at squared radius r2, given that r2 < 1."""
    cdef vec p
    if profile == TOPHAT:
        return splat(1)
    if profile == EPANECHNIKOV:
        return 1 - r2
    if profile == LINEAR:
        return 1 - vsqrt(r2)
    # A Chebyshev fit of cos(pi r / 2) / (1 - r^2), good to rounding.
    p = r2 * -6.30616956165683e-11 + 6.318119670622831e-09
    p = p * r2 - 4.6476318093539006e-07
    p = p * r2 + 2.47372750411264e-05
    p = p * r2 - 0.000894522998138162
    p = p * r2 + 0.01996895776483613
    p = p * r2 - 0.23370055013616783
    return (p * r2 + 1) * (1 - r2)


@cython.final
cdef class Walker:
    """One thread's walk over the tree. See `kernel_sum.py` for the arguments.

    A "mass" is a weight for compact kernels, and its log2 for the others.
    """

    cdef const double[:, ::1] columns
    cdef const Py_ssize_t[:, ::1] nodes
    cdef const double[:, :, ::1] boxes
    cdef const double[::1] point_mass, node_mass, scale
    cdef Profile profile
    cdef Py_ssize_t n_features
    cdef double common_factor, log2_share
    cdef bint has_tails, coarse, wants_spread

    # The current block: its queries both ways round, and the state of each.
    cdef double[:, ::1] rows, lanes
    cdef double[:, :, ::1] spread
    cdef double shift[BLOCK]
    cdef double total[BLOCK]
    cdef double threshold[BLOCK]
    cdef double own_mass[BLOCK]
    cdef Py_ssize_t own[BLOCK]
    cdef Py_ssize_t home[BLOCK]
    cdef double leaf_mass[MAX_LEAF + TILE]

    def __init__(
        self, tree, point_mass, node_mass, profile, scale, common_factor, log2_share,
        coarse,
    ):
        self.columns, self.nodes, self.boxes = tree.columns, tree.nodes, tree.boxes
        self.point_mass, self.node_mass = point_mass, node_mass
        self.profile, self.scale, self.coarse = profile, scale, coarse
        self.common_factor, self.log2_share = common_factor, log2_share
        self.has_tails = profile in (GAUSSIAN, EXPONENTIAL)
        self.n_features = self.columns.shape[0]
        self.rows = np.empty((BLOCK, self.n_features))
        self.lanes = np.zeros((self.n_features, BLOCK))

    def log_sums(
        self,
        const double[:, ::1] queries,
        const Py_ssize_t[::1] chosen,
        const Py_ssize_t[::1] homes,
        const double[::1] log_floors,
        const Py_ssize_t[::1] own,
        const double[::1] own_mass,
        double[::1] log_sums,
        double[:, ::1] spreads,
    ):
        """Fill the `chosen` rows of `log_sums`, and of `spreads` unless it is None."""
        cdef Py_ssize_t first = 0, count, q, j, row
        self.wants_spread = spreads is not None
        if self.wants_spread:
            self.spread = np.empty((BLOCK, self.n_features, LANES))
        with nogil:
            while first < chosen.shape[0]:
                count = min(<Py_ssize_t>BLOCK, chosen.shape[0] - first)
                for q in range(count):
                    row = chosen[first + q]
                    self.start_query(q, &queries[row, 0], homes[first + q])
                    if log_floors is not None:
                        self.threshold[q] = log_floors[row] / M_LN2 + self.log2_share
                    if own is not None:
                        self.own[q], self.own_mass[q] = own[row], own_mass[row]
                self.walk(count)
                for q in range(count):
                    row = chosen[first + q]
                    log_sums[row] = self.shift[q] * M_LN2 + log(self.total[q])
                    if self.wants_spread:
                        for j in range(self.n_features):
                            spreads[row, j] = self.mean_spread(q, j)
                first += count

    cdef inline void start_query(
        self, Py_ssize_t q, const double* query, Py_ssize_t home
    ) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_features):
            self.rows[q, j] = self.lanes[j, q] = query[j]
            if self.wants_spread:
                store(&self.spread[q, j, 0], splat(0))
        self.shift[q] = -DBL_MAX if self.has_tails else 0
        self.total[q], self.threshold[q] = 0, -INFINITY
        self.home[q], self.own[q] = home, -1

    cdef inline double mean_spread(self, Py_ssize_t q, Py_ssize_t j) noexcept nogil:
        """Return the kernel-weighted mean squared difference, in bandwidths."""
        if self.total[q] == 0:
            return 0
        return (
            lane_sum(load(&self.spread[q, j, 0])) / self.total[q]
            * (2 * M_LN2 * self.scale[j] * self.scale[j])
        )

    cdef void walk(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t pending[MAX_PENDING]
        cdef uint64_t pending_queries[MAX_PENDING]
        cdef uint64_t active, everyone = (<uint64_t>1 << count) - 1
        cdef Py_ssize_t node, child, n_pending = 1
        cdef Py_ssize_t middle = self.nodes[self.home[count // 2], START]
        cdef bint second_is_nearer

        active = everyone if self.has_tails else 0
        while active:
            node = self.home[lowest_bit(active)]
            self.add_leaf(node, self.living_in(node, active))
            active &= ~self.living_in(node, active)

        pending[0], pending_queries[0] = 0, everyone
        while n_pending:
            n_pending -= 1
            node = pending[n_pending]
            active = self.still_needing(node, pending_queries[n_pending])
            if not active:
                continue
            child = self.nodes[node, CHILD]
            if child:
                second_is_nearer = middle >= self.nodes[child, STOP]
                pending[n_pending] = child + (not second_is_nearer)
                pending[n_pending + 1] = child + second_is_nearer
                pending_queries[n_pending] = pending_queries[n_pending + 1] = active
                n_pending += 2
            else:
                if self.has_tails:
                    active &= ~self.living_in(node, active)
                self.add_leaf(node, active)

    cdef inline uint64_t living_in(
        self, Py_ssize_t leaf, uint64_t active
    ) noexcept nogil:
        cdef Py_ssize_t q
        cdef uint64_t found = 0
        for q in range(BLOCK):
            found |= <uint64_t>(self.home[q] == leaf) << q
        return found & active

    cdef inline uint64_t still_needing(
        self, Py_ssize_t node, uint64_t active
    ) noexcept nogil:
        """Return the active queries that must look inside the node."""
        cdef Py_ssize_t v, q
        cdef uint64_t needing = 0, covering = 0
        cdef vec near
        for v in range(BLOCK // LANES):
            q = v * LANES
            if not (active >> q) & ((1 << LANES) - 1):
                continue
            near = self.distance_to_box(node, q, False)
            if self.has_tails:
                if self.profile == EXPONENTIAL:
                    near = vsqrt(near)
                needing |= <uint64_t>bits(
                    less(load(&self.threshold[q]), self.node_mass[node] - near)
                ) << q
                continue
            needing |= self.within_reach(near) << q
            if self.profile == BOX or self.profile == TOPHAT:
                covering |= self.within_reach(self.distance_to_box(node, q, True)) << q

        covering &= active
        while covering:
            q = lowest_bit(covering)
            covering &= covering - 1
            if not self.nodes[node, START] <= self.own[q] < self.nodes[node, STOP]:
                self.total[q] += self.node_mass[node]
                needing &= ~(<uint64_t>1 << q)
        return needing & active

    cdef inline vec distance_to_box(
        self, Py_ssize_t node, Py_ssize_t q, bint farthest
    ) noexcept nogil:
        """Return the squared scaled distance; for BOX, the excess over a half side."""
        cdef Py_ssize_t j
        cdef vec query, below, above, gap, result = splat(0)
        for j in range(self.n_features):
            query = load(&self.lanes[j, q])
            below = self.boxes[node, 0, j] - query
            above = query - self.boxes[node, 1, j]
            if farthest:
                gap = -vmin(below, above)
            else:
                gap = vmax(vmax(below, above), splat(0))
            if self.profile == BOX:
                result = vmax(result, gap - self.scale[j])
            else:
                gap *= self.scale[j]
                result += gap * gap
        return result

    cdef inline uint64_t within_reach(self, vec distance) noexcept nogil:
        if self.profile == BOX:
            return bits(less_equal(distance, splat(0)))
        return bits(less(distance, splat(1)))

    cdef void add_leaf(self, Py_ssize_t leaf, uint64_t active) noexcept nogil:
        cdef Py_ssize_t start = self.nodes[leaf, START]
        cdef Py_ssize_t i, q, own, count = self.nodes[leaf, STOP] - start
        memcpy(self.leaf_mass, &self.point_mass[start], count * sizeof(double))
        for i in range(TILE):  # the last tile runs on into the next leaf
            self.leaf_mass[count + i] = -INFINITY if self.has_tails else 0
        while active:
            q = lowest_bit(active)
            active &= active - 1
            own = self.own[q] - start
            if 0 <= own < count:
                self.leaf_mass[own] = self.own_mass[q]
            if self.profile == BOX:
                self.add_box(q, start, count)
            elif not self.has_tails:
                self.add_compact(q, start, count)
            # Constant flags give the common cases a loop without branches.
            elif self.profile == EXPONENTIAL or self.wants_spread:
                self.add_tails(q, start, count, self.coarse, False)
            elif self.coarse:
                self.add_tails(q, start, count, True, True)
            else:
                self.add_tails(q, start, count, False, True)
            if 0 <= own < count:
                self.leaf_mass[own] = self.point_mass[start + own]

    cdef inline double tile_distances(
        self, Py_ssize_t q, Py_ssize_t first, vec* r2
    ) noexcept nogil:
        """Fill r2; return the factor that makes it the squared scaled distance."""
        cdef const double* points = &self.columns[0, first]
        cdef Py_ssize_t stride = self.columns.shape[1], d = self.n_features
        if self.common_factor:
            squared_distances(&self.rows[q, 0], points, stride, d, NULL, r2)
            return self.common_factor
        squared_distances(&self.rows[q, 0], points, stride, d, &self.scale[0], r2)
        return 1

    cdef inline void add_tails(
        self, Py_ssize_t q, Py_ssize_t start, Py_ssize_t count, bint coarse, bint plain
    ) noexcept nogil:
        cdef Py_ssize_t i = 0, v
        cdef double factor, shift = self.shift[q]
        cdef vec terms[VECTORS]
        cdef vec largest, total = splat(0)
        while i < count:
            factor = self.tile_distances(q, start + i, terms)
            largest = splat(-INFINITY)
            for v in range(VECTORS):
                if not plain and self.profile == EXPONENTIAL:
                    terms[v] = vsqrt(factor * terms[v])
                    terms[v] = load(&self.leaf_mass[i + v * LANES]) - terms[v]
                else:
                    terms[v] = load(&self.leaf_mass[i + v * LANES]) - factor * terms[v]
                largest = vmax(largest, terms[v])
            if bits(less(splat(HEADROOM), largest - shift)):
                total *= self.raise_shift(q, lane_max(largest))
                shift = self.shift[q]
            for v in range(VECTORS):
                terms[v] = vexp2_to(terms[v] - shift, coarse)
                total += terms[v]
            if not plain and self.wants_spread:
                self.add_spread(q, start + i, terms)
            i += TILE
        self.total[q] += lane_sum(total)
        self.threshold[q] = max(
            self.threshold[q], shift + log2_from_below(self.total[q]) + self.log2_share
        )

    cdef double raise_shift(self, Py_ssize_t q, double shift) noexcept nogil:
        """Rescale the query's sums to a larger shift, and return the factor."""
        cdef Py_ssize_t j
        cdef double drop = self.shift[q] - shift
        cdef double factor = exp2(drop) if drop > -1022 else 0
        self.shift[q] = shift
        self.total[q] *= factor
        if self.wants_spread:
            for j in range(self.n_features):
                store(&self.spread[q, j, 0], factor * load(&self.spread[q, j, 0]))
        return factor

    cdef inline void add_spread(
        self, Py_ssize_t q, Py_ssize_t first, const vec* terms
    ) noexcept nogil:
        cdef Py_ssize_t j, v
        cdef vec difference, total
        for j in range(self.n_features):
            total = splat(0)
            for v in range(VECTORS):
                difference = self.rows[q, j] - load(&self.columns[j, first + v * LANES])
                total += terms[v] * difference * difference
            store(&self.spread[q, j, 0], load(&self.spread[q, j, 0]) + total)

    cdef inline void add_compact(
        self, Py_ssize_t q, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t i = 0, v
        cdef double factor
        cdef vec distances[VECTORS]
        cdef vec r2, height, total = splat(0)
        while i < count:
            factor = self.tile_distances(q, start + i, distances)
            for v in range(VECTORS):
                r2 = factor * distances[v]
                height = where(
                    less(r2, splat(1)), compact_profile(self.profile, r2), splat(0)
                )
                total += load(&self.leaf_mass[i + v * LANES]) * height
            i += TILE
        self.total[q] += lane_sum(total)

    cdef inline void add_box(
        self, Py_ssize_t q, Py_ssize_t start, Py_ssize_t count
    ) noexcept nogil:
        """Compare plain differences with the half sides, so that the edge is exact."""
        cdef Py_ssize_t i = 0, j, v
        cdef vec masses[VECTORS]
        cdef vec gap, total = splat(0)
        while i < count:
            for v in range(VECTORS):
                masses[v] = load(&self.leaf_mass[i + v * LANES])
            for j in range(self.n_features):
                for v in range(VECTORS):
                    gap = load(&self.columns[j, start + i + v * LANES])
                    gap -= self.rows[q, j]
                    masses[v] = where(
                        less_equal(vabs(gap), splat(self.scale[j])), masses[v], splat(0)
                    )
            for v in range(VECTORS):
                total += masses[v]
            i += TILE
        self.total[q] += lane_sum(total)


def node_weights(const Py_ssize_t[:, ::1] nodes, const double[::1] weights):
    """Return each node's total weight, by additions alone, so tiny ones survive."""
    cdef Py_ssize_t node, i, child
    result = np.zeros(nodes.shape[0])
    cdef double[::1] totals = result
    with nogil:
        for node in range(nodes.shape[0] - 1, -1, -1):
            child = nodes[node, CHILD]
            if child:
                totals[node] = totals[child] + totals[child + 1]
            else:
                for i in range(nodes[node, START], nodes[node, STOP]):
                    totals[node] += weights[i]
    return result


def find_homes(tree, const double[:, ::1] queries, const Py_ssize_t[::1] chosen):
    """Return a leaf near each chosen query, by always taking the nearer child."""
    cdef const Py_ssize_t[:, ::1] nodes = tree.nodes
    cdef const double[:, :, ::1] boxes = tree.boxes
    cdef Space space
    cdef Py_ssize_t q
    result = np.empty(chosen.shape[0], dtype=np.intp)
    cdef Py_ssize_t[::1] leaves = result
    space.n_features, space.boxes = queries.shape[1], &boxes[0, 0, 0]
    space.nodes = <const Node*>&nodes[0, 0]
    with nogil:
        for q in range(chosen.shape[0]):
            leaves[q] = find_home(&space, &queries[chosen[q], 0], 1)
    return result
