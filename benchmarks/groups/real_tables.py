"""R1 to R8: real tables, default settings and small data; and how default fits grow."""

from dataclasses import replace
from functools import partial

import datasets
import numpy as np
import oracles
import tables
from datasets import blobs, photograph, real, rounded, shape, sized, split
from harness import FASTEST, Case, Peer
from scipy.optimize import brentq
from scipy.stats import gaussian_kde
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from studies import frames

import sklearn_dens

from . import neighbors, untuned

LARGE = "diamonds", "flights"
BIC_A_ROW = {"diamonds": -10.48, "flights": 0.87}  # of an exhaustive search
N_CHECKED = 500
LOSS_ALLOWED = np.log(1.25)  # on one table; quality.py judges the mean of many


def search(name, target):
    case = neighbors.search_case(*real(name), k=10)
    peer = "pykdtree" if tables.standardised(name).shape[1] < 10 else "faiss"
    chosen = {peer: case.peers[peer]} if peer in case.peers else case.peers
    for each in chosen.values():
        each.slow = False
    return replace(case, peers=chosen, targets={FASTEST: target})


def shortfall_from_scipy(X, queries):
    """Return the error of log densities: the nats a row lost to gaussian_kde."""
    floor = gaussian_kde(X.T).logpdf(queries[:N_CHECKED].T).mean()
    return lambda scores: floor - scores[:N_CHECKED].mean()


def default_kde(name):
    X, queries = real(name)
    few = queries[:1000]
    peer = Peer(
        lambda: gaussian_kde(X.T).pdf(few.T), len(queries) / len(few), checked=False
    )
    return Case(
        work=f"ParzenKDE(), search, fit and score; {shape(X, queries)}",
        ours=lambda: sklearn_dens.ParzenKDE().fit(X).score_samples(queries),
        peers={"gaussian_kde, estimated": peer},
        error=shortfall_from_scipy(X, queries),
        tolerance=0,
        input_bytes=X.nbytes + queries.nbytes,
        targets={FASTEST: 20},
    )


def fixed_kde(d, kind, target):
    return replace(untuned.kde(d, kind), targets={FASTEST: target})


def carat_depth_price(n, d):
    return tables.standardised("diamonds")[:n, [0, 1, 3]]


def one_mixture(X):
    fit = partial(GaussianMixture(8, random_state=0).fit, X)
    return {"one GaussianMixture(8)": Peer(fit, checked=False)}


def fitting(work, estimator, X, queries):
    """Return the fit of a density, so far without peers."""
    shortfall = shortfall_from_scipy(X[~np.isnan(X).any(axis=1)], queries)
    return Case(
        work=f"{work}, fit; {shape(X)}",
        ours=lambda: estimator().fit(X),
        peers={},
        error=lambda model: shortfall(model.score_samples(queries[:N_CHECKED])),
        tolerance=0,
        input_bytes=X.nbytes,
    )


def kde_fit(X, queries):
    return fitting("ParzenKDE()", sklearn_dens.ParzenKDE, X, queries)


def mixture_fit(X, queries):
    estimator = partial(sklearn_dens.GradientGMM, "auto", random_state=0)
    return fitting('GradientGMM("auto")', estimator, X, queries)


def table_fit(X, queries):
    estimator = partial(sklearn_dens.TableDensity, random_state=0)
    return fitting("TableDensity()", estimator, X, queries)


def automatic_mixture(name):
    X, queries = real(name)

    def excess_bic(model):
        k, d = model.means_.shape
        penalty = (k * (d + 1) * (d + 2) / 2 - 1) * np.log(len(X)) / len(X)
        return penalty - 2 * oracles.mixture(model, X).mean() - BIC_A_ROW[name]

    case = replace(
        mixture_fit(X, queries), peers=one_mixture(X), targets={FASTEST: 0.5}
    )
    shrunk = datasets.scale != 1  # then the recorded BIC does not apply
    return case if shrunk else replace(case, error=excess_bic, tolerance=0.05)


def detection(X, queries):
    """Return a case whose error is in the share of fresh rows that are flagged."""
    peer = LocalOutlierFactor(novelty=True, n_jobs=-1)
    flag = Peer(lambda: peer.fit(X).predict(queries), checked=False)
    return Case(
        work=f"DensityOutlierDetector(), fit and predict; {shape(X, queries)}",
        ours=lambda: sklearn_dens.DensityOutlierDetector().fit(X).predict(queries),
        peers={"LocalOutlierFactor": flag},
        error=lambda flags: abs(np.mean(flags == -1) - 0.05),
        tolerance=0.005 + 1 / np.sqrt(min(len(X), len(queries))),
        input_bytes=X.nbytes + queries.nbytes,
    )


def classification(X, queries):
    """Return a case whose error is the share of wrong labels, in an easy problem."""
    y, expected = X[:, 2] > 0, queries[:, 2] > 0
    return Case(
        work=f"DensityClassifier(), fit and predict; {shape(X, queries)}",
        ours=lambda: sklearn_dens.DensityClassifier().fit(X, y).predict(queries),
        peers={},
        error=lambda labels: np.mean(labels != expected),
        tolerance=0.1,
        input_bytes=X.nbytes + queries.nbytes,
    )


def complete_table(name):
    X, queries = real(name)
    return replace(table_fit(X, queries), peers=one_mixture(X), targets={FASTEST: 0.2})


def table_with_gaps(name):
    X, queries = real(name)
    allowed = Peer(table_fit(X, queries).ours, factor=3, checked=False, own=True)
    case = table_fit(frames.with_gaps(X, 0.1), queries)
    work = f"{case.work}, a tenth missing"
    return replace(case, work=work, peers={"3 x without gaps": allowed})


def bounded():
    """Return a case whose error is the KL divergence from the uniform density."""
    X, queries = np.random.default_rng(0).random((2, sized(10_000), 5))
    free = Peer(lambda: sklearn_dens.ParzenKDE().fit(X), checked=False, own=True)
    return Case(
        work=f"ParzenKDE(bounds=(0, 1)), fit; {shape(X)}, uniform",
        ours=lambda: sklearn_dens.ParzenKDE(bounds=(0, 1)).fit(X),
        peers={"ours, without bounds": free},
        error=lambda model: abs(model.score_samples(queries[:N_CHECKED]).mean()),
        tolerance=0.1,
        input_bytes=X.nbytes,
        targets={FASTEST: 0.33},
    )


def one_column(question):
    X, values = split(blobs, 100_000, 1_000, 1)
    scipy = gaussian_kde(X.T)
    bandwidth = np.sqrt(scipy.covariance.item())
    mass_below = partial(scipy.integrate_box_1d, -np.inf)

    def quantile(level):
        return brentq(lambda x: mass_below(x) - level, X.min() - 9, X.max() + 9)

    if question == "cdf":
        asked, plain, name = values, mass_below, "integrate_box_1d"
    else:
        asked, plain, name = np.linspace(0.001, 0.999, len(values)), quantile, "brentq"
    spots = slice(None, None, 50)
    few = asked.ravel()[spots]
    expected = [plain(each) for each in few]

    def ours():
        model = sklearn_dens.ParzenKDE(bandwidth).fit(X)
        return getattr(model.distribution_, question)(asked)

    factor = len(asked) / len(few)
    peer = Peer(lambda: [plain(each) for each in few], factor, checked=False)
    return Case(
        work=f"KDE, fit and {question}; {shape(X, values)}",
        ours=ours,
        peers={f"{name}, estimated": peer},
        error=lambda answer: oracles.gap(answer[spots], expected),
        tolerance=1e-7,
        input_bytes=X.nbytes,
        targets={FASTEST: 100},
    )


def held_out(name):
    return tables.held_out(tables.standardised(name)[: sized(tables.MOST_ROWS)])


def imputation(name):
    train, test = held_out(name)
    gappy = frames.with_gaps(test, 0.2)
    forest = RandomForestRegressor(30, n_jobs=-1, random_state=0)
    peer = IterativeImputer(forest, random_state=0)

    def fill(imputer):
        return imputer.fit(train).transform(gappy)

    return Case(
        work=f"DensityImputer(), fit and transform; {shape(train, test)}",
        ours=lambda: fill(sklearn_dens.DensityImputer(random_state=0)),
        peers={"IterativeImputer, forests": Peer(partial(fill, peer))},
        error=lambda filled: np.log(np.linalg.norm(filled - test)),
        error_origin="IterativeImputer, forests",
        tolerance=LOSS_ALLOWED,
        input_bytes=train.nbytes + test.nbytes,
        targets={FASTEST: 2},
    )


def regression(name):
    train, test = held_out(name)
    job = train[:, :-1], train[:, -1], test[:, :-1]
    return Case(
        work=f"DensityRegressor(), fit and 5 quantiles; {shape(train, test)}",
        ours=partial(frames.density_quantiles, *job),
        peers={"5 boosted models": Peer(partial(frames.boosted_quantiles, *job))},
        error=lambda quantiles: np.log(frames.pinball_loss(test[:, -1], quantiles)),
        error_origin="5 boosted models",
        tolerance=LOSS_ALLOWED,
        input_bytes=train.nbytes + test.nbytes,
        targets={FASTEST: 2},
    )


GROWING = {
    "kde": kde_fit,
    "mixture": mixture_fit,
    "table": table_fit,
    "detector": detection,
    "classifier": classification,
}


def growth(build):
    X = tables.standardised("flights")
    small, large = (build(X[: sized(n)], X[-N_CHECKED:]) for n in (10**4, 10**5))
    allowed = Peer(small.ours, factor=15, checked=False, own=True)
    return replace(large, peers={"15 x a tenth of the rows": allowed})


def rows():
    for name in (*LARGE, "pixels", "patches"):
        yield f"R1/{name}", partial(search, name, target=4)
    for name in ("penguins", "quakes", "digits"):
        yield f"R1/{name}", partial(search, name, target=1.2)
    yield "R2/S1/diamonds", partial(fixed_kde, 3, carat_depth_price, target=15)
    for kind in (rounded, photograph):
        for d in (1, 2):
            yield f"R2/S1/{kind.__name__}/d{d}", partial(fixed_kde, d, kind, target=10)
    for name in LARGE:
        yield f"R2/default/{name}", partial(default_kde, name)
        yield f"R3/{name}", partial(automatic_mixture, name)
        yield f"R4/{name}", lambda name=name: detection(*real(name))
        yield f"R5/complete/{name}", partial(complete_table, name)
        yield f"R5/gaps/{name}", partial(table_with_gaps, name)
        yield f"R8/impute/{name}", partial(imputation, name)
        yield f"R8/quantiles/{name}", partial(regression, name)
    yield "R6", bounded
    for question in ("cdf", "ppf"):
        yield f"R7/{question}", partial(one_column, question)
    for name, build in GROWING.items():
        yield f"growth/{name}", partial(growth, build)
