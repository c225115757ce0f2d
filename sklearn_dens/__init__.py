"""Fast, accurate density estimation for scikit-learn."""

from importlib import import_module
from typing import Any

_MODULES = {
    "CircularEncoder": "._estimators.circular_encoder",
    "DensityClassifier": "._estimators.density_classifier",
    "DensityOutlierDetector": "._estimators.density_outlier_detector",
    "DiscreteDensity": "._estimators.discrete_density",
    "GaussianDensity": "._estimators.gaussian_density",
    "GradientGMM": "._estimators.gradient_gmm",
    "HistogramDensity": "._estimators.histogram_density",
    "KNNClassifier": "._estimators.knn_classifier",
    "KNNDensity": "._estimators.knn_density",
    "ParzenKDE": "._estimators.parzen_kde",
    "VonMisesFit": "._estimators.von_mises_fit",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name], __name__), name)
