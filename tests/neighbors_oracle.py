"""Plain versions of the neighbour computations, and data that strain them."""

import math

import numpy as np

DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "identical": lambda rng, shape: np.full(shape, 0.1),
    "lattice": lambda rng, shape: rng.integers(-1, 2, shape) * 1.0,
    "rounded": lambda rng, shape: rng.normal(0, 0.2, shape).round(1),
    "copies": lambda rng, shape: rng.normal(size=(7, shape[1]))[
        rng.integers(7, size=shape[0])
    ],
    "offset": lambda rng, shape: 1.7e9 + rng.normal(size=shape),
    "far clusters": lambda rng, shape: (
        1e9 * rng.integers(40, size=(shape[0], 1)) + rng.normal(size=shape)
    ),
    "below float32": lambda rng, shape: (
        rng.integers(2, size=shape) + 1e-8 * rng.normal(size=shape)
    ),
}


def distances(queries, X, p=2):
    """Return all Minkowski distances, from sums in column order."""
    gaps = [np.abs(a[:, None] - b) for a, b in zip(queries.T, X.T, strict=True)]
    if p in (1, np.inf):
        return sum(gaps) if p == 1 else np.max(gaps, axis=0)
    if p == 2:
        return np.sqrt(sum(gap**2 for gap in gaps))
    # Unlike np.power, this is the C library's, to the last digit.
    power = np.float_power
    is_multiplied = p in range(17)
    terms = (math.prod([x] * int(p)) if is_multiplied else power(x, p) for x in gaps)
    return power(sum(terms), 1 / p)


def tied_distances(queries, X):
    """Return `distances`, made equal where only rounding parts them."""
    table = distances(queries, X)
    for query, row in zip(queries, table, strict=True):
        first, magnitude = 0, np.abs(query).sum()
        for i in np.argsort(row):
            if row[i] - first > min(2.0**-49 * (magnitude + first), 1e-6 * first):
                first = row[i]
            row[i] = first
    return table


def kth_distance(row_distances, weights, k):
    order = np.argsort(row_distances)
    reached = weights[order].cumsum() >= min(k, weights.sum()) - 1e-10
    return row_distances[order][reached][0]
