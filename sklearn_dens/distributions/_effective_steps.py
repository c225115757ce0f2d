"""The step that a column has in effect, where people report round numbers.

Wages in cents may pile up on whole dollars. A ball that is narrower than such a heap
would owe its density to the ties.
"""

import numpy as np

from .._data.heaps import find_point_masses, heap_width
from .._data.resolution import distinct_values
from .._data.schema import Schema, check_resolution
from .._typing import FloatArray

_COVERED = 0.9  # of the weight outside point masses is in no heap wider than a step


def effective_steps(
    schema: Schema, X: FloatArray, weights: FloatArray | None, resolution: object
) -> FloatArray:
    """Return the schema's steps; one that is not given is widened to span its heaps."""
    steps = schema.resolution
    for j, given in enumerate(check_resolution(resolution, len(steps))):
        if given is None and (weights is not None or schema.n_values[j] < len(X)):
            values, counts = distinct_values(X[:, j], weights)
            others = ~np.isin(values, find_point_masses(values, counts))
            width = heap_width(values[others], counts[others], _COVERED)
            steps[j] = max(steps[j], width)
    return steps
