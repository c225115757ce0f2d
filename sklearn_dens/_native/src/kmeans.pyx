"""The two loops of k-means: trying new centres, and assigning points to centres.

Points come as `columns`, one row a coordinate, padded to whole tiles with
points of weight 0. Each call covers the tiles from `start` up to `stop`.
"""

import numpy as np

from libc.math cimport INFINITY
from simd cimport (
    LANES, lane_of, lane_sum, less, load, splat, store, vec, vmin, where
)
from tile cimport TILE, VECTORS, squared_distances


def try_centres(
    const double[:, ::1] columns,
    const double[::1] weights,
    const double[:, ::1] candidates,
    const double[::1] nearest,
    double[:, ::1] nearer,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Return the inertia with each candidate added; fill in its squared distances."""
    cdef Py_ssize_t c, i, v, tile, d = columns.shape[0], n = columns.shape[1]
    cdef vec distances[VECTORS]
    cdef vec distance, total
    result = np.empty(candidates.shape[0])
    cdef double[::1] inertia = result
    with nogil:
        for c in range(candidates.shape[0]):
            total = splat(0)
            for tile in range(start // TILE, stop // TILE):
                squared_distances(
                    &candidates[c, 0], &columns[0, tile * TILE], n, d, NULL, distances
                )
                for v in range(VECTORS):
                    i = tile * TILE + v * LANES
                    distance = vmin(distances[v], load(&nearest[i]))
                    store(&nearer[c, i], distance)
                    total += distance * load(&weights[i])
            inertia[c] = lane_sum(total)
    return result


def assign(
    const double[:, ::1] columns,
    const double[::1] weights,
    const double[:, ::1] centres,
    Py_ssize_t[::1] labels,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Relabel each point by its nearest centre; return the changes to the clusters.

    Row k is the change in cluster k's sum of weight * [point, 1]. A label of -1
    is no cluster. Few points move after the first call, so this beats summing.
    """
    cdef Py_ssize_t i, j, k, v, tile, old, d = columns.shape[0], n = columns.shape[1]
    cdef vec distances[VECTORS]
    cdef vec nearest[VECTORS]
    cdef vec label[VECTORS]
    result = np.zeros((centres.shape[0] + 1, d + 1))
    cdef double[:, ::1] changes = result  # row 0 takes the points of no cluster
    with nogil:
        for tile in range(start // TILE, stop // TILE):
            for v in range(VECTORS):
                nearest[v] = splat(INFINITY)
                label[v] = splat(0)
            for k in range(centres.shape[0]):
                squared_distances(
                    &centres[k, 0], &columns[0, tile * TILE], n, d, NULL, distances
                )
                for v in range(VECTORS):
                    label[v] = where(less(distances[v], nearest[v]), splat(k), label[v])
                    nearest[v] = vmin(distances[v], nearest[v])
            for v in range(TILE):
                i = tile * TILE + v
                k, old = <Py_ssize_t>lane_of(label[v // LANES], v % LANES), labels[i]
                if k == old:
                    continue
                labels[i] = k
                for j in range(d):
                    changes[k + 1, j] += weights[i] * columns[j, i]
                    changes[old + 1, j] -= weights[i] * columns[j, i]
                changes[k + 1, d] += weights[i]
                changes[old + 1, d] -= weights[i]
    return result[1:]
