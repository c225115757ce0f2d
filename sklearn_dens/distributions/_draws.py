"""Draws of counts: by table when that is faster, and right at any size."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._native.discrete import draw_from_tables
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray

MAX_DRAWN_RATE = 1e18  # draws are 64-bit integers
# NumPy's samplers subtract numbers of the size of the rate, or compute 1 - p.
_SAFE_RATE = 1e8
SAFE_PROBABILITY = 1e-8
# A table must repay its fixed cost, and that of its 20 counts a standard deviation.
_FEWEST_DRAWS, _DRAWS_PER_DEVIATION = 2000, 100


def cumulative_tables(masses: Iterable[FloatArray]) -> tuple[FloatArray, IndexArray]:
    """Return each column's cumulative probabilities end to end, and their edges."""
    sums = [np.cumsum(mass) for mass in masses]
    edges = np.cumsum([0, *map(len, sums)], dtype=np.intp)
    return np.concatenate([column / column[-1] for column in sums]), edges


def tables_pay(n_samples: int, variance: FloatArray) -> bool:
    """Return whether there are enough draws to be worth tabulating each column."""
    deviation = np.sqrt(variance.max())
    return n_samples >= max(_FEWEST_DRAWS, _DRAWS_PER_DEVIATION * deviation)


def draw_from_windows(
    windows: list[tuple[FloatArray, FloatArray]],
    n_samples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw each column from its consecutive counts and their log masses."""
    tables = cumulative_tables(np.exp(log_mass) for _, log_mass in windows)
    draws = draw_from_tables(*tables, n_samples, rng)
    firsts = np.array([counts[0, 0] for counts, _ in windows], dtype=np.int64)
    if firsts.any():
        draws += firsts
    return draws


def _unwrapped(parameter: np.ndarray) -> Any:
    """Return a lone parameter as a number, which NumPy's samplers take faster."""
    return parameter.item() if parameter.size == 1 else parameter


def draw_poisson(
    rate: FloatArray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Draw Poisson counts, with `rate` broadcast to `shape`."""
    if rate.max(initial=0) <= _SAFE_RATE:
        return rng.poisson(_unwrapped(rate), shape)
    # Skip to an event that is all but sure to come in time, at a gamma-distributed
    # moment. What is left is a Poisson count with about the square root of the rate.
    skipped = np.where(rate > _SAFE_RATE, np.floor(rate - 12 * np.sqrt(rate)), 0)
    left = rate - rng.standard_gamma(skipped, shape)
    return skipped.astype(np.int64) + draw_poisson(left, shape, rng)


def draw_binomial(
    n: np.ndarray, p: FloatArray, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Draw binomial counts for p up to a half, with both broadcast to `shape`."""
    rare = (p > 0) & (p < SAFE_PROBABILITY)
    if not rare.any():
        return rng.binomial(_unwrapped(n), _unwrapped(p), shape)
    # The Poisson limit is within p of the binomial in total variation.
    limit = np.minimum(draw_poisson(n * p * rare, shape, rng), n)
    return limit + rng.binomial(n, p * ~rare, shape)


def in_streams(
    draw: Callable[[np.random.Generator, int], np.ndarray],
    shape: tuple[int, int],
    row_cost: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw rows of counts on all threads, each chunk from a stream of its own."""
    seed, counts = rng.integers(2**63), np.empty(shape, dtype=np.int64)

    def fill(rows: slice) -> None:
        stream = np.random.default_rng([seed, rows.start]) if rows.start else rng
        counts[rows] = draw(stream, rows.stop - rows.start)

    Workers().map(fill, shape[0], row_cost)
    return counts
