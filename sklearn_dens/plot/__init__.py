"""Pictures of fitted densities, as scikit-learn's Display objects.

Drawing needs matplotlib, which the ``plot`` extra brings.
"""

from ._corner import CornerDisplay
from ._density import DensityDisplay
from ._ellipse import EllipseDisplay
from ._polar import PolarDensityDisplay
from ._selection import SelectionCurveDisplay

__all__ = [
    "CornerDisplay",
    "DensityDisplay",
    "EllipseDisplay",
    "PolarDensityDisplay",
    "SelectionCurveDisplay",
]
