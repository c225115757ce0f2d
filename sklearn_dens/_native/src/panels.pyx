"""Pack the leaves of a tree into the float32 panels that filter.pxd multiplies."""

from filter cimport PANEL, margin
from libc.math cimport INFINITY

cdef enum:
    # The mean of so many points is a leaf's centre. With heavy tails the middle of its
    # box is far from most of them, and float32 would lose their distances.
    N_AVERAGED = 32

PANEL_SIZE = PANEL


def pack(
    const double[:, ::1] columns,
    const Py_ssize_t[:, ::1] nodes,
    const double[:, :, ::1] boxes,
    const Py_ssize_t[::1] leaves,
    const Py_ssize_t[::1] first_panels,
    double[:, ::1] frames,
    float[:, :, ::1] panels,
):
    """Fill the frames and the panels of `leaves`."""
    cdef Py_ssize_t i, j, k, leaf, first, size, panel, d = columns.shape[0]
    cdef double value, radius, lower, upper
    cdef double norms[PANEL]
    with nogil:
        for k in range(leaves.shape[0]):
            leaf, radius = leaves[k], 1e-140
            first, panel = nodes[leaf, 0], first_panels[leaf]
            size = nodes[leaf, 1] - first
            for j in range(d):
                lower, upper, value = boxes[leaf, 0, j], boxes[leaf, 1, j], 0
                for i in range(N_AVERAGED):
                    value += columns[j, first + i * size // N_AVERAGED] - lower
                frames[leaf, j] = value = lower + value / N_AVERAGED
                radius = max(radius, upper - value, value - lower)
            frames[leaf, d] = 1 / radius
            while first < nodes[leaf, 1]:
                size = min(<Py_ssize_t>PANEL, nodes[leaf, 1] - first)
                for i in range(PANEL):
                    norms[i] = 0 if i < size else INFINITY  # padding never passes
                for j in range(d):
                    for i in range(size):
                        value = columns[j, first + i] - frames[leaf, j]
                        value *= frames[leaf, d]
                        panels[panel, j + 1, i] = <float>value
                        norms[i] += value * value
                    for i in range(size, PANEL):
                        panels[panel, j + 1, i] = 0
                for i in range(PANEL):
                    panels[panel, 0, i] = <float>(0.5 * (1 - margin(d)) * norms[i])
                first, panel = first + PANEL, panel + 1
