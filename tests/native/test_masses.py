import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import ndtr

from sklearn_dens._native import masses
from sklearn_dens._native.threads import Workers

pytestmark = pytest.mark.usefixtures("cpu_target")

ONE = np.ones(1)
CDFS = {
    "gaussian": ndtr,
    "exponential": stats.laplace.cdf,
    "tophat": stats.uniform(-1, 2).cdf,
    "epanechnikov": stats.beta(2, 2, -1, 2).cdf,
    "linear": stats.triang(0.5, -1, 2).cdf,
    "cosine": lambda z: np.sin(np.pi / 4 * (1 + z.clip(-1, 1))) ** 2,
}


@pytest.mark.parametrize("shape", masses.SHAPES)
@given(n=st.integers(1, 300), seed=st.integers(0, 99))
def test_mass_below_keeps_its_digits(shape, n, seed):
    rng = np.random.default_rng(seed)
    points, widths = 9 * rng.normal(size=n), rng.lognormal(size=n)
    shares, x = rng.dirichlet(np.full(n, 0.2)), np.linspace(-150, 40, 101)
    expected = CDFS[shape]((x[:, None] - points) / widths) @ shares
    found = masses.MassBelow(shape, points, widths, shares)(x, Workers())
    assert_allclose(found, expected, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_condensed_points_give_the_same_mass(offset):
    rng = np.random.default_rng(0)
    points = offset + np.append(rng.uniform(0, 20, 10_000), [1e12, 1e300])
    shares, x = rng.dirichlet(np.ones(len(points))), offset + np.linspace(-15, 25, 201)
    below = masses.MassBelow("gaussian", points, np.full(len(points), 0.5), shares)
    expected = ndtr((x[:, None] - points) / 0.5) @ shares
    assert_allclose(below(x, Workers()), expected, rtol=1e-10)
    assert below._condensed[1]._table.shape[1] < 1000


def one_factor_mass(loadings, low, high):
    """Integrate over the one variable through which all the columns correlate."""
    rest = np.sqrt(1 - loadings**2)

    def integrand(u):
        inside = ndtr((high - loadings * u) / rest) - ndtr((low - loadings * u) / rest)
        return np.exp(-u * u / 2) / np.sqrt(2 * np.pi) * inside.prod()

    steps = (np.array([low, high]) / loadings)[..., None] + rest[:, None] * [-8, 0, 8]
    options = {"points": steps[np.abs(steps) < 9], "limit": 200, "epsabs": 1e-13}
    return integrate.quad(integrand, -9, 9, epsrel=1e-12, **options)[0]


@pytest.mark.parametrize(
    ("loadings", "error"),
    [
        ([0.6, 0.7], 1e-10),
        ([0.99999, -0.99999], 1e-10),
        ([0.5, -0.8, 0.3], 1e-10),
        ([0.9999, 0.9999, -0.999], 1e-10),
        ([0.5, -0.8, 0.3, 0.7], 2e-5),
        ([0.9, 0.8, 0.9, -0.7, 0.5, 0.9], 1e-4),
    ],
)
def test_correlated_boxes(loadings, error):
    rng, loadings = np.random.default_rng(0), np.array(loadings)
    d, correlation = len(loadings), np.outer(loadings, loadings)
    np.fill_diagonal(correlation, 1)
    low, high = rng.normal(-1, 0.5, (2, 6, d)) + np.array([0, 2.5])[:, None, None]
    low[0], high[1], low[2, 0], high[3, -1] = -np.inf, np.inf, -np.inf, np.inf
    units, centre = rng.lognormal(size=d), rng.normal(size=(1, d))
    root = units[:, None] * np.linalg.cholesky(correlation) / 3
    ends = centre + units * low, centre + units * high
    found = masses.gaussian_masses(centre, 3 * ONE, ONE, root, *ends, Workers())
    expected = [one_factor_mass(loadings, *box) for box in zip(low, high, strict=True)]
    assert_allclose(found, expected, rtol=0, atol=error)


@pytest.mark.parametrize(("d", "error"), [(2, 1e-12), (3, 1e-12), (4, 5e-4)])
def test_many_kernels_are_the_sum_of_each(d, error):
    rng, n = np.random.default_rng(d), 101
    points, scales = rng.normal(size=(n, d)), rng.uniform(0.5, 2, n)
    shares, root = rng.dirichlet(np.ones(n)), np.tril(np.full((d, d), 0.3))
    box = root, rng.normal(-2, 0.3, (2, d)), rng.normal(1, 0.3, (2, d)), Workers()
    each = [
        masses.gaussian_masses(points[[i]], scales[[i]], ONE, *box) for i in range(n)
    ]
    found = masses.gaussian_masses(points, scales, shares, *box)
    assert_allclose(found, shares @ each, rtol=0, atol=error)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n_components", [1, 8, 13])
def test_tails_of_a_mixture_in_each_row(n_components, upper):
    rng = np.random.default_rng(0)
    shares, means, deviations = rng.uniform(0.1, 1, (3, 5, n_components))
    rows, x = rng.integers(5, size=40), np.linspace(-20, 20, 40)
    z = (x[:, None] - means[rows]) / deviations[rows]
    expected = np.sum(shares[rows] * ndtr(-z if upper else z), axis=1)
    found = masses.mixture_tails(shares, means, deviations, rows, x, upper, Workers())
    assert_allclose(found, expected, rtol=1e-11, atol=1e-300)
