"""Models to store in each format. Run this file to write the current format's."""

import pickle
from pathlib import Path

import numpy as np
from problems import Asinh
from scipy.sparse import issparse

import sklearn_dens as dens
from sklearn_dens import distributions
from sklearn_dens._persistence import FORMAT_VERSION

FOLDER = Path(__file__).parent / "stored"
METHODS = [
    "logpdf",
    "score_samples",
    "predict",
    "predict_proba",
    "decision_function",
    "kneighbors",
    "transform",
]


def answers(model, X):
    """Return what the model says of X, before and after it learns from X."""
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    if issparse(found.get("transform")):
        found["transform"] = found["transform"].toarray()
    if hasattr(model, "predict_quantiles"):
        found["predict_quantiles"] = model.predict_quantiles(X, [0.1, 0.9])
    elif hasattr(model, "sample"):
        draws = model.sample(3, random_state=0)
        found["sample shape"] = np.shape(draws[0] if type(draws) is tuple else draws)
    if hasattr(model, "score_leave_one_out"):
        found["score_leave_one_out"] = model.score_leave_one_out()
    if hasattr(model, "score_samples") and not hasattr(model, "classes_"):
        found["score"] = model.score(X) if hasattr(model, "score") else 0
    if hasattr(model, "partial_fit"):
        updated = pickle.loads(pickle.dumps(model)).partial_fit(X)
        found["partial_fit"] = updated.score_samples(X)
    return found


def examples():
    """Yield each model, with rows to ask it about."""
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = rng.uniform(0, 2, (40, 2)) + 3 * y[:, None]
    weights = rng.integers(3, size=40) + 0.5
    counts = rng.multinomial(4, [0.4, 0.6], 40)
    for model in [
        dens.ParzenKDE(),
        dens.ParzenKDE([[1, 0.5], [0.5, 2]], "epanechnikov"),
        dens.ParzenKDE(1, "box", bounds=[(0, 6), None], period=[None, 6]),
        dens.ParzenKDE("loo"),
        dens.ParzenKDE(bounds=(0, None)),
        dens.TransformedDensity(),
        dens.TransformedDensity(dens.GaussianDensity(), "log"),
        dens.TransformedDensity(dens.GaussianDensity(), Asinh()),
        dens.GradientGMM(2, "VEV", random_state=0),
        dens.KNNDensity(),
        dens.HistogramDensity(),
        *(dens.GaussianDensity(kind) for kind in ("full", "diag", "spherical")),
        dens.GaussianDensity(step_size=0.1),
        *(
            dens.GradientGMM(2, kind, random_state=0)
            for kind in ("full", "tied", "diag", "spherical")
        ),
        dens.VonMisesFit(period=6),
        dens.VonMisesFit(2, period=6, random_state=0),
    ]:
        yield model.fit(X, sample_weight=weights), X[:4] + 0.01
    streamed = dens.GradientGMM(2, random_state=0).fit(X).partial_fit(X[:5] + 0.1)
    yield streamed, X[:4] + 0.01
    piled = np.where(y[:, None], X, 0)
    yield dens.KNNDensity().fit(piled), piled[:4]
    globe = dens.ParzenKDE(metric="haversine", period=360).fit(10 * X)
    yield globe, 10 * X[:4] + 0.1
    yield dens.KNNClassifier().fit(X, y), X[:4] + 1.4
    yield dens.KNNClassifier(metric="mahalanobis").fit(X, y), X[:4] + 1.4
    yield dens.NeighborsTransformer(metric="cosine").fit(X), X[:4]
    yield dens.DensityClassifier().fit(X, y), X[:4] + 1.4
    yield dens.DensityOutlierDetector().fit(X), X[:4] + 1.4
    yield dens.CircularEncoder(6).fit(X), X[:4]
    labels = np.array(["a", "b", "c", "d", "e"])[counts]
    yield dens.DiscreteDensity().fit(labels), labels[:4]
    table = np.hstack([X.round(1), counts[:, :1], labels[:, :1]], dtype=object)
    table[::7, 0], table[1::9, 3] = np.nan, None
    mixed = dens.TableDensity({1: {"period": 6}}, 0).fit(table)
    yield mixed, table[:4]
    yield mixed.distribution_, table[:4]
    gaps = table[:, :3].astype(float)
    yield dens.GradientGMM(2, random_state=0).fit(gaps[:, :2]), gaps[:4, :2]
    yield dens.DensityImputer(dens.GaussianDensity()).fit(gaps), gaps[:8]
    yield dens.DensityRegressor(random_state=0).fit(table, y + X[:, 0]), table[:4]
    yield dens.DensityOutlierDetector().fit(table), table[:4]
    yield dens.DiscreteDensity("bernoulli").fit(counts > 1), counts[:4] > 1
    for family in ("binomial", "multinomial"):
        yield dens.DiscreteDensity(family, 4).fit(counts), counts[:4]
    yield dens.DiscreteDensity("poisson").fit(counts), counts[:4]

    gaussian = distributions.Gaussian([0, 1], [[2, 1], [1, 2]])
    for distribution in [
        gaussian,
        distributions.Mixture([1, 3], [gaussian, distributions.Gaussian([4, 4], 1)]),
        distributions.VonMises([0, 1], [2, 3], 6),
        distributions.Bernoulli([0.3, 0.6]),
        distributions.Binomial(4, [0.3, 0.6]),
        distributions.Categorical([0.3, 0.7]),
        distributions.Multinomial(4, [0.3, 0.7]),
        distributions.Poisson([2, 3]),
        distributions.KernelMixture(X, [0.5, 1], weights, bounds=(0, None)),
        distributions.Histogram([[0, 1, 3]], [0, 1], [1, 3]),
        distributions.NearestNeighbor(X, 3),
        distributions.StudentT([0, 1], [[2, 1], [1, 2]], 3),
        distributions.Product([gaussian, distributions.Poisson(2)], [[2, 0], [1]]),
        distributions.Transformed(gaussian, ["log", ("asinh", 1, 2)]).with_names("ab"),
        distributions.ChangeOfVariables(gaussian, [Asinh()], X[:4]),
        globe.distribution_,
    ]:
        yield distribution, distribution.sample(4, random_state=0)


if __name__ == "__main__":
    records = [(model, X, answers(model, X)) for model, X in examples()]
    with open(FOLDER / f"format_{FORMAT_VERSION}.pickle", "xb") as file:
        pickle.dump(records, file, protocol=4)
