"""Loops over angles: their summaries, and the von Mises density. A row is a lane."""

import numpy as np

from bessel cimport Bessel, bessel, concentration
from libc.math cimport sqrt
from mixture cimport (
    aligned_vectors, load_tile, load_weights, normalize_tile, store_tile
)
from simd cimport (
    LANES,
    bits,
    lane_indices,
    lane_max,
    lane_min,
    lane_of,
    lane_sum,
    less,
    splat,
    vabs,
    vec,
    vexp,
    vmax,
    vmin,
    where,
)
from tile cimport TILE, VECTORS
from trig cimport (
    Circle,
    circle_of,
    cosine_and_sine,
    half_cosine,
    load_some,
    on_circle,
    reduced,
    short_way,
    store_some,
    vsinpi,
    vturns,
)

cdef enum:
    STRIP = 512  # rows that stay in cache while their columns are visited


cdef inline Py_ssize_t strip_vectors(Py_ssize_t strip, Py_ssize_t n) noexcept nogil:
    return (min(<Py_ssize_t>STRIP, n - strip * STRIP) + LANES - 1) // LANES


def bessel_functions(const double[::1] concentrations, double[:, ::1] out):
    """Fill one row of `out` for each field of `Bessel`."""
    cdef Py_ssize_t i
    cdef Bessel at
    for i in range(concentrations.shape[0]):
        at = bessel(concentrations[i])
        out[0, i], out[1, i] = at.log_scaled, at.length
        out[2, i], out[3, i], out[4, i] = at.dispersion, at.slope, at.sine_variance


def solve_concentrations(
    const double[::1] lengths, const double[::1] dispersions, double[::1] out
):
    """Invert A; the dispersions are positive."""
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        out[i] = concentration(lengths[i], dispersions[i])


def arcs(
    const double[::1] start,
    const double[:, ::1] X,
    const double[::1] period,
    double[:, ::1] out,
):
    """Write the signed arc from `start` to each row."""
    cdef Py_ssize_t v, i, j, n = X.shape[0], d = X.shape[1]
    cdef Circle circle
    cdef vec x, centre
    with nogil:
        for j in range(d):
            circle = circle_of(period[j])
            centre = reduced(splat(start[j]), circle)
            for v in range((n + LANES - 1) // LANES):
                i = v * LANES
                x = reduced(load_some(&X[i, j], d, n - i), circle)
                store_some(&out[i, j], d, n - i, short_way(centre, x, circle))


def encode(const double[:, ::1] X, const double[::1] period, double[:, ::1] out):
    """Write the cosine and the sine of each column, side by side."""
    cdef Py_ssize_t strip, v, i, j, n = X.shape[0], d = X.shape[1]
    cdef Circle circle
    cdef vec x, cosine, sine
    with nogil:
        for strip in range((n + STRIP - 1) // STRIP):
            for j in range(d):
                circle = circle_of(period[j])
                for v in range(strip_vectors(strip, n)):
                    i = strip * STRIP + v * LANES
                    x = reduced(load_some(&X[i, j], d, n - i), circle)
                    cosine_and_sine(x, circle, &cosine, &sine)
                    store_some(&out[i, 2 * j], 2 * d, n - i, cosine)
                    store_some(&out[i, 2 * j + 1], 2 * d, n - i, sine)


def decode(const double[:, ::1] points, const double[::1] period, double[:, ::1] out):
    """Write the angle of each pair of columns, in [0, period)."""
    cdef Py_ssize_t strip, v, i, j, n = out.shape[0], d = out.shape[1]
    cdef Circle circle
    cdef vec x, y
    with nogil:
        for strip in range((n + STRIP - 1) // STRIP):
            for j in range(d):
                circle = circle_of(period[j])
                for v in range(strip_vectors(strip, n)):
                    i = strip * STRIP + v * LANES
                    x = load_some(&points[i, 2 * j], 2 * d, n - i)
                    y = load_some(&points[i, 2 * j + 1], 2 * d, n - i)
                    x = on_circle(vturns(y, x) * circle.period, circle)
                    store_some(&out[i, j], d, n - i, x)


def deviation_sums(
    const double[:, ::1] X,
    const double[::1] weights,
    double weight_unit,
    const double[::1] period,
    const double[::1] centres,
    double[:, ::1] out,
):
    """Summarise the arcs from `centres`; the weights, times their unit, may be None.

    The rows of `out`, zero on entry, become the weighted sums of 1 - cos and of
    sin, and then the longest arc, the largest value and the negated smallest.
    """
    cdef Py_ssize_t strip, v, i, j, n = X.shape[0], d = X.shape[1]
    cdef bint weighted = weights is not None
    cdef Circle circle
    cdef vec x, centre, arc, turns, sine, share, versines, sines, longest, low, high
    with nogil:
        for j in range(d):
            out[3, j], out[4, j] = X[0, j], -X[0, j]
        for strip in range((n + STRIP - 1) // STRIP):
            for j in range(d):
                circle = circle_of(period[j])
                centre = reduced(splat(centres[j]), circle)
                versines = sines = longest = splat(0)
                low = high = splat(X[0, j])
                for v in range(strip_vectors(strip, n)):
                    i = strip * STRIP + v * LANES
                    x = load_some(&X[i, j], d, n - i)
                    low, high = vmin(low, x), vmax(high, x)
                    arc = short_way(centre, reduced(x, circle), circle)
                    longest = vmax(longest, vabs(arc))
                    turns = arc * circle.inverse
                    share = sine = vsinpi(turns)
                    if weighted:
                        share *= load_some(&weights[i], 1, n - i) * weight_unit
                    if n - i < LANES:
                        share = where(
                            less(lane_indices(), splat(n - i)), share, splat(0)
                        )
                    versines += share * sine
                    sines += share * half_cosine(turns)
                out[0, j] += 2 * lane_sum(versines)
                out[1, j] += 2 * lane_sum(sines)
                out[2, j] = max(out[2, j], lane_max(longest))
                out[3, j] = max(out[3, j], lane_max(high))
                out[4, j] = max(out[4, j], -lane_min(low))


cdef struct Model:
    Py_ssize_t n_components
    Py_ssize_t n_features
    const Circle* circles
    const double* log_peaks
    const double* centres  # reduced
    const double* concentrations


cdef Model as_model(
    const double[:, ::1] circles,
    const double[::1] log_peaks,
    const double[:, ::1] centres,
    const double[:, ::1] concentrations,
) noexcept:
    return Model(
        centres.shape[0],
        centres.shape[1],
        <const Circle*>&circles[0, 0],
        &log_peaks[0],
        &centres[0, 0],
        &concentrations[0, 0],
    )


cdef inline void log_joint(
    Model model, const vec* columns, vec* joint, vec* halves
) noexcept nogil:
    """Fill `joint` with each component's weighted log density of a tile.

    Unless it is NULL, `halves` gets sin^2 and sin cos of half of each deviation.
    """
    cdef Py_ssize_t j, k, v, at
    cdef Circle circle
    cdef vec turns, sine
    cdef vec x[VECTORS]
    for k in range(model.n_components):
        for v in range(VECTORS):
            joint[k * VECTORS + v] = splat(model.log_peaks[k])
    for j in range(model.n_features):
        circle = model.circles[j]
        for v in range(VECTORS):
            x[v] = reduced(columns[j * VECTORS + v], circle)
        for k in range(model.n_components):
            at = k * model.n_features + j
            for v in range(VECTORS):
                turns = short_way(splat(model.centres[at]), x[v], circle)
                turns *= circle.inverse
                sine = vsinpi(turns)
                joint[k * VECTORS + v] -= 2 * model.concentrations[at] * (sine * sine)
                if halves != NULL:
                    halves[2 * at * VECTORS + v] = sine * sine
                    halves[(2 * at + 1) * VECTORS + v] = sine * half_cosine(turns)


def evaluate(
    const double[:, ::1] X,
    const double[:, ::1] circles,
    const double[::1] log_peaks,
    const double[:, ::1] centres,
    const double[:, ::1] concentrations,
    double[::1] log_density,
    double[:, ::1] responsibilities,
):
    """Fill a mixture's `log_density`, and `responsibilities` unless it is None."""
    cdef Model model = as_model(circles, log_peaks, centres, concentrations)
    cdef Py_ssize_t n = X.shape[0], d = model.n_features, K = model.n_components
    cdef Py_ssize_t tile, start, k, v
    cdef bint density_only = responsibilities is None
    cdef double[::1] scratch = np.empty((d + K) * TILE + LANES)
    cdef vec* columns = aligned_vectors(scratch)
    cdef vec* joint = columns + d * VECTORS
    cdef vec result[VECTORS]
    cdef vec scale[VECTORS]
    with nogil:
        for tile in range((n + TILE - 1) // TILE):
            start = tile * TILE
            load_tile(&X[start, 0], n - start, d, columns)
            log_joint(model, columns, joint, NULL)
            if K == 1 and density_only:
                store_tile(joint, n - start, &log_density[start], 1)
                continue
            normalize_tile(joint, K, result, scale)
            store_tile(result, n - start, &log_density[start], 1)
            for k in range(0 if density_only else K):
                for v in range(VECTORS):
                    result[v] = joint[k * VECTORS + v] * scale[v]
                store_tile(result, n - start, &responsibilities[start, k], K)


def mixture_statistics(
    const double[:, ::1] X,
    const double[::1] weights,
    const double[:, ::1] circles,
    const double[::1] log_peaks,
    const double[:, ::1] centres,
    const double[:, ::1] concentrations,
):
    """Return the log-likelihood, and each component's sums of r [1, 1 - cos, sin].

    The last two alternate, column by column, and are of the deviations.
    """
    cdef Model model = as_model(circles, log_peaks, centres, concentrations)
    cdef Py_ssize_t n = X.shape[0], d = model.n_features, K = model.n_components
    cdef Py_ssize_t tile, start, j, k, v, width = 1 + 2 * d
    cdef bint weighted = weights is not None
    cdef double[::1] scratch = np.zeros(
        (d + K * width) * TILE + (K * width + 1) * LANES
    )
    cdef vec* columns = aligned_vectors(scratch)
    cdef vec* joint = columns + d * VECTORS
    cdef vec* halves = joint + K * VECTORS
    cdef vec* sums = halves + 2 * K * d * VECTORS
    cdef vec total, log_likelihood = splat(0)
    cdef vec log_density[VECTORS]
    cdef vec scale[VECTORS]
    cdef vec share[VECTORS]
    result = np.empty((K, width))
    cdef double[:, ::1] totals = result
    with nogil:
        for tile in range((n + TILE - 1) // TILE):
            start = tile * TILE
            load_tile(&X[start, 0], n - start, d, columns)
            log_joint(model, columns, joint, halves)
            normalize_tile(joint, K, log_density, scale)
            load_weights(&weights[start] if weighted else NULL, n - start, share)
            for v in range(VECTORS):
                log_likelihood += share[v] * log_density[v]
                scale[v] *= share[v]
            for k in range(K):
                for v in range(VECTORS):
                    share[v] = joint[k * VECTORS + v] * scale[v]
                    sums[k * width] += share[v]
                for j in range(2 * d):
                    total = splat(0)
                    for v in range(VECTORS):
                        total += share[v] * halves[(2 * k * d + j) * VECTORS + v]
                    sums[k * width + 1 + j] += 2.0 * total
        for k in range(K):
            for j in range(width):
                totals[k, j] = lane_sum(sums[k * width + j])
    return lane_sum(log_likelihood), result


def accept_draws(
    const double[:, ::1] uniform,
    double period,
    double centre,
    double k,
    double[:] out,
):
    """Turn two rows of uniform numbers into von Mises draws; return how many.

    This is Best and Fisher's rejection from a wrapped Cauchy density, written in
    half angles, where nothing cancels at any concentration `k`.
    """
    cdef Py_ssize_t v, i, lane, n = uniform.shape[1], filled = 0
    cdef Circle circle = circle_of(period)
    cdef double b = 1 / (2 * k + sqrt(4 * k * k + 1))
    cdef double touch = 2 * b / (1 + b)  # 1 - cos where the envelope meets the density
    cdef vec turns, x, y, versine, ratio
    cdef unsigned accepted
    with nogil:
        for v in range((n + LANES - 1) // LANES):
            i = v * LANES
            turns = load_some(&uniform[0, i], 1, n - i) - 0.5
            x, y = half_cosine(turns), sqrt(b) * vsinpi(turns)
            versine = 2.0 * y * y / (x * x + y * y)
            ratio = (touch + (1 - touch) * versine) * (1 / (touch * (2 - touch)))
            ratio *= vexp(k * (touch - versine))
            accepted = bits(less(load_some(&uniform[1, i], 1, n - i), ratio))
            x = on_circle(centre + vturns(y, x) * (2 * period), circle)
            for lane in range(min(LANES, n - i)):
                if filled < out.shape[0]:
                    out[filled] = lane_of(x, lane)
                    filled += accepted >> lane & 1
    return filled
