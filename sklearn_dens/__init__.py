"""Fast, accurate density estimation for scikit-learn."""

from importlib.metadata import version as _version

from . import distributions as distributions
from ._estimators.circular_encoder import CircularEncoder
from ._estimators.density_classifier import DensityClassifier
from ._estimators.density_outlier_detector import DensityOutlierDetector
from ._estimators.discrete_density import DiscreteDensity
from ._estimators.gaussian_density import GaussianDensity
from ._estimators.gradient_gmm import GradientGMM
from ._estimators.histogram_density import HistogramDensity
from ._estimators.knn_classifier import KNNClassifier
from ._estimators.knn_density import KNNDensity
from ._estimators.parzen_kde import ParzenKDE
from ._estimators.von_mises_fit import VonMisesFit

__version__ = _version("sklearn-dens")

__all__ = [
    "CircularEncoder",
    "DensityClassifier",
    "DensityOutlierDetector",
    "DiscreteDensity",
    "GaussianDensity",
    "GradientGMM",
    "HistogramDensity",
    "KNNClassifier",
    "KNNDensity",
    "ParzenKDE",
    "VonMisesFit",
]
