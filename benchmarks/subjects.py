"""Each estimator with its methods, data, peer and oracle."""

from collections.abc import Callable
from dataclasses import dataclass, field

import counterparts as plain
import datasets
from scipy import stats

import sklearn_dens as ours

DENSITY = "fit score_samples score sample"
STREAM = f"{DENSITY} partial_fit"
MIXTURE = f"{STREAM} bic aic predict predict_proba"


@dataclass
class Subject:
    """`make` and `peer` take the training rows and return unfitted models."""

    make: Callable
    peer: Callable
    methods: str
    kind: Callable = datasets.three_clusters
    n_columns: int = 2
    # Of our fitted model, rows and labels. By default, the peer fitted to them.
    oracle: Callable | None = None
    probe: str = "score_samples"  # the method by which a fit is checked
    max_queries: Callable = lambda n: n
    keeps_rows: bool = False  # so weights slow its queries, and its fit is lazy
    # Where `score` is of a proper version, and the oracle's of the textbook one.
    tolerances: dict[str, float] = field(default_factory=dict)


def histogram(n_columns, bins):
    return Subject(
        lambda X: ours.HistogramDensity(bins),
        lambda X: plain.Histogram(bins),
        STREAM,
        n_columns=n_columns,
        tolerances={"score": 0.03},
    )


def discrete(family, peer, kind=datasets.counts, n_columns=3, **options):
    return Subject(
        lambda X: ours.DiscreteDensity(family, **options),
        lambda X: peer(),
        STREAM,
        kind,
        n_columns,
        tolerances={"score": 0.03},
    )


def counts(family, parameters):
    return lambda: plain.Counts(family, parameters)


def outlier_oracle(model, X, y):
    oracle = plain.GaussianOutliers().fit(X)
    oracle.offset_ = model.offset_  # it depends on the folds
    return oracle


SUBJECTS = {
    "ParzenKDE": Subject(
        lambda X: ours.ParzenKDE(datasets.usual_bandwidth(X)),
        lambda X: plain.SklearnKDE(bandwidth=datasets.usual_bandwidth(X)),
        f"{DENSITY} score_leave_one_out",
        oracle=lambda model, X, y: plain.DirectKDE(model.bandwidth).fit(X),
        max_queries=lambda n: 4_000_000 // n,
        keeps_rows=True,
    ),
    "KNNDensity": Subject(
        lambda X: ours.KNNDensity(10),
        lambda X: plain.Neighbors(10),
        f"{DENSITY} score_leave_one_out kneighbors",
        max_queries=lambda n: 50_000,
        keeps_rows=True,
        tolerances={"score": 0.5},
    ),
    "KNNClassifier": Subject(
        lambda X: ours.KNNClassifier(5),
        lambda X: plain.SklearnVotes(5, n_jobs=-1 if len(X) > 10**4 else None),
        "fit predict predict_proba score kneighbors",
        oracle=lambda model, X, y: plain.Votes(5).fit(X, y),
        probe="predict_proba",
        max_queries=lambda n: 50_000,
        keeps_rows=True,
    ),
    "GaussianDensity": Subject(
        lambda X: ours.GaussianDensity(),
        lambda X: plain.Gaussian(),
        f"{STREAM} bic aic mahalanobis",
        datasets.correlated,
        n_columns=4,
    ),
    "GradientGMM": Subject(
        lambda X: ours.GradientGMM(3, random_state=0),
        lambda X: plain.SklearnMixture(3, random_state=0),
        f"{MIXTURE} fit_predict",
        oracle=lambda model, X, y: plain.DirectMixture(model),
    ),
    "VonMisesFit": Subject(
        lambda X: ours.VonMisesFit(),
        lambda X: plain.VonMises(),
        MIXTURE,
        datasets.angles,
        n_columns=1,
    ),
    "HistogramDensity-d1": histogram(1, bins=50),
    "HistogramDensity-d2": histogram(2, bins=30),
    "DiscreteDensity-categorical": discrete(
        "categorical", plain.Categories, n_columns=1
    ),
    "DiscreteDensity-bernoulli": discrete(
        "bernoulli", counts(stats.bernoulli, lambda m: [m]), datasets.coin_flips
    ),
    "DiscreteDensity-binomial": discrete(
        "binomial", counts(stats.binom, lambda m: [20, m / 20]), n_trials=20
    ),
    "DiscreteDensity-poisson": discrete(
        "poisson", counts(stats.poisson, lambda m: [m]), datasets.arrivals
    ),
    "DiscreteDensity-multinomial": discrete(
        "multinomial",
        counts(stats.multinomial, lambda m: [20, m / m.sum()]),
        datasets.count_vectors,
    ),
    "CircularEncoder": Subject(
        lambda X: ours.CircularEncoder(),
        lambda X: plain.CosineAndSine(),
        "transform inverse_transform",
        datasets.angles,
        n_columns=1,
    ),
    "DensityClassifier": Subject(
        lambda X: ours.DensityClassifier(ours.GaussianDensity()),
        lambda X: plain.Bayes(plain.Gaussian),
        f"{DENSITY} predict predict_proba predict_log_proba",
        datasets.correlated,
        probe="predict_proba",
    ),
    "DensityOutlierDetector": Subject(
        lambda X: ours.DensityOutlierDetector(ours.GaussianDensity()),
        lambda X: plain.GaussianOutliers(),
        "fit score_samples decision_function predict",
        datasets.correlated,
        oracle=outlier_oracle,
    ),
}
