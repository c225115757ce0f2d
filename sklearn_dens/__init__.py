"""Fast, accurate density estimation for scikit-learn."""

from importlib.metadata import version as _version

from . import _format_1 as _format_1
from . import distributions as distributions
from ._circular.encoder import CircularEncoder
from ._circular.estimator import VonMisesFit
from ._compose.classifier import DensityClassifier
from ._compose.detector import DensityOutlierDetector
from ._compose.imputer import DensityImputer
from ._compose.regressor import DensityRegressor
from ._compose.transformed import TransformedDensity
from ._compose.units import log_likelihood
from ._discrete.estimator import DiscreteDensity
from ._gaussian.estimator import GaussianDensity
from ._histogram.estimator import HistogramDensity
from ._kde.estimator import ParzenKDE
from ._mixture.gradient_gmm import GradientGMM
from ._neighbors.classifier import KNNClassifier
from ._neighbors.density import KNNDensity
from ._neighbors.transformer import NeighborsTransformer
from ._persistence import restore as _restore  # noqa: F401
from ._table.estimator import TableDensity

__version__ = _version("sklearn-dens")

__all__ = [
    "CircularEncoder",
    "DensityClassifier",
    "DensityImputer",
    "DensityOutlierDetector",
    "DensityRegressor",
    "DiscreteDensity",
    "GaussianDensity",
    "GradientGMM",
    "HistogramDensity",
    "KNNClassifier",
    "KNNDensity",
    "NeighborsTransformer",
    "ParzenKDE",
    "TableDensity",
    "TransformedDensity",
    "VonMisesFit",
    "log_likelihood",
]
