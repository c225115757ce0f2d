"""Tune, compare and sample densities on the iris measurements."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline

from sklearn_dens import (
    DensityClassifier,
    GaussianDensity,
    GradientGMM,
    HistogramDensity,
    KNNClassifier,
    KNNDensity,
    ParzenKDE,
    VonMisesFit,
)

iris = load_iris()
X, species = iris.data, iris.target
folds = KFold(5, shuffle=True, random_state=0)


def table(title, header, rows):
    print(f"\n{title}")
    for first, *rest in [header, *rows]:
        cells = (f"{c:>14}" if isinstance(c, str) else f"{c:14.3f}" for c in rest)
        print(f"  {first:<32}" + "".join(cells))


def compare(title, models, *data):
    scores = {name: cross_val_score(m, *data, cv=folds) for name, m in models.items()}
    rows = [(name, s.mean(), s.std()) for name, s in scores.items()]
    table(title, ("model", "mean", "sd of folds"), sorted(rows, key=lambda r: -r[1]))


def on_petals(density):
    """Return a pipeline for the density of petal length and width, in cm."""
    petals = make_column_transformer(("passthrough", [2, 3]))
    return Pipeline([("petals", petals), ("density", density)])


bandwidths = [0.05, 0.1, 0.15, 0.2, 0.3, 0.5]
search = GridSearchCV(
    on_petals(ParzenKDE()), {"density__bandwidth": bandwidths}, cv=folds
).fit(X)
best = search.best_estimator_["density"]
table(
    "Tuning a kernel estimate of petal size (held-out log-likelihood a flower)",
    ("bandwidth", "mean"),
    zip(
        [f"{h} cm" + "  <- best" * (h == best.bandwidth) for h in bandwidths],
        search.cv_results_["mean_test_score"],
        strict=True,
    ),
)

compare(
    "Every density scores on the same scale (higher is better)",
    {
        "ParzenKDE, tuned above": on_petals(best),
        "ParzenKDE, default": on_petals(ParzenKDE()),
        "KNNDensity": on_petals(KNNDensity()),
        "HistogramDensity": on_petals(HistogramDensity()),
        "GaussianDensity": on_petals(GaussianDensity()),
        "GradientGMM, chosen by BIC": on_petals(GradientGMM("auto", random_state=0)),
    },
    X,
)

tip_angles = np.degrees(2 * np.arctan(X[:, [3]] / X[:, [2]]))
compare(
    "Angles: the tip of a diamond of the petal's size, in degrees",
    {
        "VonMisesFit": VonMisesFit(period=360),
        "VonMisesFit, 2 components": VonMisesFit(2, period=360, random_state=0),
        "ParzenKDE, periodic": ParzenKDE(period=360),
    },
    tip_angles,
)

compare(
    "Naming the species (accuracy)",
    {"KNNClassifier": KNNClassifier(), "DensityClassifier": DensityClassifier()},
    X,
    species,
)

petals = best.sample(4, random_state=0)
table(
    "New petals from the tuned estimate",
    ("draw", "length, cm", "width, cm", "log density"),
    zip("1234", *petals.T, best.score_samples(petals), strict=True),
)
