"""Cross-entropy from logits, and its gradient, without overflow."""

from libc.math cimport INFINITY
from rows cimport n_groups, read, times, write
from simd cimport (
    LANES, equal, less, mask, splat, vabs, vec, vexp, vlog, vmax, where
)


cdef inline vec vlog1p(vec x) noexcept nogil:
    cdef vec rounded = 1.0 + x
    return vlog(rounded) + (x - (rounded - 1.0)) / rounded


def binary_cross_entropy(
    const double[::1] logits, const double[::1] targets, bint gradient, double[::1] out
):
    """Write the loss or its gradient, from the odds against the likelier outcome."""
    cdef Py_ssize_t group, i, n = out.shape[0]
    cdef vec z, odds, wrong, result
    cdef mask positive
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            z = read(&logits[i], 1, n - i)
            positive = less(splat(0), z)
            odds = vexp(-vabs(z))
            wrong = read(&targets[i], 1, n - i)
            wrong = where(positive, 1.0 - wrong, wrong)
            if gradient:
                result = wrong - odds / (1.0 + odds)
                result = where(positive, result, -result)
            else:
                result = times(wrong, vabs(z)) + vlog1p(odds)
            write(&out[i], 1, n - i, result)


cdef inline vec class_share(
    const double* targets, Py_ssize_t width, Py_ssize_t j, Py_ssize_t n_left
) noexcept nogil:
    """Return the target probability of class j; one column holds class indices."""
    if width > 1:
        return read(targets + j, width, n_left)
    return where(equal(read(targets, 1, n_left), splat(j)), splat(1), splat(0))


def cross_entropy(
    const double[:, ::1] logits,
    const double[:, ::1] targets,
    bint gradient,
    double[:, ::1] out,
):
    """Write each row's loss in one column, or its gradient in all."""
    cdef Py_ssize_t group, i, j, left, n = logits.shape[0], d = logits.shape[1]
    cdef Py_ssize_t width = targets.shape[1]
    cdef vec top, gap, odds, others, ties, share, loss, scale
    cdef mask below
    with nogil:
        for group in range(n_groups(n)):
            i = group * LANES
            left = n - i
            top = splat(-INFINITY)
            for j in range(d):
                top = vmax(top, read(&logits[i, j], d, left))
            # The top class's 1 stays out of the sum, where it would swamp the rest.
            others = loss = splat(0)
            ties = splat(-1)
            for j in range(d):
                gap = top - read(&logits[i, j], d, left)
                below = less(splat(0), gap)
                odds = vexp(-gap)
                others += where(below, odds, splat(0))
                ties += where(below, splat(0), splat(1))
                if gradient:
                    write(&out[i, j], d, left, odds)
                else:
                    loss += times(class_share(&targets[i, 0], width, j, left), gap)
            others += ties
            if not gradient:
                write(&out[i, 0], 1, left, loss + vlog1p(others))
                continue
            scale = splat(1) / (1.0 + others)
            for j in range(d):
                odds = read(&out[i, j], d, left)
                share = class_share(&targets[i, 0], width, j, left)
                write(&out[i, j], d, left, where(
                    less(others, splat(1)) & equal(odds, splat(1)),
                    (1.0 - share) - others * scale,
                    odds * scale - share,
                ))
