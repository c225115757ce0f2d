"""Models in many settings. Run this file to store them in the current format."""

import pickle
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stored_models import FOLDER, answers

import sklearn_dens as dens
from sklearn_dens._persistence import FORMAT_VERSION

RNG = np.random.default_rng(0)
Y = np.arange(240) % 3
CLEAN = RNG.normal(size=(240, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]
CLEAN += 4 * Y[:, None]
TABLES = {
    "clean": CLEAN,
    "line": CLEAN[:, :1],
    "rounded": (CLEAN[:, :2] / 2).round(),
    "positive": np.abs(CLEAN[:, :2]),
    "constant": np.column_stack([CLEAN[:, :2], np.full(240, 7.0)]),
    "collinear": np.column_stack([CLEAN[:, :2], CLEAN[:, :2].sum(axis=1)]),
    "frame": pd.DataFrame(CLEAN[:, :2], columns=["a", "b"]),
    "counts": RNG.poisson(3, (240, 2)),
    "labels": np.array(["a", "b", "c"])[RNG.integers(3, size=(240, 2))],
}
WEIGHTS = RNG.integers(4, size=240)


def densities():
    """Yield unfitted densities, each with the names of the tables to fit."""
    numeric = "clean line rounded constant frame"
    for rule in ("loo", "scott", "silverman", "sj"):
        yield dens.ParzenKDE(rule), numeric
    for kernel in ("epanechnikov", "exponential", "box"):
        yield dens.ParzenKDE("scott", kernel), "clean"
        yield dens.ParzenKDE("scott", kernel, bounds=(0, None)), "positive"
    yield dens.ParzenKDE("loo", bounds=[(0, 20), None], period=[None, 5]), "positive"
    yield dens.ParzenKDE("scott", constant_scale=3), "constant"
    yield dens.ParzenKDE([[1, 0.3], [0.3, 1]]), "frame"
    for k in ("auto", 1):
        yield dens.KNNDensity(k), numeric
    yield dens.HistogramDensity(), numeric
    yield dens.HistogramDensity(5, range=(-9, 20)), "clean"
    for kind in ("full", "diag", "spherical"):
        yield dens.GaussianDensity(kind), "clean constant collinear"
    yield dens.GaussianDensity(ddof=1, shrinkage=0.2, step_size=0.01), "frame"
    for kind in ("full", "tied", "diag", "spherical"):
        yield dens.GradientGMM("auto", kind, random_state=0), "clean rounded"
        yield dens.GradientGMM(3, kind, random_state=0), "constant collinear"
    yield dens.GradientGMM(random_state=0), "frame constant"
    yield dens.GradientGMM(3, solver="sgd", batch_size=32, random_state=0), "frame"
    for k in (1, 3, "auto"):
        yield dens.VonMisesFit(k, 14, random_state=0), "line rounded constant"
    yield dens.DiscreteDensity(alpha=0.5, n_categories=9), "labels counts"
    yield dens.DiscreteDensity("poisson"), "counts"
    yield dens.DiscreteDensity("binomial", 20), "counts"


def wrappers():
    """Yield unfitted estimators that take labels, with the tables to fit."""
    search = GridSearchCV(dens.ParzenKDE(), {"bandwidth": [0.3, 1]}, cv=2)
    for wrapper in (dens.DensityClassifier, dens.DensityOutlierDetector):
        yield wrapper(), "clean rounded constant frame"
        yield wrapper(dens.KNNDensity()), "clean"
        yield wrapper(dens.HistogramDensity()), "line"
        yield wrapper(dens.DiscreteDensity()), "labels"
        yield wrapper(make_pipeline(PCA(2), dens.GaussianDensity())), "clean"
        yield wrapper(make_pipeline(StandardScaler(), dens.ParzenKDE("sj"))), "frame"
        yield wrapper(search), "line"
    yield dens.KNNClassifier(7, "distance"), "clean rounded frame"


def queries(table):
    """Return rows near those of a table."""
    rows = TABLES[table][5:65:5]
    return rows if table in ("counts", "labels") else rows + 0.125


def fit(model, table, how):
    """Fit by one call, with weights, or as a stream of a few or of many rows."""
    X = TABLES[table]
    if how in ("plain", "weighted"):
        weights = {"sample_weight": WEIGHTS} if how == "weighted" else {}
        return model.fit(X, Y, **weights)
    for start in range(0, 18, 6) if how == "few" else [0, 0, 0, 0]:
        model.partial_fit(X[start : start + (6 if how == "few" else len(X))])
    return model


def cases():
    """Yield each unfitted estimator, with its table and the way to fit it."""
    for model, tables in [*densities(), *wrappers()]:
        first, *others = tables.split()
        for table in [first, *others]:
            yield clone(model), table, "plain"
        if "GridSearchCV" not in repr(model):
            yield clone(model), first, "weighted"
        if hasattr(model, "partial_fit"):
            for table in [first, *others[:1]]:
                yield clone(model), table, "few"
                yield clone(model), table, "many"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    records = [
        (fit(model, table, how), table, how, answers(model, queries(table)))
        for model, table, how in cases()
    ]
    with open(FOLDER / f"format_{FORMAT_VERSION}_settings.pickle", "xb") as file:
        pickle.dump(records, file, protocol=4)
