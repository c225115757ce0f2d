"""Bayesian blocks, against every partition."""

from itertools import combinations

import numpy as np
import pytest

from sklearn_dens._native.blocks import best_edges


@pytest.mark.parametrize("seed", range(4))
def test_no_partition_is_better(seed, cpu_target):
    rng = np.random.default_rng(seed)
    places, ranks = (
        rng.exponential(size=11).cumsum(),
        rng.integers(20, size=11).cumsum(),
    )

    def fitness(edges):
        counts, widths = np.diff(ranks[edges]), np.diff(places[edges])
        return np.sum(counts * np.log((np.maximum(counts - 1, 0) + 0.5) / widths) - 2)

    partitions = [[0, *c, 10] for n in range(10) for c in combinations(range(1, 10), n)]
    best = max(partitions, key=fitness)
    assert best_edges(places, ranks.astype(float), 0.5, 2).tolist() == best
