"""Q1, Q2 and Q5: how well a default density describes rows that it has not seen."""

import math
from functools import partial

import numpy as np
import tables
from scipy.stats import gaussian_kde
from sklearn.mixture import GaussianMixture

import sklearn_dens

from .study import Check, Study

# Held-out mean log densities of R's densityMclust, which did not finish cancer in
# 150 s, and of the better of zuko's NSF and MAF flows, stopped early.
QUOTED = {
    "faithful": {"mclust": -4.06, "flow": -4.31},
    "quakes": {"mclust": -14.14, "flow": -14.08},
    "penguins": {"mclust": -15.16, "flow": -16.21},
    "crabs": {"mclust": -6.69, "flow": -8.18},
    "diamonds": {"mclust": -4.37, "flow": -4.85},
    "flights": {"mclust": -19.54, "flow": -19.92},
    "ais": {"mclust": -23.70, "flow": -27.91},
    "credit": {"mclust": -27.09, "flow": -27.26},
    "weather": {"mclust": -15.22, "flow": -15.24},
    "stocks": {"mclust": 14.46, "flow": 13.96},
    "wine": {"mclust": -22.30, "flow": -21.64},
    "cancer": {"flow": 31.63},
}
# By family and number of rows: the target total variation, and the best peer's.
KNOWN_TARGETS = {
    ("smooth", 200): (0.100, "Sheather-Jones 0.106"),
    ("smooth", 2000): (0.042, "Sheather-Jones 0.044"),
    ("heavy", 200): (0.120, "mclust 0.142"),
    ("heavy", 2000): (0.058, "mclust 0.061"),
    ("bounded", 200): (0.060, "kde1d 0.051"),
    ("bounded", 2000): (0.025, "kde1d 0.019"),
}


def held_out_score(model, X):
    train, test = tables.held_out(X)
    return model.fit(train).score_samples(test).mean()


def kernel_estimate(X):
    return {"ours": held_out_score(sklearn_dens.ParzenKDE(), X)}


def table_density(X):
    return {"ours": held_out_score(sklearn_dens.TableDensity(random_state=0), X)}


def table_density_and_mixture(X):
    mixture = sklearn_dens.GradientGMM("auto", random_state=0)
    return table_density(X) | {"GradientGMM": held_out_score(mixture, X)}


def scipy_kde(X):
    train, test = tables.held_out(X)
    return {"gaussian_kde": gaussian_kde(train.T).logpdf(test.T).mean()}


def scipy_kde_and_mixture(X):
    """Add the best GaussianMixture by BIC, of any form and up to 20 components."""
    train, test = tables.held_out(X)
    mean, sd = train.mean(axis=0), train.std(axis=0)  # k-means and reg_covar need it
    train, test = (train - mean) / sd, (test - mean) / sd
    fits = (
        GaussianMixture(k, covariance_type=form, random_state=0).fit(train)
        for form in ("full", "tied", "diag", "spherical")
        for k in range(1, min(20, len(train) // (2 * X.shape[1])) + 1)
    )
    best = min(fits, key=lambda fit: fit.bic(train))
    return scipy_kde(X) | {"GaussianMixture": best.score(test) - np.log(sd).sum()}


def judge_gains(figures, share_ahead, median, worst):
    peers = figures.drop(columns="ours")
    gains = figures["ours"] - peers.max(axis=1)
    names = ", ".join(peers)
    return [
        Check(
            f"tables ahead, of {len(gains)}",
            (gains > 0).sum(),
            low=math.ceil(round(share_ahead * len(gains), 9)),
            peer=names if peers.shape[1] == 1 else f"the best of {names}",
        ),
        Check("median gain", gains.median(skipna=False), low=median),
        Check("least gain", gains.min(skipna=False), low=worst),
    ]


def known_density(truth, bounded):
    """Return the median total variation and KL divergence of five fits a size."""
    ends = [float(end) if np.isfinite(end) else None for end in truth.support()]
    model = sklearn_dens.ParzenKDE(bounds=tuple(ends) if bounded else None)
    figures = {}
    for n in (200, 2000):
        log_ratios = []
        for seed in range(5):
            draws = truth.sample(n + 10_000, rng=np.random.default_rng([n, seed]))
            estimate = model.fit(draws[:n, None]).score_samples(draws[n:, None])
            log_ratios.append(estimate - truth.logpdf(draws[n:]))
        shortfalls = 1 - np.exp(np.minimum(log_ratios, 0))
        figures[f"TV {n}"] = np.median(shortfalls.mean(axis=1))
        figures[f"KL {n}"] = -np.median(np.mean(log_ratios, axis=1))
    return figures


def judge_known(figures, family):
    checks = []
    for n in (200, 2000):
        target, peer = KNOWN_TARGETS[family, n]
        mean = figures[f"TV {n}"].mean(skipna=False)
        checks.append(
            Check(f"mean total variation, {n:,} rows", mean, high=target, peer=peer)
        )
    worst = figures[["KL 200", "KL 2000"]].to_numpy().max()
    return [*checks, Check("worst KL divergence", worst, high=0.2)]


def rows():
    kernels = partial(
        Study,
        "ParzenKDE(): held-out nats a row over the peer",
        ours=kernel_estimate,
        judge=partial(judge_gains, share_ahead=1, median=0.5, worst=0),
        peers=scipy_kde,
    )
    yield "Q1", kernels(tables.NUMERIC)
    yield "unseen/Q1", kernels(tables.UNSEEN_NUMERIC)

    families = {"smooth": tables.SMOOTH, "heavy": tables.HEAVY}
    for family, truths in (families | {"bounded": tables.BOUNDED}).items():
        ours = partial(known_density, bounded=family == "bounded")
        work = f"ParzenKDE(): distance from known {family} densities"
        judge = partial(judge_known, family=family)
        yield f"Q2/{family}", Study(work, truths, ours, judge)

    joint = partial(
        Study,
        "TableDensity(): held-out nats a row over each table's best peer",
        judge=partial(judge_gains, share_ahead=5 / 6, median=0.15, worst=-0.1),
    )
    yield "Q5", joint(tables.NUMERIC, table_density, peers=scipy_kde, quoted=QUOTED)
    unseen = tables.UNSEEN_NUMERIC, table_density_and_mixture
    yield "unseen/Q5", joint(*unseen, peers=scipy_kde_and_mixture)
