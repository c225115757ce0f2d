"""Bandwidth rules, as the standard deviation of the kernel along each column."""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy.optimize import brentq
from scipy.signal import correlate

from .._data.domain import Domain
from .._data.robust import quantiles, robust_scale, standard_deviation
from .._data.schema import Schema
from .._data.weights import merge_duplicates, total_weight
from .._typing import FloatArray

RULES = ("scott", "silverman", "sj")

_SJ_MAX_BINS = 2**21
_SJ_BINS_PER_BANDWIDTH = 400
_SJ_REACH = 40  # starting bandwidths, beyond which a pair adds nothing


def choose_bandwidth(
    rule: str,
    X: FloatArray,
    weights: FloatArray | None,
    schema: Schema,
    share: float,
) -> FloatArray:
    """Apply a rule to wrapped rows of positive frequency: this `share` of all rows."""
    n, n_features, domain = total_weight(weights, len(X)), X.shape[1], schema.domain
    rate, narrowing = n ** (-1 / (n_features + 4)), share ** (1 / (n_features + 4))
    X = center_angles(X, weights, domain)
    deviation = standard_deviation(X, weights)
    varies = deviation > 0
    # No column that keeps within its ends has a larger deviation than this.
    assumed = np.minimum(schema.constant_scale, (domain.high - domain.low) / 2)
    bandwidth = np.where(varies, deviation, assumed) * rate
    if not varies.all():
        X, deviation = X[:, varies], deviation[varies]
    if rule == "silverman" and varies.any():
        lower, upper = quantiles(X, weights, (0.25, 0.75))
        spread = np.where(upper > lower, (upper - lower) / 1.34, deviation)
        bandwidth[varies] = 0.9 * np.minimum(deviation, spread) * rate
    elif rule == "sj":
        one_column = [_sheather_jones(column[:, None], weights) for column in X.T]
        bandwidth[varies] = np.multiply(one_column, n**0.2 * rate)
    bandwidth *= narrowing
    # Sheather and Jones's would otherwise put a peak on each rounded value.
    if (floored := ~varies | (rule == "sj")).any():
        np.maximum(bandwidth, schema.narrowest_kernel, out=bandwidth, where=floored)
    return bandwidth


def center_angles(
    X: FloatArray, weights: FloatArray | None, domain: Domain
) -> FloatArray:
    """Turn periodic columns so that the circle is cut opposite their mean."""
    if not domain.periodic.any():
        return X
    turn = np.zeros(X.shape[1])
    for j in np.flatnonzero(domain.periodic):
        per_radian = domain.high[j] / math.pi
        resultant = np.average(np.exp(1j * X[:, j] / per_radian), weights=weights)
        turn[j] = np.angle(resultant) * per_radian
    return domain.wrap(X - turn)


def _sheather_jones(column: FloatArray, weights: FloatArray | None) -> float:
    """Solve the equation of Sheather and Jones (1991), with the constants of R."""
    n = total_weight(weights, len(column))
    scale = float(robust_scale(column, weights)[0])
    start = 1.144 * n ** (-1 / 5)  # from here on, lengths are in units of `scale`
    widest = max(start, 1.23 * n ** (-1 / 9))
    values, counts, _ = merge_duplicates(column, weights)
    # Closing the gaps that no kernel spans keeps outliers from using up the bins.
    with np.errstate(over="ignore"):
        gaps = np.minimum(np.diff(values[:, 0]) / scale, _SJ_REACH * widest)
    lags, shares = _binned_pairs(gaps, counts / n, widest)

    def roughness(order: int, pilot: float) -> float:
        """Estimate the integral of the squared derivative of this order.

        It is in units of `pilot`, whose powers would overflow under heavy weights.
        """
        near = slice(np.searchsorted(lags, 12 * pilot))
        t = lags[near] / pilot
        derivative = hermeval(t, [0] * (2 * order) + [1]) * np.exp(-(t**2) / 2)
        total = np.sum(shares[near] * derivative) * n / (n - 1)
        return abs(total) / math.sqrt(2 * math.pi)

    a, b = 1.24 * n ** (-1 / 7), 1.23 * n ** (-1 / 9)
    ratio = roughness(2, a) / roughness(3, b)

    def excess(h: float) -> float:
        pilot = 1.357 * ratio ** (1 / 7) * b * (h / a) ** (5 / 7)
        best = n**-0.2 * (2 * math.sqrt(math.pi) * roughness(2, pilot)) ** -0.2
        return best * pilot - h

    # The excess is positive for small h and negative for large h.
    low, high = start / 10, start
    while excess(low) < 0:
        low /= 2
    while excess(high) > 0:
        high *= 2
    ends = math.log(low), math.log(high)
    return scale * math.exp(brentq(lambda t: excess(math.exp(t)) / math.exp(t), *ends))


def _binned_pairs(
    gaps: FloatArray, shares: FloatArray, bandwidth: float
) -> tuple[FloatArray, FloatArray]:
    """Return a ladder of distances, and the share of ordered pairs at each."""
    positions = np.concatenate([[0], np.cumsum(gaps)])
    width = max(bandwidth / _SJ_BINS_PER_BANDWIDTH, positions[-1] / _SJ_MAX_BINS)
    fractions, whole = np.modf(positions / width)
    bins, size = whole.astype(np.intp), int(whole[-1]) + 2
    binned = np.bincount(bins, shares * (1 - fractions), size)
    binned += np.bincount(bins + 1, shares * fractions, size)
    pairs = correlate(binned, binned)[size - 1 :]
    pairs[1:] *= 2
    return np.arange(size) * width, pairs
