"""Mixtures on rows with gaps: the density of the observed cells, and its statistics.

A component is a lane, so all lanes share a row's pattern of gaps, and no two rows
need share one. A row is whitened with its gaps at the mean, z = W (x - mean). The
gaps then move to their conditional mean, which makes |z| least. That takes a factor
of the precision's block for the gaps alone, so a few gaps cost little. The block's
inverse is their conditional covariance. Each column of W is scaled to length 1, so
the pivots lie in (0, 1] whatever the units.

After its Gaussian cells a row may hold features, each of which adds a multiple of
itself to a component's log density, and then indices, each of which adds a table
entry. Those are the sufficient statistics of angles and of categories.

The components may form MEMBERS separate mixtures, with component i in mixture
i % MEMBERS. One pass then fits them all, each under its own weights for the rows.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, M_PI, fabs, isnan, log, sqrt
from lane_algebra cimport (
    BLOCK, add_outer_products, factor, join_lanes, solve, symmetric, triangle, whiten
)
from mixture cimport aligned_vectors, normalize_tile
from simd cimport LANES, bits, lane_of, less, load, splat, store, vec, vlog, where
from tile cimport VECTORS

cdef enum:
    MEMBERS = 8  # a multiple of every target's LANES

# A smaller responsibility counts as 0, which saves work and avoids subnormals.
cdef double NEGLIGIBLE = 1e-12
cdef double NEGLIGIBLE_IN_MEMBERS = 1e-3  # which stop far short of their maxima anyway


cdef struct Group:  # LANES components
    vec* constant
    vec* mean
    vec* scale  # the length of each column of W
    vec* gap_constant  # what a gap in each column takes out of `constant`
    vec* whitening  # W over `scale`: the lower triangle, row by row
    vec* precision  # of that matrix, stored likewise
    vec* terms  # the coefficients of the features, then the table


cdef struct Block:
    const double* rows[BLOCK]
    int n_gaps[BLOCK]
    bint repeats[BLOCK]  # whether the row before has the same gaps
    int* gaps  # the columns of each row's gaps
    int* indices


cdef class Components:
    """The parameters of a mixture, laid out a component a lane."""

    cdef readonly Py_ssize_t n_sums
    cdef Py_ssize_t n_components, n_groups, d, n_features, n_terms
    cdef Py_ssize_t n_entries, group_size, width, n_moments, sums_size
    cdef bint diagonal
    cdef double[::1] buffer
    cdef vec* values

    def __init__(
        self,
        const double[::1] log_constants,
        const double[:, ::1] means,
        const double[:, ::1] whitening,
        bint diagonal,
        const double[:, ::1] terms,
        Py_ssize_t n_features,
    ):
        cdef Py_ssize_t g, lane, k, d = means.shape[1]
        self.n_components, self.d, self.diagonal = means.shape[0], d, diagonal
        self.n_features, self.n_terms = n_features, terms.shape[1]
        self.n_groups = (self.n_components + LANES - 1) // LANES
        self.n_entries = 0 if diagonal else triangle(d)
        self.group_size = 1 + 3 * d + 2 * self.n_entries + self.n_terms
        self.width = d + 1 if diagonal else (d + 3) // 3 * 3
        self.n_moments = 1 + 2 * d if diagonal else triangle(self.width)
        self.sums_size = self.n_moments + self.n_entries + self.n_terms
        self.n_sums = self.n_groups * self.sums_size * LANES
        self.buffer = np.zeros((self.n_groups * self.group_size + 1) * LANES)
        self.values = aligned_vectors(self.buffer)
        for g in range(self.n_groups):
            for lane in range(LANES):
                k = min(g * LANES + lane, self.n_components - 1)
                self.set_lane(g, lane, k, means, whitening, terms)
                (<double*>self.group(g).constant)[lane] = (
                    log_constants[k] if k == g * LANES + lane else -INFINITY
                )
            self.set_precision(self.group(g))

    cdef inline Group group(self, Py_ssize_t g) noexcept nogil:
        cdef vec* first = self.values + g * self.group_size
        cdef vec* matrix = first + 1 + 3 * self.d
        return Group(
            first, first + 1, first + 1 + self.d, first + 1 + 2 * self.d,
            matrix, matrix + self.n_entries, matrix + 2 * self.n_entries,
        )

    cdef void set_lane(
        self,
        Py_ssize_t g,
        Py_ssize_t lane,
        Py_ssize_t k,
        const double[:, ::1] means,
        const double[:, ::1] whitening,
        const double[:, ::1] terms,
    ) noexcept:
        cdef Group group = self.group(g)
        cdef Py_ssize_t i, j, d = self.d
        cdef double scale, squares
        for j in range(d):
            scale = fabs(whitening[k, j if self.diagonal else j * d + j])
            if not self.diagonal:
                squares = 0
                for i in range(j, d):
                    squares += (whitening[k, i * d + j] / scale) ** 2
                scale *= sqrt(squares)
                for i in range(j, d):
                    (<double*>&group.whitening[triangle(i) + j])[lane] = (
                        whitening[k, i * d + j] / scale
                    )
            (<double*>&group.mean[j])[lane] = means[k, j]
            (<double*>&group.scale[j])[lane] = scale
        for j in range(self.n_terms):
            (<double*>&group.terms[j])[lane] = terms[k, j]

    cdef int set_precision(self, Group group) except -1:
        cdef Py_ssize_t i, a, b
        cdef const vec* row
        for i in range(self.d):
            group.gap_constant[i] = vlog(group.scale[i]) - log(2 * M_PI) / 2
            if self.diagonal:
                continue
            PyErr_CheckSignals()
            row = group.whitening + triangle(i)
            for a in range(i + 1):
                for b in range(a):
                    group.precision[triangle(a) + b] += row[a] * row[b]
        return 0

    cdef void read_block(
        self,
        const double* rows,
        Py_ssize_t n_rows,
        Py_ssize_t n_columns,
        Py_ssize_t last,
        Block* block,
    ) noexcept nogil:
        """List each row's gaps, with column `last` (-1: none) as the final one."""
        cdef Py_ssize_t r, j, m, d = self.d, first = d + self.n_features
        cdef int* gaps
        for r in range(BLOCK):
            block.rows[r] = rows + min(r, n_rows - 1) * n_columns
            gaps, m = block.gaps + r * d, 0
            for j in range(d):
                gaps[m] = j
                m += (isnan(block.rows[r][j]) != 0) & (j != last)
            if last >= 0:
                gaps[m] = last
                m += 1
            block.n_gaps[r] = m
            block.repeats[r] = r > 0 and m == block.n_gaps[r - 1]
            for j in range(m if block.repeats[r] else 0):
                block.repeats[r] &= gaps[j] == gaps[j - d]
            for j in range(n_columns - first):
                block.indices[j * BLOCK + r] = <int>block.rows[r][first + j]

    cdef void log_joint(
        self,
        Group group,
        const Block* block,
        Py_ssize_t n_rows,
        Py_ssize_t n_indices,
        vec* z,
        vec* work,
        vec* joint,
        Py_ssize_t tile_stride,
        vec* last_gap,
    ) noexcept nogil:
        """Fill `z` and `joint`; and `last_gap`, if not NULL, with its two moments."""
        cdef Py_ssize_t tile, first, r, v, j, a, m, d = self.d
        cdef const int* gaps
        cdef vec* shift = work + d
        cdef vec* lower = shift + d
        cdef vec total[VECTORS]
        cdef vec constant = splat(0)
        for tile in range((n_rows + VECTORS - 1) // VECTORS):
            first = tile * VECTORS
            for j in range(d):
                for v in range(VECTORS):
                    z[j * BLOCK + first + v] = (
                        block.rows[first + v][j] - group.mean[j]
                    ) * group.scale[j]
            for r in range(first, first + VECTORS):
                for a in range(block.n_gaps[r]):
                    z[block.gaps[r * d + a] * BLOCK + r] = splat(0)
            if not self.diagonal:
                whiten(group.whitening, d, z + first)
            for r in range(first, first + VECTORS):
                gaps, m = block.gaps + r * d, block.n_gaps[r]
                if not block.repeats[r]:
                    constant = group.constant[0]
                    for a in range(m):
                        constant -= group.gap_constant[gaps[a]]
                    if m and not self.diagonal:
                        constant -= 0.5 * factor(group.precision, gaps, m, lower, work)
                joint[tile * tile_stride + r - first] = constant
                if m and not self.diagonal:
                    self.fill_gaps(group, gaps, m, lower, shift, z + r)
                    if last_gap != NULL:
                        j = gaps[m - 1]
                        last_gap[r] = group.mean[j] + shift[m - 1] / group.scale[j]
                        last_gap[BLOCK + r] = (
                            lower[triangle(m) - 1] / group.scale[j] / group.scale[j]
                        )
            for v in range(VECTORS):
                total[v] = splat(0)
            for j in range(d):
                for v in range(VECTORS):
                    total[v] += z[j * BLOCK + first + v] * z[j * BLOCK + first + v]
            for v in range(VECTORS):
                total[v] = joint[tile * tile_stride + v] - 0.5 * total[v]
            for j in range(self.n_features):
                for v in range(VECTORS):
                    total[v] += group.terms[j] * block.rows[first + v][d + j]
            for j in range(n_indices):
                for v in range(VECTORS):
                    total[v] += group.terms[block.indices[j * BLOCK + first + v]]
            for v in range(VECTORS):
                joint[tile * tile_stride + v] = total[v]

    cdef inline void fill_gaps(
        self,
        Group group,
        const int* gaps,
        Py_ssize_t m,
        const vec* lower,
        vec* shift,
        vec* z,
    ) noexcept nogil:
        """Move one row's gaps, by `shift`, to their conditional mean."""
        cdef Py_ssize_t a, i
        cdef vec entry
        for a in range(m):
            entry = splat(0)
            for i in range(gaps[a], self.d):
                entry -= group.whitening[triangle(i) + gaps[a]] * z[i * BLOCK]
            shift[a] = entry
        solve(lower, 0, m, shift)
        for a in range(m):
            entry = shift[a]
            for i in range(gaps[a], self.d):
                z[i * BLOCK] += group.whitening[triangle(i) + gaps[a]] * entry

    def evaluate(
        self,
        const double[:, ::1] X,
        double[::1] log_density,
        double[:, ::1] shares,
        Py_ssize_t column,
        double[:, ::1] means,
        double[:, ::1] variances,
    ):
        """Fill `log_density`, and the responsibilities `shares` unless None.

        Unless `column` is -1 it counts as a gap, and each component's conditional
        `means` and `variances` of it are filled too.
        """
        cdef Py_ssize_t n = X.shape[0], d = self.d, G = self.n_groups
        cdef Py_ssize_t n_indices = X.shape[1] - d - self.n_features
        cdef Py_ssize_t start = 0, n_rows, g, r, v, tile
        cdef bint wants_shares = shares is not None
        cdef double[::1] scratch = np.empty(
            ((d + G + 2) * BLOCK + 2 * d + self.n_entries + 1) * LANES
        )
        cdef int[::1] lists = np.empty((d + n_indices) * BLOCK + 1, dtype=np.intc)
        cdef vec* z = aligned_vectors(scratch)
        cdef vec* joint = z + d * BLOCK
        cdef vec* last_gap = joint + G * BLOCK
        cdef vec* work = last_gap + 2 * BLOCK
        cdef vec result[VECTORS]
        cdef vec scale[VECTORS]
        cdef Block block
        block.gaps, block.indices = &lists[0], &lists[d * BLOCK]
        with nogil:
            while start < n:
                n_rows = min(n - start, <Py_ssize_t>BLOCK)
                self.read_block(&X[start, 0], n_rows, X.shape[1], column, &block)
                for g in range(G):
                    self.log_joint(
                        self.group(g), &block, n_rows, n_indices, z, work,
                        joint + g * VECTORS, G * VECTORS,
                        last_gap if column >= 0 else NULL,
                    )
                    for r in range(n_rows if column >= 0 else 0):
                        self.write(&means[start + r, 0], g, last_gap[r])
                        self.write(&variances[start + r, 0], g, last_gap[BLOCK + r])
                for r in range(n_rows):
                    tile, v = r // VECTORS, r % VECTORS
                    if v == 0:
                        normalize_tile(joint + tile * G * VECTORS, G, result, scale)
                    log_density[start + r] = join_lanes(result[v], &scale[v])
                    for g in range(G if wants_shares else 0):
                        self.write(
                            &shares[start + r, 0], g,
                            joint[(tile * G + g) * VECTORS + v] * scale[v],
                        )
                start += BLOCK

    cdef inline void write(self, double* row, Py_ssize_t g, vec values) noexcept nogil:
        cdef Py_ssize_t k
        if (g + 1) * LANES <= self.n_components:
            store(row + g * LANES, values)
        else:
            for k in range(g * LANES, self.n_components):
                row[k] = lane_of(values, k % LANES)

    def add_up(
        self,
        const double[:, ::1] X,
        const double[:, ::1] weights,
        double[:, ::1] log_density,
        bint wants_sums,
    ):
        """Fill `log_density`, and return the sums that `unpack` reads.

        It and `weights` have one column, or one for each of MEMBERS mixtures.
        """
        cdef Py_ssize_t n = X.shape[0], d = self.d, G = self.n_groups
        cdef Py_ssize_t n_indices = X.shape[1] - d - self.n_features
        cdef bint separate = weights.shape[1] == MEMBERS
        # A row's mixtures take `n_parts` vectors, and each has `size` groups.
        cdef Py_ssize_t n_parts = MEMBERS // LANES if separate else 1
        cdef Py_ssize_t size = G // n_parts, stride = self.width * BLOCK
        cdef Py_ssize_t start = 0, n_rows, g, r, v, part, place
        cdef double[::1] scratch = np.empty(
            (G * stride + (G + n_parts) * BLOCK + 2 * d + self.n_entries + 1) * LANES
        )
        cdef int[::1] lists = np.empty((d + n_indices) * BLOCK + 1, dtype=np.intc)
        cdef vec* terms = aligned_vectors(scratch)  # 1, then z, then zeros
        cdef vec* joint = terms + G * stride
        cdef vec* scales = joint + G * BLOCK
        cdef vec* work = scales + n_parts * BLOCK
        cdef vec* scale
        cdef vec result[VECTORS]
        result_sums = np.zeros(self.n_sums + LANES)
        cdef double[::1] padded = result_sums
        cdef vec* sums = aligned_vectors(padded)
        cdef Block block
        block.gaps, block.indices = &lists[0], &lists[d * BLOCK]
        with nogil:
            for g in range(G):
                for r in range(BLOCK):
                    terms[g * stride + r] = splat(1)
                for r in range((1 + d) * BLOCK, stride):
                    terms[g * stride + r] = splat(0)
            while start < n:
                n_rows = min(n - start, <Py_ssize_t>BLOCK)
                self.read_block(&X[start, 0], n_rows, X.shape[1], -1, &block)
                for g in range(G):
                    place = (g % n_parts * size + g // n_parts) * VECTORS
                    self.log_joint(
                        self.group(g), &block, n_rows, n_indices,
                        terms + g * stride + BLOCK, work, joint + place, G * VECTORS,
                        NULL,
                    )
                for part in range(n_parts):
                    for r in range(n_rows):
                        v, scale = r % VECTORS, scales + part * BLOCK + r
                        if v == 0:
                            place = r * G + part * size * VECTORS
                            normalize_tile(joint + place, size, result, scale)
                        if separate:
                            store(&log_density[start + r, part * LANES], result[v])
                            scale[0] *= load(&weights[start + r, part * LANES])
                        else:
                            log_density[start + r, 0] = join_lanes(result[v], scale)
                            scale[0] *= weights[start + r, 0]
                for g in range(G if wants_sums else 0):
                    place = (g % n_parts * size + g // n_parts) * VECTORS
                    self.add_block(
                        self.group(g), &block, n_rows, n_indices, joint + place,
                        scales + g % n_parts * BLOCK, terms + g * stride, work,
                        sums + g * self.sums_size,
                        splat(NEGLIGIBLE_IN_MEMBERS if separate else NEGLIGIBLE),
                    )
                start += BLOCK
        start = <double*>sums - &padded[0]
        return result_sums[start : start + self.n_sums]

    cdef void add_block(
        self,
        Group group,
        const Block* block,
        Py_ssize_t n_rows,
        Py_ssize_t n_indices,
        const vec* joint,
        const vec* scales,
        const vec* terms,
        vec* work,
        vec* sums,
        vec negligible,
    ) noexcept nogil:
        """Add to a group's moments, its gaps' covariance, and its other sums."""
        cdef Py_ssize_t r, i, j, n_kept = 0, d = self.d
        cdef vec* others = sums + self.n_moments + self.n_entries
        cdef vec shares[BLOCK]
        cdef int kept[BLOCK]
        cdef vec share, run = splat(0)
        for r in range(n_rows):
            share = joint[r // VECTORS * VECTORS * self.n_groups + r % VECTORS]
            share = where(less(negligible, share), share, splat(0)) * scales[r]
            shares[r], kept[n_kept] = share, r
            n_kept += bits(less(splat(0), share)) != 0
            if block.n_gaps[r]:
                run += share
                if r + 1 == n_rows or not block.repeats[r + 1]:
                    self.add_gaps(
                        group, block.gaps + r * d, block.n_gaps[r], run, work, sums
                    )
                    run = splat(0)
        for i in range(n_kept):
            r = kept[i]
            share = shares[r]
            for j in range(self.n_features):
                others[j] += share * block.rows[r][d + j]
            for j in range(n_indices):
                others[block.indices[j * BLOCK + r]] += share
            if self.diagonal:
                sums[0] += share
                for j in range(1, d + 1):
                    sums[j] += share * terms[j * BLOCK + r]
                    sums[d + j] += share * terms[j * BLOCK + r] * terms[j * BLOCK + r]
        if n_kept and not self.diagonal:
            add_outer_products(shares, terms, kept, n_kept, self.width, sums)

    cdef inline void add_gaps(
        self,
        Group group,
        const int* gaps,
        Py_ssize_t m,
        vec share,
        vec* work,
        vec* sums,
    ) noexcept nogil:
        """Add `share` times the conditional covariance of some gaps."""
        cdef Py_ssize_t a, b
        cdef vec* lower = work + 2 * self.d
        if self.diagonal:
            for a in range(m):
                sums[1 + self.d + gaps[a]] += share
        elif bits(less(splat(0), share)):
            factor(group.precision, gaps, m, lower, work)
            for b in range(m):
                for a in range(b, m):
                    work[a] = share if a == b else splat(0)
                solve(lower, b, m, work)
                for a in range(b, m):
                    sums[self.n_moments + triangle(gaps[a]) + gaps[b]] += work[a]

    def unpack(self, double[::1] packed):
        """Return each component's moments and other sums; `packed` is overwritten."""
        cdef Py_ssize_t g, k, i, j, d = self.d
        shape = [1, 1 + 2 * d] if self.diagonal else [d + 1, d + 1]
        result = np.empty((self.n_components, *shape))
        rest = np.empty((self.n_components, self.n_terms))
        cdef double[:, :, ::1] moments = result
        cdef double[:, ::1] others = rest
        cdef double[::1] scratch = np.empty((d + 1) * LANES)
        cdef const double* lane
        for g in range(0 if self.diagonal else self.n_groups):
            self.whiten_gaps(
                self.group(g), <vec*>&packed[g * self.sums_size * LANES],
                aligned_vectors(scratch),
            )
        for k in range(self.n_components):
            lane = &packed[k // LANES * self.sums_size * LANES + k % LANES]
            for i in range(moments.shape[1]):
                for j in range(moments.shape[2]):
                    moments[k, i, j] = lane[
                        (j if self.diagonal else symmetric(i, j)) * LANES
                    ]
            for j in range(self.n_terms):
                others[k, j] = lane[(self.n_moments + self.n_entries + j) * LANES]
        return result[:, 0] if self.diagonal else result, rest

    cdef int whiten_gaps(self, Group group, vec* sums, vec* work) except -1:
        """Add W C W' to the moments, where C is the sum of the gaps' covariances."""
        cdef Py_ssize_t i, j, a
        cdef const vec* covariance = sums + self.n_moments
        cdef vec entry
        for i in range(self.d):
            PyErr_CheckSignals()
            for j in range(i + 1):
                entry = splat(0)
                for a in range(i + 1):
                    entry += (
                        group.whitening[triangle(i) + a] * covariance[symmetric(a, j)]
                    )
                work[j] = entry
            for j in range(i + 1):
                entry = splat(0)
                for a in range(j + 1):
                    entry += work[a] * group.whitening[triangle(j) + a]
                sums[triangle(i + 1) + j + 1] += entry
        return 0
