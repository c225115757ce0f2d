"""One batch of a stream, taken into a mixture.

Stochastic steps forget, which wears off a poor start but assumes that batches come
in random order. A batch whose gradient is too large to be chance is taken in another
way: with just its share of the weight, or by a new search on it together with draws
from the model, which stand in for the rows that are gone.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .ascent import Ascent
from .objective import Objective, Parameters, Point, Rows
from .search import n_parameters

# Steps shrink as this power of the rows seen: below 1, a poor start is forgotten.
_STEP_DECAY = 0.7
_DRAWS_PER_COMPONENT = 1000
_DRAWS_PER_FEATURE = 40  # and per component


def take_batch(
    batch: Objective,
    parameters: Parameters,
    share: float,
    search: Callable[[Objective], Ascent],
    rng: Callable[[], np.random.Generator],
    forgets: bool,
) -> Parameters:
    """Return the parameters after a batch that has `share` of all weight so far."""
    with np.errstate(all="ignore"):  # the gradient at a far row may overflow
        point = batch.at(parameters)
        expected = _is_chance(batch, point)
    if expected:
        rate = share**_STEP_DECAY if forgets else share
        return batch.em_step(parameters, point.sums, rate)
    whole = _with_the_past(batch, parameters, share, rng())
    fresh = search(whole).point
    with np.errstate(all="ignore"):
        stepped = whole.at(batch.em_step(parameters, point.sums, share))
        if not np.isfinite(stepped.value):
            return fresh.parameters
        gain = whole.merit(fresh) - whole.merit(stepped)
    # The search fits the noise of the draws too, which is no gain.
    n_free = n_parameters(whole, len(fresh.parameters["log_weights"]))
    noise = 2 * n_free / whole.n_observations
    return stepped.parameters if gain <= noise else fresh.parameters


def _is_chance(batch: Objective, point: Point) -> bool:
    """Apply a lenient score test, to the weights alone and to all the parameters."""
    shares = batch.rows.weights
    terms = point.gradient**2 * point.inverse_fisher / (shares @ shares)
    n_components = len(point.parameters["log_weights"])
    return all(
        part.sum() < 3 * len(part) + 20 * math.sqrt(len(part))
        for part in (terms[:n_components], terms)
    )


def _with_the_past(
    batch: Objective, parameters: Parameters, share: float, rng: np.random.Generator
) -> Objective:
    """Return the objective on the batch, and on draws weighted as the earlier rows."""
    rows = batch.rows
    size = max(_DRAWS_PER_COMPONENT, _DRAWS_PER_FEATURE * rows.X.shape[1])
    draws = batch.family.draw(parameters, size, rng)
    past = np.exp(parameters["log_weights"]).repeat(size) * ((1 - share) / size)
    weights = np.maximum(np.concatenate([past, share * rows.weights]), 1e-100)
    whole = Rows(np.vstack([*draws, rows.X]), weights, 1.0, rows.workers)
    return Objective(batch.family, whole, min(batch.n_observations, len(past)))
