"""Kernel sums over a tree, to a relative error that holds for every query.

A block of nearby queries walks the tree together. At a node the lanes are the
queries, and each decides for itself whether to go on; at a leaf the lanes are the
points, and only the queries that came that far are summed.

*Kernels with tails.* A node of n of the N points, with weight w, adds at most
w k(r), where r is the distance to its box. It is skipped if that is below
rtol S n / N, where S is the query's sum so far. S only grows and the skipped nodes
are disjoint, so together they lose less than rtol of the final sum. A tile of a leaf is
skipped by the same rule. Nothing is ever subtracted, which is why the bound holds in
the far tails. Each query starts with its own leaf, so that S is large from the outset.
Terms are powers of two, taken relative to a `shift` that follows the largest, so none
overflows or vanishes.

*Frames.* In a leaf that is few bandwidths wide, Gaussian exponents come from one
product a column: with u and p the query and a point, less the leaf's centre and then
scaled, |u - p|^2 = |u|^2 - 2 u.p + |p|^2. The cancellation costs about d |p|^2
roundings, so a leaf is framed only if `rtol` can pay for that; others take plain
differences.

*Widths of their own.* A Gaussian point may have a precision, which multiplies its
squared distances. A node is then bounded by its greatest mass and least precision.

*Compact kernels* skip only what is out of reach, and the flat ones count a node
that lies wholly within it by its weight. They are exact.
"""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, M_LN2, exp2, log, log2
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from mixture cimport aligned_vectors
from nearest cimport Node, Space, find_home
from simd cimport (
    LANES, bits, lane_indices, lane_max, lane_sum, less, less_equal, load, lowest_bit,
    mask, prefetch, splat, store, vabs, vec, vexp2_each, vmax, vmin, vsqrt, where,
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
    BLOCK = 64  # room for the queries that walk together, one bit each
    GROUP = 3  # queries in one product: its 12 sums stay in registers
    TOGETHER = BLOCK - BLOCK % GROUP
    MAX_PENDING = 256  # above the tree's greatest depth
    HEADROOM = 40  # how far a term may pass the shift, in powers of two
    START = 0
    STOP = 1
    CHILD = 2

N_TOGETHER = TOGETHER

cdef double FARTHEST_FRAMED = 1e12  # far below where a product could overflow
cdef double ROUGH = 1e-4  # from this rtol on, a gradient near 0 need have no digits
# The squared reach of a radial kernel: a point on the edge, to rounding, is outside.
cdef double OPEN_EDGE = 1 - 2.0 ** -48


cdef inline double log2_from_below(double x) noexcept nogil:
    """Read the bits of x > 0 as a number: a chord under log2, off by under 0.09."""
    cdef int64_t pattern
    memcpy(&pattern, &x, sizeof(double))
    return pattern * 2.0 ** -52 - 1023


cdef inline vec largest_of(const vec* terms) noexcept nogil:
    return vmax(vmax(terms[0], terms[1]), vmax(terms[2], terms[3]))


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


cdef inline double frame_row(
    const double* row,
    const double* centre,
    const double* scale,
    Py_ssize_t d,
    double* framed,
) noexcept nogil:
    """Centre and scale a row, and return its squared norm."""
    cdef Py_ssize_t j
    cdef double norm = 0
    cdef vec u, norms = splat(0)
    for j in range(d // LANES):
        u = (load(row + j * LANES) - load(centre + j * LANES)) * load(scale + j * LANES)
        store(framed + j * LANES, u)
        norms += u * u
    for j in range(d - d % LANES, d):
        framed[j] = (row[j] - centre[j]) * scale[j]
        norm += framed[j] * framed[j]
    return norm + lane_sum(norms)


@cython.final
cdef class Walker:
    """One thread's walk over the tree. See `kernel_sum.py` for the arguments.

    A "mass" is a weight for compact kernels, and its log2 for the others.
    """

    cdef const double[:, ::1] columns
    cdef const Py_ssize_t[:, ::1] nodes
    cdef const double[:, :, ::1] boxes
    cdef const double[::1] point_mass, node_mass, scale
    cdef const double[::1] point_precision
    cdef const double[:, ::1] node_precision  # the least and the greatest
    cdef const double* scales  # `scale`, for functions that return a vector
    cdef Profile profile
    cdef Py_ssize_t n_features
    cdef double log2_share, widest_frame
    cdef bint has_tails, has_precisions, coarse, is_rough, wants_gradient

    # The current block: its queries both ways round, and the state of each.
    cdef double[:, ::1] rows, lanes
    cdef double[:, :, ::1] squares
    cdef double shift[BLOCK]
    cdef double total[BLOCK]
    cdef double threshold[BLOCK]
    cdef double own_mass[BLOCK]
    cdef Py_ssize_t own[BLOCK]
    cdef Py_ssize_t home[BLOCK]

    # The current leaf: the queries that visit it, and the state of each.
    cdef Py_ssize_t n_visitors
    cdef Py_ssize_t visitors[BLOCK + GROUP]
    cdef bint is_framed
    cdef double[::1] centre
    cdef double[:, ::1] framed
    cdef double norms[BLOCK]  # the part of each exponent that `terms` lacks
    cdef double framed_norms[BLOCK + GROUP]
    cdef double offsets[BLOCK]  # shift plus norm
    cdef double cutoffs[BLOCK]  # threshold plus norm
    cdef uint64_t exposed  # those for whom a term could pass the headroom
    cdef vec* partial

    # The current tile: `count` points from `first` on. All vectors are in `scratch`.
    cdef Py_ssize_t first, count
    cdef double[::1] scratch
    cdef vec* tile
    cdef vec* point_norms
    cdef vec* masses
    cdef vec* own_masses
    cdef vec* precisions
    cdef vec* terms

    def __init__(self, tree, masses, precisions, profile, scale, double rtol):
        self.columns, self.nodes, self.boxes = tree.columns, tree.nodes, tree.boxes
        self.point_mass, self.node_mass = masses
        self.has_precisions = precisions is not None
        if self.has_precisions:
            self.point_precision, self.node_precision = precisions
        self.profile, self.scale = profile, scale
        self.scales = &self.scale[0]
        self.has_tails = profile in (GAUSSIAN, EXPONENTIAL)
        d = self.n_features = self.columns.shape[0]
        # Pruning takes most of rtol; the exponential and the frames a tenth each.
        self.log2_share = log2(max(0.8 * rtol, DBL_EPSILON / 4) / self.nodes[0, STOP])
        self.coarse = 0.1 * rtol >= 3e-12
        self.is_rough = rtol >= ROUGH
        self.widest_frame = max(2, 0.1 * rtol / (DBL_EPSILON * (d + 2)))

        self.rows, self.lanes = np.empty((BLOCK, d)), np.zeros((d, BLOCK))
        self.centre, self.framed = np.empty(d), np.zeros((BLOCK + GROUP, d))
        self.scratch = np.empty((d + 4 + BLOCK + GROUP) * TILE + (BLOCK + 1) * LANES)
        self.tile = aligned_vectors(self.scratch)
        self.point_norms = self.tile + self.n_features * VECTORS
        self.masses = self.point_norms + VECTORS
        self.own_masses = self.masses + VECTORS
        self.precisions = self.own_masses + VECTORS
        self.partial = self.precisions + VECTORS
        self.terms = self.partial + BLOCK

    def log_sums(
        self,
        const double[:, ::1] queries,
        const Py_ssize_t[::1] chosen,
        const Py_ssize_t[::1] homes,
        const double[::1] log_floors,
        const Py_ssize_t[::1] own,
        const double[::1] own_mass,
        double[::1] log_sums,
        double[:, ::1] gradients,
    ):
        """Fill the `chosen` rows of `log_sums`, and of `gradients` unless None."""
        cdef Py_ssize_t first = 0, count, q, j, row
        self.wants_gradient = gradients is not None
        if self.wants_gradient:
            self.squares = np.empty((BLOCK, self.n_features, LANES))
        with nogil:
            while first < chosen.shape[0]:
                count = min(<Py_ssize_t>TOGETHER, chosen.shape[0] - first)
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
                    if self.wants_gradient:
                        for j in range(self.n_features):
                            gradients[row, j] = self.mean_square(q, j)
                first += count

    cdef inline void start_query(
        self, Py_ssize_t q, const double* query, Py_ssize_t home
    ) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_features):
            self.rows[q, j] = self.lanes[j, q] = query[j]
            if self.wants_gradient:
                store(&self.squares[q, j, 0], splat(0))
        self.shift[q] = -DBL_MAX if self.has_tails else 0
        self.total[q], self.threshold[q] = 0, -INFINITY
        self.home[q], self.own[q] = home, -1

    cdef inline double mean_square(self, Py_ssize_t q, Py_ssize_t j) noexcept nogil:
        """Return the kernel-weighted mean squared difference, in bandwidths."""
        if self.total[q] == 0:
            return 0
        return lane_sum(load(&self.squares[q, j, 0])) / self.total[q] * M_LN2

    cdef void walk(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t pending[MAX_PENDING]
        cdef uint64_t pending_queries[MAX_PENDING]
        cdef uint64_t active, everyone = ~<uint64_t>0 >> (BLOCK - count)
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
        cdef const double* box = &self.boxes[node, 0, 0]
        cdef const double* lanes = &self.lanes[0, 0]
        cdef vec near
        for v in range(BLOCK // LANES):
            q = v * LANES
            if not (active >> q) & ((1 << LANES) - 1):
                continue
            near = self.distance_to_box(box, lanes + q, False)
            if self.has_precisions:
                near *= self.node_precision[node, 0]
            if self.has_tails:
                near = self.node_mass[node] - self.fall(near)
                needing |= <uint64_t>bits(less(load(&self.threshold[q]), near)) << q
                continue
            needing |= self.within_reach(near) << q
            if self.profile == BOX or self.profile == TOPHAT:
                near = self.distance_to_box(box, lanes + q, True)
                covering |= self.within_reach(near) << q

        covering &= active
        while covering:
            q = lowest_bit(covering)
            covering &= covering - 1
            if not self.nodes[node, START] <= self.own[q] < self.nodes[node, STOP]:
                self.total[q] += self.node_mass[node]
                needing &= ~(<uint64_t>1 << q)
        return needing & active

    cdef inline vec distance_to_box(
        self, const double* box, const double* lanes, bint farthest
    ) noexcept nogil:
        """Return the squared scaled distance; for BOX, the excess over a half side."""
        cdef Py_ssize_t j
        cdef vec query, below, above, gap, result = splat(0)
        for j in range(self.n_features):
            query = load(lanes + j * BLOCK)
            below = box[j] - query
            above = query - box[self.n_features + j]
            if farthest:
                gap = -vmin(below, above)
            else:
                gap = vmax(vmax(below, above), splat(0))
            if self.profile == BOX:
                result = vmax(result, gap - self.scales[j])
            else:
                gap *= self.scales[j]
                result += gap * gap
        return result

    cdef inline uint64_t within_reach(self, vec distance) noexcept nogil:
        if self.profile == BOX:
            return bits(less_equal(distance, splat(0)))
        return bits(less(distance, splat(OPEN_EDGE)))

    cdef void add_leaf(self, Py_ssize_t leaf, uint64_t active) noexcept nogil:
        cdef Py_ssize_t i, q, first = self.nodes[leaf, START]
        if not active:
            return
        self.n_visitors = 0
        while active:
            self.visitors[self.n_visitors] = lowest_bit(active)
            self.partial[self.n_visitors], self.norms[self.n_visitors] = splat(0), 0
            active &= active - 1
            self.n_visitors += 1
        self.is_framed = self.profile == GAUSSIAN and self.enter_frame(leaf)
        self.exposed = 0
        for i in range(self.n_visitors):
            q = self.visitors[i]
            self.offsets[i] = self.shift[q] + self.norms[i]
            self.cutoffs[i] = self.threshold[q] + self.norms[i]
            # No point outweighs the mean of its leaf by more than the leaf's size.
            self.exposed |= <uint64_t>(
                self.shift[q] + HEADROOM / 2 < self.node_mass[leaf]
            ) << i
        while first < self.nodes[leaf, STOP]:
            self.load_tile(first, self.nodes[leaf, STOP])
            if self.is_framed and self.has_precisions:
                self.multiply(True)
            elif self.is_framed:
                self.multiply(False)
            else:
                for i in range(self.n_visitors):
                    self.measure(i)
            # Constant flags give the common cases a loop without branches.
            if self.wants_gradient:
                self.add_powers(self.coarse, True)
            elif self.has_tails and self.coarse:
                self.add_powers(True, False)
            elif self.has_tails:
                self.add_powers(False, False)
            first += TILE
        for i in range(self.n_visitors):
            q = self.visitors[i]
            self.total[q] += lane_sum(self.partial[i])
            self.threshold[q] = max(
                self.threshold[q],
                self.shift[q] + log2_from_below(self.total[q]) + self.log2_share,
            )

    cdef inline bint enter_frame(self, Py_ssize_t leaf) noexcept nogil:
        """Put the visitors in the leaf's frame, unless that would lose digits."""
        cdef Py_ssize_t i, j, d = self.n_features
        cdef const double* box = &self.boxes[leaf, 0, 0]
        cdef const double* scale = &self.scale[0]
        cdef double* centre = &self.centre[0]
        cdef double* framed
        cdef double u, norm = 0, largest = 0
        for j in range(d):
            centre[j] = 0.5 * box[j] + 0.5 * box[d + j]
            u = (box[d + j] - box[j]) * scale[j]
            norm += u * u
        if self.has_precisions:
            norm *= self.node_precision[leaf, 1]
        if not norm / 8 <= self.widest_frame:
            return False
        for i in range(self.n_visitors):
            framed = &self.framed[i, 0]
            self.framed_norms[i] = 0.5 * frame_row(
                &self.rows[self.visitors[i], 0], centre, scale, d, framed
            )
            largest = max(largest, self.framed_norms[i])
        if not largest < FARTHEST_FRAMED:
            return False
        if not self.has_precisions:
            memcpy(self.norms, self.framed_norms, self.n_visitors * sizeof(double))
        return True

    cdef inline void load_tile(self, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
        """Copy points to aligned memory; those past the leaf's end get no weight."""
        cdef Py_ssize_t j, v, stride = self.columns.shape[1]
        cdef const double* points = &self.columns[0, first]
        cdef const double* centre = &self.centre[0]
        cdef const double* scale = self.scales
        cdef vec* tile = self.tile
        cdef bint is_framed = self.is_framed
        cdef mask inside[VECTORS]
        cdef vec norms[VECTORS]
        cdef vec p, middle, factor
        self.first, self.count = first, min(<Py_ssize_t>TILE, stop - first)
        for v in range(VECTORS):
            inside[v] = less(lane_indices(), splat(stop - first - v * LANES))
            norms[v] = splat(0)
        for j in range(self.n_features):
            for v in range(TILE // 8):  # the next tile, a cache line at a time
                prefetch(points + j * stride + TILE + 8 * v + 7)
            middle, factor = splat(centre[j]), splat(scale[j])
            for v in range(VECTORS):
                p = load(points + j * stride + v * LANES)
                if is_framed:
                    p = where(inside[v], (p - middle) * factor, splat(0))
                    norms[v] += p * p
                tile[j * VECTORS + v] = p
        for v in range(VECTORS):
            self.point_norms[v] = 0.5 * norms[v]
            if self.has_precisions:
                self.precisions[v] = load(&self.point_precision[first + v * LANES])
                self.point_norms[v] *= self.precisions[v]
            self.masses[v] = where(
                inside[v],
                load(&self.point_mass[first + v * LANES]) - self.point_norms[v],
                splat(-INFINITY if self.has_tails else 0),
            )

    cdef inline const vec* masses_for(self, Py_ssize_t i) noexcept nogil:
        """Return the tile's masses as visitor i sees them, until the next call."""
        cdef Py_ssize_t q = self.visitors[i], own = self.own[q] - self.first
        if <size_t>own >= <size_t>self.count:
            return self.masses
        memcpy(self.own_masses, self.masses, TILE * sizeof(double))
        (<double*>self.own_masses)[own] = (
            self.own_mass[q] - (<double*>self.point_norms)[own]
        )
        return self.own_masses

    cdef inline void multiply(self, bint has_precisions) noexcept nogil:
        """Find the exponents in the leaf's frame, for a few visitors at a time."""
        cdef Py_ssize_t group, i, j, k, v, d = self.n_features
        cdef const double* framed = &self.framed[0, 0]
        cdef const vec* tile = self.tile
        cdef const vec* masses
        cdef vec* terms = self.terms
        cdef vec sums[GROUP][VECTORS]
        for group in range((self.n_visitors + GROUP - 1) // GROUP):
            i = group * GROUP
            for k in range(GROUP):  # stale visitors may fill the last group
                if has_precisions:
                    for v in range(VECTORS):
                        sums[k][v] = splat(-self.framed_norms[i + k])
                else:
                    masses = self.masses_for(i + k)
                    for v in range(VECTORS):
                        sums[k][v] = masses[v]
            for j in range(d):
                for v in range(VECTORS):
                    for k in range(GROUP):
                        sums[k][v] += framed[(i + k) * d + j] * tile[j * VECTORS + v]
            for k in range(GROUP):
                if has_precisions:
                    masses = self.masses_for(i + k)
                    for v in range(VECTORS):
                        sums[k][v] = masses[v] + self.precisions[v] * sums[k][v]
                for v in range(VECTORS):
                    terms[(i + k) * VECTORS + v] = sums[k][v]

    cdef inline void measure(self, Py_ssize_t i) noexcept nogil:
        """From plain differences, find a visitor's exponents or add its heights."""
        cdef Py_ssize_t j, v, d = self.n_features
        cdef const double* query = &self.rows[self.visitors[i], 0]
        cdef const vec* masses = self.masses_for(i)
        cdef vec* terms = self.terms + i * VECTORS
        cdef vec r2[VECTORS]
        cdef vec height, total = self.partial[i]
        if self.profile == BOX:  # unscaled, so that the edge is exact
            for v in range(VECTORS):
                r2[v] = splat(0)
            for j in range(d):
                for v in range(VECTORS):
                    height = vabs(query[j] - self.tile[j * VECTORS + v])
                    r2[v] = vmax(r2[v], height - self.scale[j])
            for v in range(VECTORS):
                total += where(less_equal(r2[v], splat(0)), masses[v], splat(0))
            self.partial[i] = total
            return
        squared_distances(query, <double*>self.tile, TILE, d, &self.scale[0], r2)
        if self.has_precisions:
            for v in range(VECTORS):
                r2[v] *= self.precisions[v]
        if self.has_tails:
            for v in range(VECTORS):
                terms[v] = masses[v] - self.fall(r2[v])
            return
        for v in range(VECTORS):
            height = compact_profile(self.profile, r2[v])
            total += masses[v] * where(less(r2[v], splat(OPEN_EDGE)), height, splat(0))
        self.partial[i] = total

    cdef inline vec fall(self, vec r2) noexcept nogil:
        """Return by how many powers of two a kernel with tails has fallen."""
        if self.profile == EXPONENTIAL:
            return vsqrt(r2)
        return 0.5 * r2

    cdef inline void follow_largest(self) noexcept nogil:
        """Raise the shift of each visitor that has a term beyond the headroom."""
        cdef Py_ssize_t i
        cdef uint64_t exposed = self.exposed
        cdef vec* terms
        cdef vec largest
        while exposed:
            i = lowest_bit(exposed)
            exposed &= exposed - 1
            terms = self.terms + i * VECTORS
            largest = largest_of(terms)
            if bits(less(splat(self.offsets[i] + HEADROOM), largest)):
                self.raise_shift(i, lane_max(largest) - self.norms[i])

    cdef inline void add_powers(self, bint coarse, bint wants_gradient) noexcept nogil:
        cdef Py_ssize_t i, v
        cdef vec* terms = self.terms
        cdef vec* partial = self.partial
        cdef vec powers[VECTORS]
        cdef vec total
        cdef mask counts
        cdef Py_ssize_t k, n_needing = 0
        cdef Py_ssize_t needing[BLOCK]
        # Far points weigh more in a gradient than in a sum.
        cdef bint needs_far_tiles = wants_gradient and not self.is_rough
        self.follow_largest()
        for i in range(self.n_visitors):  # without a branch, which would be a toss-up
            needing[n_needing] = i
            counts = less(splat(self.cutoffs[i]), largest_of(terms + i * VECTORS))
            n_needing += needs_far_tiles or bits(counts) != 0
        for k in range(n_needing):
            i = needing[k]
            for v in range(VECTORS):
                powers[v] = terms[i * VECTORS + v] - self.offsets[i]
            vexp2_each(powers, VECTORS, coarse)
            total = partial[i]
            for v in range(VECTORS):
                total += powers[v]
            partial[i] = total
            if wants_gradient:
                if self.has_precisions:
                    for v in range(VECTORS):
                        powers[v] *= self.precisions[v]
                self.add_squares(i, powers)

    cdef void raise_shift(self, Py_ssize_t i, double shift) noexcept nogil:
        """Rescale a visitor's sums to a larger shift."""
        cdef Py_ssize_t j, q = self.visitors[i]
        cdef double drop = self.shift[q] - shift
        cdef double factor = exp2(drop) if drop > -1022 else 0
        self.shift[q], self.offsets[i] = shift, shift + self.norms[i]
        self.total[q] *= factor
        self.partial[i] *= factor
        if self.wants_gradient:
            for j in range(self.n_features):
                store(&self.squares[q, j, 0], factor * load(&self.squares[q, j, 0]))

    cdef inline void add_squares(self, Py_ssize_t i, const vec* terms) noexcept nogil:
        cdef Py_ssize_t j, v, q = self.visitors[i]
        cdef const double* query = &self.rows[q, 0]
        cdef vec difference, total
        if self.is_framed:
            query = &self.framed[i, 0]
        for j in range(self.n_features):
            total = splat(0)
            for v in range(VECTORS):
                difference = query[j] - self.tile[j * VECTORS + v]
                total += terms[v] * difference * difference
            if not self.is_framed:
                total *= self.scale[j] * self.scale[j]
            store(&self.squares[q, j, 0], load(&self.squares[q, j, 0]) + total)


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


def node_maxima(const Py_ssize_t[:, ::1] nodes, const double[::1] values):
    """Return the greatest of the values of each node's points."""
    cdef Py_ssize_t node, i, child
    result = np.full(nodes.shape[0], -np.inf)
    cdef double[::1] maxima = result
    with nogil:
        for node in range(nodes.shape[0] - 1, -1, -1):
            child = nodes[node, CHILD]
            if child:
                maxima[node] = max(maxima[child], maxima[child + 1])
            else:
                for i in range(nodes[node, START], nodes[node, STOP]):
                    maxima[node] = max(maxima[node], values[i])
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
