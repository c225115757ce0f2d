"""The methods of the distributions that take no rows.

Where ours returns a distribution, the peer applies the formula in NumPy and makes
SciPy's distribution. The peer is also the oracle.
"""

from functools import partial

import numpy as np
import oracles
from harness import Case, Peer
from scipy import linalg, stats

from .wide import PATIENCE
from .wide_distributions import COVARIANCE as S
from .wide_distributions import DISTRIBUTIONS, NORMAL, P_CATEGORY, SHARES
from .wide_distributions import MEAN as M

normal = stats.multivariate_normal
A, B = np.array([[1, 0, 2], [0.5, -1, 0]]), np.array([0.2, -1])
NOISE, Y = np.diag([0.25, 0.1]), np.array([15.0, -2.0])


def conditional():
    gain = np.linalg.solve(S[1:, 1:], S[1:, :1]).T
    return normal(M[:1] + gain @ (Y - M[1:]), S[:1, :1] - gain @ S[1:, :1])


def joint():
    cross = A @ S
    covariance = np.block([[S, cross.T], [cross, cross @ A.T + NOISE]])
    return normal(np.concatenate([M, A @ M + B]), covariance)


def posterior():
    gain = np.linalg.solve(A @ S @ A.T + NOISE, A @ S).T
    return normal(M + gain @ (Y - A @ M - B), S - gain @ A @ S)


# Ours, as a function of the distribution, and the peer.
METHODS = {
    "Gaussian.marginal": (
        lambda g: g.marginal([0, 1]),
        lambda: normal(M[:2], S[:2, :2]),
    ),
    "Gaussian.conditional": (lambda g: g.conditional([1, 2], Y), conditional),
    "Gaussian.affine": (
        lambda g: g.affine(A, B),
        lambda: normal(A @ M + B, A @ S @ A.T),
    ),
    "Gaussian.add": (lambda g: g + g, lambda: normal(M + M, S + S)),
    "Gaussian.joint": (lambda g: g.joint(A, B, NOISE), joint),
    "Gaussian.evidence": (
        lambda g: g.evidence(A, B, NOISE),
        lambda: normal(A @ M + B, A @ S @ A.T + NOISE),
    ),
    "Gaussian.posterior": (lambda g: g.posterior(A, B, NOISE, Y), posterior),
    "Gaussian.principal_axes": (
        lambda g: g.principal_axes()[0],
        lambda: linalg.eigh(S)[0][::-1],
    ),
}
ENTROPIES = {
    "Gaussian": NORMAL.entropy,
    "VonMises": partial(stats.vonmises.entropy, 4.0),
    "Bernoulli": partial(stats.bernoulli.entropy, 0.3),
    "Binomial": partial(stats.binom.entropy, 20, 0.3),
    "Categorical": partial(stats.entropy, P_CATEGORY),
    "Multinomial": partial(stats.multinomial.entropy, 20, SHARES),
    "Poisson": partial(stats.poisson.entropy, 6.0),
}
METHODS |= {
    f"{name}.entropy": (lambda distribution: distribution.entropy(), peer)
    for name, peer in ENTROPIES.items()
}


def method_case(name):
    call, peer = METHODS[name]
    expected = peer()

    def error(answer):
        if not hasattr(expected, "cov"):
            return oracles.gap(answer, expected)
        moments = (answer.mean, expected.mean), (answer.covariance, expected.cov)
        return max(oracles.gap(*pair) for pair in moments)

    return Case(
        work=name,
        ours=partial(call, DISTRIBUTIONS[name.partition(".")[0]][0]()),
        peers={"NumPy and SciPy": Peer(peer, checked=False)},
        error=error,
        tolerance=1e-10,
        input_bytes=0,
        patience=PATIENCE,
    )


def rows():
    for name in METHODS:
        yield f"wide/{name}", partial(method_case, name)
