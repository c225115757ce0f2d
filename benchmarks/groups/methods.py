"""The questions to a distribution and the methods for real tables, small and large.

Most have no peer, so these rows have no target: they show what each call costs. An
answer is checked against the model's own draws, or against another way to get it.
"""

from functools import cache, partial

import numpy as np
import oracles
import tables
from datasets import label, shape, sized
from harness import Case
from scipy import stats
from studies.frames import with_gaps

import sklearn_dens

SIZES = 300, 20_000
N_QUERIES, N_DRAWS = 300, 20_000
BY_DRAWS = 0.04  # their noise, and half a step of a rounded column
DENSITIES = {
    "ParzenKDE": sklearn_dens.ParzenKDE,
    "GradientGMM": partial(sklearn_dens.GradientGMM, 8, random_state=0),
    "HistogramDensity": sklearn_dens.HistogramDensity,
    "TransformedDensity": sklearn_dens.TransformedDensity,
    "TableDensity": partial(sklearn_dens.TableDensity, random_state=0),
}


def weather(n):
    """Return temperature, humidity and pressure: rows to fit, and queries."""
    X = tables.standardised("weather")[:, [0, 2, 4]]
    return X[: sized(n)], X[-N_QUERIES:]


def case(work, X, ours, error, tolerance):
    work = f"{work}; {shape(X)}"
    return Case(work, ours, {}, error, tolerance, 8 * X.size, patience=0.08)


def near(expected):
    return partial(oracles.gap, expected=expected)


# Each question takes a distribution, queries and draws, and returns a call, the error
# of its answer and the tolerance.
def cdf(joint, queries, draws):
    expected = [(draws <= row).all(axis=1).mean() for row in queries]
    return partial(joint.cdf, queries), near(expected), BY_DRAWS


def probability(joint, queries, draws):
    low, high = np.array([-1, -np.inf, 0]), np.array([1, 0.5, np.inf])
    expected = ((low <= draws) & (draws <= high)).all(axis=1).mean()
    return partial(joint.probability, low, high), near(expected), BY_DRAWS


def sf(joint, queries, draws):
    expected = [(draws[:, 0] > x).mean() for x in queries[:, 0]]
    return lambda: joint.marginal([0]).sf(queries[:, :1]), near(expected), BY_DRAWS


def quantile_gap(values, draws, levels):
    """Return how far the levels lie outside the steps of the draws' cdf at values."""
    column, values = np.sort(draws[:, 0]), np.ravel(values)
    below, up_to = np.searchsorted(column, [values - 1e-9, values + 1e-9]) / len(column)
    return max(0, np.max(below - levels), np.max(levels - up_to))


def ppf(joint, queries, draws):
    levels = np.linspace(0.01, 0.99, len(queries))
    error = partial(quantile_gap, draws=draws, levels=levels)
    return lambda: joint.marginal([0]).ppf(levels), error, BY_DRAWS


def interval(joint, queries, draws):
    error = partial(quantile_gap, draws=draws, levels=[0.05, 0.95])
    return lambda: joint.marginal([0]).interval(0.9), error, BY_DRAWS


def covariance(joint, queries, draws):
    tame = draws[abs(draws).max(axis=1) < 8, :2]  # moments leave out the far tail
    return lambda: joint.marginal([0, 1]).covariance, near(np.cov(tame.T)), 0.1


def conditional(joint, queries, draws):
    row = draws[:1]
    expected = joint.logpdf(row) - joint.marginal([0]).logpdf(row[:, :1])

    def error(rest):
        return oracles.gap(rest.logpdf(row[:, 1:]), expected)

    return partial(joint.conditional, [0], row[0, :1]), error, 1e-6


def conditional_mean(joint, queries, draws):
    given = draws[: len(queries), :1]
    expected = [joint.conditional([0], value).mean for value in given[:3]]

    def error(means):
        return oracles.gap(means[:3], expected)

    return partial(joint.conditional_mean, [0], given), error, 1e-3


def region(joint, queries, draws):
    def error(found):
        return abs(found.contains(draws[:5000, :2]).mean() - 0.9)

    return lambda: joint.marginal([0, 1]).region(0.9), error, BY_DRAWS


def modes(joint, queries, draws):
    """Return a call whose first mode must be as high as the highest draw."""
    pair = joint.marginal([0, 1])
    highest = pair.logpdf(draws[:2000, :2]).max()

    def error(found):
        return highest - pair.logpdf(found[:1])[0]

    return lambda: joint.marginal([0, 1]).modes(), error, 1e-6


QUESTIONS = [cdf, probability, sf, ppf, interval, covariance]
QUESTIONS += [conditional, conditional_mean, region, modes]


@cache
def fitted(name, n):
    model = DENSITIES[name]().fit(weather(n)[0])
    return model, model.sample(N_DRAWS, random_state=0)


def asking(name, question, n):
    (X, queries), (model, draws) = weather(n), fitted(name, n)
    work = f"{name}().distribution_.{question.__name__}"
    return case(work, X, *question(model.distribution_, queries, draws))


def draws_case(work, X, ours, reference):
    tolerance = BY_DRAWS + oracles.draws_tolerance(min(len(X), len(reference)))
    return case(
        work, X, ours, partial(oracles.draws_gap, reference=reference), tolerance
    )


def fit_and_sample(name, n):
    X, _ = weather(n)

    def ours():
        return DENSITIES[name]().fit(X).sample(len(X), random_state=0)

    return draws_case(f"{name}(), fit and sample", X, ours, X)


def fit_with_gaps(estimator, n):
    """Return a case whose error is in the means, which gaps at random leave alone."""
    X, _ = weather(n)
    gappy = with_gaps(X, 0.2)

    def error(model):
        return oracles.gap(model.distribution_.mean, X.mean(axis=0))

    work = f"{type(estimator()).__name__}, fit with a fifth missing"
    return case(work, X, lambda: estimator().fit(gappy), error, 2 / np.sqrt(len(X)))


@cache
def diamonds(n):
    frame = tables.read("ggplot2/diamonds").sample(sized(n), random_state=0)
    return frame, sklearn_dens.TableDensity(random_state=0).fit(frame)


def mixed_frame(method, n):
    frame, model = diamonds(n)
    given = {"cut": "Ideal"} if method == "sample_given" else None
    like = frame[frame["cut"] == "Ideal"] if given else frame

    def ours():
        fit = sklearn_dens.TableDensity(random_state=0).fit
        source = fit(frame) if method == "fit" else model
        return source.sample(len(frame), random_state=0, given=given)[
            ["carat", "depth"]
        ]

    work = f"TableDensity().{method}, a mixed frame"
    return draws_case(work, frame, ours, like[["carat", "depth"]])


def imputing(strategy, n):
    X, _ = weather(n)
    gappy = with_gaps(X, 0.2)
    model = sklearn_dens.DensityImputer(strategy=strategy, random_state=0).fit(gappy)

    def error(filled):
        """Return the RMSE; for a column's mean it is 1, and for its draws 1.41."""
        return np.sqrt(np.mean((filled - X)[np.isnan(gappy)] ** 2))

    work = f'DensityImputer(strategy="{strategy}").transform'
    tolerance = 1.5 if strategy == "draw" else 1.1
    return case(work, X, partial(model.transform, gappy), error, tolerance)


@cache
def regressor(n):
    X, _ = weather(n)
    return sklearn_dens.DensityRegressor(random_state=0).fit(X[:, 1:], X[:, 0])


def regressing(method, n):
    rows, _ = weather(n)
    X, y = rows[:, 1:], rows[:, 0]
    noise = BY_DRAWS + 2 / np.sqrt(len(X))
    flat = stats.norm.logpdf(y).mean()  # of a model that ignores X
    arguments, error = {
        "predict": ((), lambda means: np.std(y - means) - y.std()),
        "predict_interval": (
            (0.9,),
            lambda ends: abs(np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])) - 0.9),
        ),
        "log_likelihood": ((y,), lambda scores: flat - scores.mean()),
        "sample": ((1, 0), partial(oracles.draws_gap, reference=y)),
    }[method]
    call = partial(getattr(regressor(n), method), X, *arguments)
    return case(f"DensityRegressor().{method}", rows, call, error, noise)


def explaining(n):
    """Return a case whose error is the share of spoilt cells that escape blame."""
    X, queries = weather(n)
    model = sklearn_dens.DensityOutlierDetector().fit(X)
    spoilt = queries + np.array([0, 0, 10])

    def error(blame):
        return np.mean(blame.argmax(axis=1) != 2)

    work = f"DensityOutlierDetector().explain of {len(queries)} rows"
    return case(work, X, partial(model.explain, spoilt), error, 0.1)


def graph(n):
    X, _ = weather(n)
    expected = oracles.neighbor_distances(X, X[:50], 6)[:, -1]  # a row is its own

    def ours():
        return sklearn_dens.NeighborsTransformer().fit_transform(X)

    def error(found):
        return oracles.gap(found[:50].max(axis=1).toarray(), expected)

    return case("NeighborsTransformer().fit_transform", X, ours, error, 1e-11)


def sphere(n):
    """Return a case whose error is the KL divergence from the true density."""
    truth = stats.vonmises_fisher([0.6, 0, 0.8], 20, seed=0)
    x, y, z = (points := truth.rvs(2 * sized(n))).T
    X, queries = np.split(np.column_stack([np.arcsin(z), np.arctan2(y, x)]), 2)
    best = truth.logpdf(points[len(X) :]).mean()

    def ours():
        return sklearn_dens.ParzenKDE(metric="haversine").fit(X).score_samples(queries)

    work = 'ParzenKDE(metric="haversine"), fit and score'
    return case(work, X, ours, lambda scores: abs(best - scores.mean()), 0.15)


def builders():
    for name in DENSITIES:
        yield f"{name}.fit", partial(fit_and_sample, name)
        for question in QUESTIONS:
            yield f"{name}.{question.__name__}", partial(asking, name, question)
    yield "GaussianDensity.gaps", partial(fit_with_gaps, sklearn_dens.GaussianDensity)
    yield "GradientGMM.gaps", partial(fit_with_gaps, DENSITIES["GradientGMM"])
    for method in ("fit", "sample", "sample_given"):
        yield f"TableDensity.frame.{method}", partial(mixed_frame, method)
    for strategy in ("mean", "median", "draw"):
        yield f"DensityImputer.{strategy}", partial(imputing, strategy)
    for method in ("predict", "predict_interval", "log_likelihood", "sample"):
        yield f"DensityRegressor.{method}", partial(regressing, method)
    yield "DensityOutlierDetector.explain", explaining
    yield "NeighborsTransformer.fit_transform", graph
    yield "ParzenKDE.haversine", sphere


def rows():
    for name, build in builders():
        for n in SIZES:
            yield f"methods/{name}/{label(n)}", partial(build, n)
