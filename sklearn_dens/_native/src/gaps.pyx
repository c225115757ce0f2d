"""Mixtures on rows with gaps: the density of the observed cells, and its statistics.

The arithmetic is in gap_density.pxd, gap_cells.pxd and gap_sums.pxd. This lays out the
components, and takes the rows through them.

The components may form MEMBERS separate mixtures, with component i in mixture
i % MEMBERS. One pass then fits them all, each under its own weights for the rows.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from gap_cells cimport Moments
from gap_density cimport (
    Block, Group, Layout, Workspace, log_joint, read_block, unscaled, workspace,
    workspace_size,
)
from gap_sums cimport add_block, whiten_gaps
from libc.math cimport INFINITY, M_PI, fabs, log, sqrt
from lane_algebra cimport BLOCK, join_lanes, symmetric, triangle
from mixture cimport aligned_vectors, normalize_tile
from simd cimport LANES, lane_max, lane_of, load, splat, store, vec, vlog
from tile cimport VECTORS

cdef enum:
    MEMBERS = 8  # a multiple of every target's LANES

# A smaller responsibility counts as 0, which saves work and avoids subnormals.
cdef double NEGLIGIBLE = 1e-12
cdef double LOG_NEGLIGIBLE = log(NEGLIGIBLE)
cdef double NEGLIGIBLE_IN_MEMBERS = 1e-3  # which stop far short of their maxima anyway


cdef class Components:
    """The parameters of a mixture, laid out a component a lane."""

    cdef readonly Py_ssize_t n_sums
    cdef Layout layout
    cdef Py_ssize_t n_components, n_terms, group_size, sums_size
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
        self.n_components, self.n_terms = means.shape[0], terms.shape[1]
        cdef Py_ssize_t n_groups = (self.n_components + LANES - 1) // LANES
        cdef Py_ssize_t n_entries = 0 if diagonal else triangle(d)
        cdef Py_ssize_t width = d + 1 if diagonal else (d + 3) // 3 * 3
        cdef Py_ssize_t n_moments = 1 + 2 * d if diagonal else triangle(width)
        self.layout = Layout(
            diagonal, d, n_features, n_groups, n_entries, width, n_moments
        )
        self.group_size = 1 + 3 * d + 2 * n_entries + self.n_terms
        self.sums_size = n_moments + n_entries + self.n_terms
        self.n_sums = n_groups * self.sums_size * LANES
        self.buffer = np.zeros((n_groups * self.group_size + 1) * LANES)
        self.values = aligned_vectors(self.buffer)
        for g in range(n_groups):
            for lane in range(LANES):
                k = min(g * LANES + lane, self.n_components - 1)
                self.set_lane(g, lane, k, means, whitening, terms)
                (<double*>self.group(g).constant)[lane] = (
                    log_constants[k] if k == g * LANES + lane else -INFINITY
                )
            self.set_precision(self.group(g))

    cdef inline Group group(self, Py_ssize_t g) noexcept nogil:
        cdef Py_ssize_t d = self.layout.d, n_entries = self.layout.n_entries
        cdef vec* first = self.values + g * self.group_size
        cdef vec* matrix = first + 1 + 3 * d
        return Group(
            first, first + 1, first + 1 + d, first + 1 + 2 * d,
            matrix, matrix + n_entries, matrix + 2 * n_entries,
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
        cdef Py_ssize_t i, j, d = self.layout.d
        cdef double scale, squares
        for j in range(d):
            scale = fabs(whitening[k, j if self.layout.diagonal else j * d + j])
            if not self.layout.diagonal:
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
        for i in range(self.layout.d):
            group.gap_constant[i] = vlog(group.scale[i]) - log(2 * M_PI) / 2
            if self.layout.diagonal:
                continue
            PyErr_CheckSignals()
            row = group.whitening + triangle(i)
            for a in range(i + 1):
                for b in range(a):
                    group.precision[triangle(a) + b] += row[a] * row[b]
        return 0

    def evaluate(
        self,
        const double[:, ::1] X,
        const Py_ssize_t[::1] slots,
        const double[:, :, ::1] edges,
        const Py_ssize_t[::1] places,
        double[::1] log_density,
        double[:, ::1] shares,
        Py_ssize_t column,
        double[:, ::1] means,
        double[:, ::1] variances,
    ):
        """Fill `log_density`, and the responsibilities `shares` unless None.

        Unless `column` is -1 it counts as a gap, and each component's conditional
        `means` and `variances` of it are filled too. Row i goes to `places[i]`.
        """
        cdef const Layout* layout = &self.layout
        cdef Py_ssize_t n = X.shape[0], d = layout.d, G = layout.n_groups
        cdef Py_ssize_t n_indices = X.shape[1] - d - layout.n_features
        cdef Py_ssize_t start = 0, n_rows, g, i, r, v, tile
        cdef double best
        cdef bint wants_shares = shares is not None
        cdef double[::1] scratch = np.empty(
            ((d + G + 2) * BLOCK + workspace_size(layout) + 1) * LANES
        )
        cdef int[::1] lists = np.empty((d + n_indices) * BLOCK + 1, dtype=np.intc)
        cdef vec* z = aligned_vectors(scratch)
        cdef vec* joint = z + d * BLOCK
        cdef Moments* last_gap = <Moments*>(joint + G * BLOCK)
        cdef vec* work = <vec*>(last_gap + BLOCK)
        cdef vec result[VECTORS]
        cdef vec scale[VECTORS]
        cdef Block block
        block.gaps, block.indices = &lists[0], &lists[d * BLOCK]
        block.n_slots = slots.shape[0]
        with nogil:
            while start < n:
                n_rows = min(n - start, <Py_ssize_t>BLOCK)
                if block.n_slots:
                    block.slots, block.edges = &slots[0], &edges[start, 0, 0]
                read_block(layout, &X[start, 0], n_rows, X.shape[1], column, &block)
                for g in range(G):
                    log_joint(
                        layout, self.group(g), &block, n_rows, n_indices, z, work,
                        joint + g * VECTORS, G * VECTORS,
                        last_gap if column >= 0 else NULL,
                    )
                    for r in range(n_rows if block.n_slots else 0):
                        tile, v = r // VECTORS, r % VECTORS
                        best = lane_max(joint[(tile * G + g) * VECTORS + v])
                        block.floors[r] = max(block.floors[r], best + LOG_NEGLIGIBLE)
                    for r in range(n_rows if column >= 0 else 0):
                        i = places[start + r]
                        self.write(&means[i, 0], g, last_gap[r].mean)
                        self.write(&variances[i, 0], g, last_gap[r].variance)
                for r in range(n_rows):
                    i, tile, v = places[start + r], r // VECTORS, r % VECTORS
                    if v == 0:
                        normalize_tile(joint + tile * G * VECTORS, G, result, scale)
                    log_density[i] = join_lanes(result[v], &scale[v])
                    for g in range(G if wants_shares else 0):
                        self.write(
                            &shares[i, 0], g,
                            joint[(tile * G + g) * VECTORS + v] * scale[v],
                        )
                start += BLOCK

    def locate(
        self,
        const double[:, ::1] X,
        const Py_ssize_t[::1] slots,
        const double[:, :, ::1] edges,
        const Py_ssize_t[::1] chosen,
        double[:, ::1] means,
        double[:, ::1] variances,
    ):
        """Write the moments of each row's cells under its `chosen` component."""
        cdef const Layout* layout = &self.layout
        cdef Py_ssize_t i, a, j, d = layout.d
        cdef double[::1] scratch = np.empty(
            (d * BLOCK + workspace_size(layout) + 1) * LANES
        )
        cdef int[::1] lists = np.empty(X.shape[1] * BLOCK + 1, dtype=np.intc)
        cdef vec* z = aligned_vectors(scratch)
        cdef vec* work = z + d * BLOCK
        cdef vec joint[VECTORS]
        cdef Workspace left = workspace(work, d)
        cdef Moments found
        cdef Group group
        cdef Block block
        block.gaps, block.indices = &lists[0], &lists[d * BLOCK]
        block.n_slots, block.slots = slots.shape[0], &slots[0]
        with nogil:
            for i in range(X.shape[0]):
                group, block.edges = self.group(chosen[i] // LANES), &edges[i, 0, 0]
                read_block(layout, &X[i, 0], 1, X.shape[1], -1, &block)
                log_joint(layout, group, &block, 1, 0, z, work, joint, 0, NULL)
                for a in range(block.n_gaps[0] - block.n_cells[0], block.n_gaps[0]):
                    j = block.gaps[a]
                    found = unscaled(group, j, left.shift[a], left.known[a])
                    means[i, j] = lane_of(found.mean, chosen[i] % LANES)
                    variances[i, j] = lane_of(found.variance, chosen[i] % LANES)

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
    ):
        """Fill `log_density`, and return the sums that `unpack` reads.

        It and `weights` have one column, or one for each of MEMBERS mixtures.
        """
        cdef const Layout* layout = &self.layout
        cdef Py_ssize_t n = X.shape[0], d = layout.d, G = layout.n_groups
        cdef Py_ssize_t n_indices = X.shape[1] - d - layout.n_features
        cdef bint separate = weights.shape[1] == MEMBERS
        # A row's mixtures take `n_parts` vectors, and each has `size` groups.
        cdef Py_ssize_t n_parts = MEMBERS // LANES if separate else 1
        cdef Py_ssize_t size = G // n_parts, stride = layout.width * BLOCK
        cdef Py_ssize_t start = 0, n_rows, g, r, v, part, place
        cdef double[::1] scratch = np.empty(
            (G * stride + (G + n_parts) * BLOCK + workspace_size(layout) + 1) * LANES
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
        block.n_slots = 0
        with nogil:
            for g in range(G):
                for r in range(BLOCK):
                    terms[g * stride + r] = splat(1)
                for r in range((1 + d) * BLOCK, stride):
                    terms[g * stride + r] = splat(0)
            while start < n:
                n_rows = min(n - start, <Py_ssize_t>BLOCK)
                read_block(layout, &X[start, 0], n_rows, X.shape[1], -1, &block)
                for g in range(G):
                    place = (g % n_parts * size + g // n_parts) * VECTORS
                    log_joint(
                        layout, self.group(g), &block, n_rows, n_indices,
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
                for g in range(G):
                    place = (g % n_parts * size + g // n_parts) * VECTORS
                    add_block(
                        layout, self.group(g), &block, n_rows, n_indices, joint + place,
                        scales + g % n_parts * BLOCK, terms + g * stride, work,
                        sums + g * self.sums_size,
                        splat(NEGLIGIBLE_IN_MEMBERS if separate else NEGLIGIBLE),
                    )
                start += BLOCK
        start = <double*>sums - &padded[0]
        return result_sums[start : start + self.n_sums]

    def unpack(self, double[::1] packed):
        """Return each component's moments and other sums; `packed` is overwritten."""
        cdef const Layout* layout = &self.layout
        cdef Py_ssize_t g, k, i, j, d = layout.d
        shape = [1, 1 + 2 * d] if layout.diagonal else [d + 1, d + 1]
        result = np.empty((self.n_components, *shape))
        rest = np.empty((self.n_components, self.n_terms))
        cdef double[:, :, ::1] moments = result
        cdef double[:, ::1] others = rest
        cdef double[::1] scratch = np.empty((d + 1) * LANES)
        cdef const double* lane
        for g in range(0 if layout.diagonal else layout.n_groups):
            whiten_gaps(
                layout, self.group(g), <vec*>&packed[g * self.sums_size * LANES],
                aligned_vectors(scratch),
            )
        for k in range(self.n_components):
            lane = &packed[k // LANES * self.sums_size * LANES + k % LANES]
            for i in range(moments.shape[1]):
                for j in range(moments.shape[2]):
                    moments[k, i, j] = lane[
                        (j if layout.diagonal else symmetric(i, j)) * LANES
                    ]
            for j in range(self.n_terms):
                others[k, j] = lane[(layout.n_moments + layout.n_entries + j) * LANES]
        return result[:, 0] if layout.diagonal else result, rest
