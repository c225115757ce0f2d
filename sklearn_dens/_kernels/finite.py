"""A threaded scan for NaN and infinity."""

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers


def all_finite(array: FloatArray, workers: Workers) -> bool:
    """Return whether every element of a float64 array is finite."""
    values = array.ravel(order="K")
    scan = compiled("finite").all_finite
    return all(workers.map(lambda rows: scan(values[rows]), values.size, 0.2))
