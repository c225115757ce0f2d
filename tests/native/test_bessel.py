import mpmath
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dens._native.bessel import bessel_functions, solve_concentration

# The two series meet at 22.
KAPPAS = np.r_[1e-300, np.logspace(-9, 18, 55), np.linspace(0.5, 30, 60), 22 + 1e-14]


def exact(kappa):
    with mpmath.workdps(90):
        k = mpmath.mpf(kappa)
        i0 = mpmath.besseli(0, k)
        a = mpmath.besseli(1, k) / i0
        values = mpmath.log(i0) - k, a, 1 - a, 1 - a / k - a * a, a / k
        return [float(value) for value in values]


EXACT = np.array([exact(kappa) for kappa in KAPPAS]).T


def test_functions_match_mpmath(cpu_target):
    tolerances = (5e-15, 2e-15, 5e-14, 2e-12, 2e-15)
    for got, want, rtol in zip(
        bessel_functions(KAPPAS), EXACT, tolerances, strict=True
    ):
        assert_allclose(got, want, rtol=rtol)


def test_the_uniform_limit(cpu_target):
    assert_array_equal(np.ravel(bessel_functions(np.zeros(1))), [0, 0, 1, 0.5, 0.5])
    assert solve_concentration(np.zeros(1), np.ones(1)) == 0


def test_the_inverse_keeps_its_digits(cpu_target):
    assert_allclose(solve_concentration(EXACT[1], EXACT[2]), KAPPAS, rtol=1e-13)


def test_the_inverse_stops_at_the_limit(cpu_target):
    found = solve_concentration(np.ones((1, 3)), np.array([[0, 1e-300, 4e-19]]))
    assert_array_equal(found, [[1e18] * 3])
