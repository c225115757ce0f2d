"""The methods of the distributions, and the functions beside them.

The peer, in plain NumPy and SciPy, is also the oracle.
"""

from functools import partial

import datasets
import numpy as np
import oracles
from harness import Case, Peer
from scipy import special, stats

from sklearn_dens import distributions as ours

from .wide import PATIENCE, SIZES

MEAN = np.array([5.0, 4.0, 6.0])
COVARIANCE = np.array([[1.5, 0.6, -0.4], [0.6, 1.0, 0.3], [-0.4, 0.3, 0.8]])
SHIFTS, SHARES = np.array([-6.0, 0.0, 7.0]), np.array([0.2, 0.5, 0.3])
P_CATEGORY = stats.binom.pmf(np.arange(21), 20, 0.3)
PRECISION = np.linalg.inv(COVARIANCE)
NORMAL = stats.multivariate_normal(MEAN, COVARIANCE)
COMPONENTS = [stats.multivariate_normal(MEAN + shift, COVARIANCE) for shift in SHIFTS]


def mixture_terms(X):
    return np.column_stack([each.logpdf(X) for each in COMPONENTS]) + np.log(SHARES)


def mixture_regression(x):
    """Return the mean of the last two columns, given the first."""
    centres, variance = MEAN[0] + SHIFTS, COVARIANCE[0, 0]
    shares = special.softmax(
        np.log(SHARES) - (x - centres) ** 2 / (2 * variance), axis=1
    )
    shift = shares @ SHIFTS[:, None]
    return MEAN[1:] + shift + (x - MEAN[0] - shift) * COVARIANCE[0, 1:] / variance


def gaussian_draws(rng, n):
    return rng.multivariate_normal(MEAN, COVARIANCE, n, method="cholesky")


def gaussian_statistics(X):
    return np.hstack([X, np.einsum("ni,nj->nij", X, X).reshape(len(X), -1)])


def log_binomial(x):
    return special.gammaln(21) - special.gammaln(x + 1) - special.gammaln(21 - x)


# Our distribution, the kind and the columns of its data, and each method's peer.
DISTRIBUTIONS = {
    "Gaussian": (
        lambda: ours.Gaussian(MEAN, COVARIANCE),
        (datasets.correlated, 3),
        {
            "logpdf": NORMAL.logpdf,
            "sample": gaussian_draws,
            "mahalanobis": lambda X: np.square(NORMAL.cov_object.whiten(X - MEAN)).sum(
                1
            ),
            "logpdf_gradient": lambda X: (MEAN - X) @ PRECISION,
            "sufficient_statistics": gaussian_statistics,
        },
    ),
    "Mixture": (
        lambda: ours.Mixture(
            SHARES, [ours.Gaussian(MEAN + s, COVARIANCE) for s in SHIFTS]
        ),
        (datasets.three_clusters, 3),
        {
            "logpdf": lambda X: special.logsumexp(mixture_terms(X), axis=1),
            "responsibilities": lambda X: special.softmax(mixture_terms(X), axis=1),
            "sample": lambda rng, n: (
                gaussian_draws(rng, n) + rng.choice(SHIFTS, (n, 1), p=SHARES)
            ),
        },
    ),
    "VonMises": (
        lambda: ours.VonMises(3.0, 4.0),
        (datasets.angles, 1),
        {
            "logpdf": lambda X: stats.vonmises.logpdf(X, 4.0, 3.0),
            "sample": lambda rng, n: rng.vonmises(3.0, 4.0, n) % (2 * np.pi),
            "sufficient_statistics": lambda X: np.hstack([np.cos(X), np.sin(X)]),
        },
    ),
    "Bernoulli": (
        lambda: ours.Bernoulli(0.3),
        (datasets.coin_flips, 1),
        {
            "logpdf": lambda X: stats.bernoulli.logpmf(X, 0.3),
            "sample": lambda rng, n: rng.binomial(1, 0.3, n),
        },
    ),
    "Binomial": (
        lambda: ours.Binomial(20, 0.3),
        (datasets.counts, 1),
        {
            "logpdf": lambda X: stats.binom.logpmf(X, 20, 0.3),
            "sample": lambda rng, n: rng.binomial(20, 0.3, n),
            "log_base_measure": log_binomial,
        },
    ),
    "Categorical": (
        lambda: ours.Categorical(P_CATEGORY),
        (datasets.counts, 1),
        {
            "logpdf": lambda X: np.log(P_CATEGORY)[X],
            "sample": lambda rng, n: rng.choice(21, n, p=P_CATEGORY),
            "sufficient_statistics": lambda X: np.eye(21)[X[:, 0]],
        },
    ),
    "Multinomial": (
        lambda: ours.Multinomial(20, SHARES),
        (datasets.count_vectors, 3),
        {
            "logpdf": lambda X: stats.multinomial.logpmf(X, 20, SHARES),
            "sample": lambda rng, n: rng.multinomial(20, SHARES, n),
            "log_base_measure": lambda X: (
                special.gammaln(21) - special.gammaln(X + 1).sum(1)
            ),
        },
    ),
    "Poisson": (
        lambda: ours.Poisson(6.0),
        (datasets.arrivals, 1),
        {
            "logpdf": lambda X: stats.poisson.logpmf(X, 6.0),
            "sample": lambda rng, n: rng.poisson(6.0, n),
            "log_base_measure": lambda X: -special.gammaln(X + 1),
        },
    ),
}


def logits_and(kind):
    return lambda n: (datasets.uniform(n, 1)[:, 0], kind(n, 1)[:, 0].astype(float))


def class_logits(n):
    return datasets.uniform(n, 5), datasets.counts(n, 1)[:, 0] % 5


def flat_angles(n):
    return (datasets.angles(n, 1)[:, 0],)


# Each function's arguments for n rows, and its peer.
FUNCTIONS = {
    "binary_cross_entropy": (
        logits_and(datasets.coin_flips),
        lambda z, t: np.logaddexp(0, z) - t * z,
    ),
    "binary_cross_entropy_gradient": (
        logits_and(datasets.coin_flips),
        lambda z, t: special.expit(z) - t,
    ),
    "cross_entropy": (
        class_logits,
        lambda z, t: -special.log_softmax(z, axis=1)[np.arange(len(t)), t],
    ),
    "cross_entropy_gradient": (
        class_logits,
        lambda z, t: special.softmax(z, axis=1) - np.eye(5)[t],
    ),
    "poisson_loss": (
        logits_and(datasets.arrivals),
        lambda z, k: np.exp(z) - k * z + special.gammaln(k + 1),
    ),
    "poisson_loss_gradient": (
        logits_and(datasets.arrivals),
        lambda z, k: np.exp(z) - k,
    ),
    "circular_mean": (flat_angles, stats.circmean),
    "resultant_length": (flat_angles, lambda x: 1 - stats.circvar(x)),
}


# For each family: the fixed parameters, the attribute to compare, and the peer.
FITS = {
    "Gaussian": ({}, "covariance", lambda X: np.cov(X, rowvar=False, ddof=0)),
    "VonMises": ({}, "concentration", lambda X: stats.vonmises.fit(X, fscale=1)[0]),
    "Bernoulli": ({}, "p", np.mean),
    "Binomial": ({"n": 20}, "p", lambda X: X.mean() / 20),
    "Categorical": (
        {"n_categories": 21},
        "p",
        lambda X: np.bincount(X[:, 0], minlength=21) / len(X),
    ),
    "Multinomial": ({"n": 20}, "p", lambda X: X.mean(axis=0) / 20),
    "Poisson": ({}, "rate", np.mean),
}


def compared(name, call, peer, arguments):
    """Return a case of two functions of the same arrays."""
    return Case(
        work=f"{name}; {len(arguments[0]):,} rows",
        ours=partial(call, *arguments),
        peers={"NumPy and SciPy": Peer(partial(peer, *arguments), checked=False)},
        error=lambda answer: oracles.gap(answer, peer(*arguments)),
        tolerance=1e-10,
        input_bytes=sum(array.nbytes for array in arguments),
        patience=PATIENCE,
    )


def method_case(name, method, n):
    make, (kind, n_columns), peers = DISTRIBUTIONS[name]
    call, peer, n = getattr(make(), method), peers[method], datasets.sized(n)
    if method != "sample":
        return compared(f"{name}.{method}", call, peer, [kind(n, n_columns)])
    reference = peer(np.random.default_rng(1), 5000)
    return Case(
        work=f"{name}.sample; {n:,} rows",
        ours=partial(call, n, 0),
        peers={"NumPy": Peer(lambda: peer(np.random.default_rng(0), n))},
        error=partial(oracles.draws_gap, reference=reference),
        tolerance=oracles.draws_tolerance(n),
        input_bytes=0,
        patience=PATIENCE,
    )


def function_case(name, n):
    arguments, peer = FUNCTIONS[name]
    return compared(name, getattr(ours, name), peer, arguments(datasets.sized(n)))


def fit_case(name, n):
    (fixed, attribute, peer), (kind, n_columns) = FITS[name], DISTRIBUTIONS[name][1]

    def call(X):
        return getattr(getattr(ours, name).from_data(X, **fixed), attribute)

    X = kind(datasets.sized(n), n_columns)
    return compared(f"{name}.from_data", call, peer, [X])


def regression_case(n):
    call = partial(DISTRIBUTIONS["Mixture"][0]().conditional_mean, [0])
    x = datasets.three_clusters(datasets.sized(n), 1)
    return compared("Mixture.conditional_mean", call, mixture_regression, [x])


def cases(n):
    """Yield each name, and the builder of its case for n rows."""
    for name, (_, _, peers) in DISTRIBUTIONS.items():
        for method in peers:
            yield f"{name}.{method}", partial(method_case, name, method, n)
    yield "Mixture.conditional_mean", partial(regression_case, n)
    for name in FITS:
        yield f"{name}.from_data", partial(fit_case, name, n)
    for name in FUNCTIONS:
        yield name, partial(function_case, name, n)


def rows():
    for n in SIZES:
        for name, case in cases(n):
            yield f"wide/{name}/{datasets.label(n)}/array", case
