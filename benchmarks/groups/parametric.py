"""S7 and S8: Gaussian mixtures, one Gaussian and one von Mises distribution."""

from functools import partial

import numpy as np
import oracles
from datasets import angles, blobs, correlated, shape, sized
from harness import FASTEST, Case, Peer
from scipy import special, stats
from sklearn.mixture import GaussianMixture

import sklearn_dens

# The rows, and the spread of the centres, for each dimension.
MIXTURES = {2: (10**5, 3.0), 10: (10**5, 1.0), 32: (50_000, 0.5)}
DEFAULT, CONVERGED = "GaussianMixture", "GaussianMixture, tol=1e-6"


def mixture_rows(d):
    n, centre_sd = MIXTURES[d]
    return blobs(sized(n), d, centre_sd)


def mixture_fit(X, n_seeds=5):
    """Return a case whose error is the median likelihood lost to converged EM."""

    def fits(mixture, **options):
        return [mixture(8, random_state=i, **options).fit(X) for i in range(n_seeds)]

    return Case(
        work=f"Mixture of 8 Gaussians, {n_seeds} default fits; {shape(X)}",
        ours=partial(fits, sklearn_dens.GradientGMM),
        peers={
            DEFAULT: Peer(partial(fits, GaussianMixture)),
            CONVERGED: Peer(partial(fits, GaussianMixture, tol=1e-6, max_iter=5000)),
        },
        error=lambda models: -np.median([oracles.mixture(m, X).mean() for m in models]),
        error_origin=CONVERGED,
        tolerance=1e-4,
        input_bytes=X.nbytes,
        targets={DEFAULT: 3, CONVERGED: 10},
    )


def as_sklearn(model):
    """Return a GaussianMixture with the parameters of a fitted mixture."""
    twin = GaussianMixture(len(model.weights_))
    twin.weights_, twin.means_ = model.weights_, model.means_
    twin.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(model.covariances_))
    twin.precisions_cholesky_ = twin.precisions_cholesky_.transpose(0, 2, 1).copy()
    return twin


def scoring(work, model, X, peers, expected, target):
    return Case(
        work=f"{work}, log densities; {shape(X)}",
        ours=partial(model.score_samples, X),
        peers=peers,
        error=lambda answer: oracles.gap(answer[: len(expected)], expected),
        tolerance=1e-9,
        input_bytes=X.nbytes,
        targets={FASTEST: target},
    )


def mixture_scores(X, n_queries=None, target=8):
    model = sklearn_dens.GradientGMM(8, random_state=0).fit(X)
    queries = X[:n_queries]
    peers = {DEFAULT: Peer(partial(as_sklearn(model).score_samples, queries))}
    expected = oracles.mixture(model, queries[:1000])
    return scoring("Mixture of 8 Gaussians", model, queries, peers, expected, target)


def gaussian_fit(X):
    def ours():
        return sklearn_dens.GaussianDensity().fit(X).covariance_

    deviations = X - X.mean(axis=0)
    expected = deviations.T @ deviations / len(X)
    return Case(
        work=f"One Gaussian, fit; {shape(X)}",
        ours=ours,
        peers={"np.cov": Peer(partial(np.cov, X, rowvar=False, ddof=0))},
        error=partial(oracles.gap, expected=expected),
        tolerance=1e-10,
        input_bytes=X.nbytes,
        targets={FASTEST: 2},
    )


def gaussian_scores(X):
    model = sklearn_dens.GaussianDensity().fit(X)
    frozen = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0))
    peers = {"SciPy": Peer(partial(frozen.logpdf, X))}
    return scoring("One Gaussian", model, X, peers, frozen.logpdf(X[:1000]), 4)


def von_mises_fit(X):
    def ours():
        model = sklearn_dens.VonMisesFit().fit(X)
        return model.concentration_.item(), model.mean_direction_.item()

    def error(answer):
        """Compare the first circular moments of the model and of the data."""
        concentration, direction = answer[:2]
        length = special.i1e(concentration) / special.i0e(concentration)
        return abs(length * np.exp(1j * direction) - np.exp(1j * X).mean())

    return Case(
        work=f"One von Mises, fit; {shape(X)}",
        ours=ours,
        peers={"SciPy": Peer(partial(stats.vonmises.fit, X[:, 0], fscale=1))},
        error=error,
        tolerance=1e-12,
        input_bytes=X.nbytes,
        targets={FASTEST: 2},
    )


def von_mises_scores(X):
    model = sklearn_dens.VonMisesFit().fit(X)
    frozen = stats.vonmises(model.concentration_.item(), model.mean_direction_.item())
    peers = {"SciPy": Peer(partial(frozen.logpdf, X[:, 0]))}
    return scoring("One von Mises", model, X, peers, frozen.logpdf(X[:1000, 0]), 4)


def rows():
    for name, case in {"fit": mixture_fit, "score_samples": mixture_scores}.items():
        for d in MIXTURES:
            yield f"S7/{name}/d{d}", lambda case=case, d=d: case(mixture_rows(d))
    n = 10**6
    yield "S8/gaussian/fit", lambda: gaussian_fit(correlated(sized(n), 10))
    yield "S8/gaussian/logpdf", lambda: gaussian_scores(correlated(sized(n), 10))
    yield "S8/von_mises/fit", lambda: von_mises_fit(angles(sized(n), 1))
    yield "S8/von_mises/logpdf", lambda: von_mises_scores(angles(sized(n), 1))
