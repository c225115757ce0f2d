"""Gradient ascent for mixtures: natural-gradient L-BFGS, and stochastic steps.

Scaling the gradient by the inverse Fisher matrix gives EM's step, which is sure
but crawls where components overlap. L-BFGS starts from that matrix, and learns
the few flat directions from the steps that it takes.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .._typing import FloatArray
from .objective import Objective, Parameters, Point, Rows

_MEMORY = 30  # steps
_MEMORY_NUMBERS = 2**22  # fewer steps are kept if they would hold more than this
_LONGEST_STEP = 1.0  # in any coordinate: a deviation of a mean, or a logit
_MANY_ROWS = 50_000  # from here on a pass is dear enough to stop as early as `tol` lets
_FAST = 0.35  # successive gains that fall by this ratio leave little more to gain


class Curvature:
    """The L-BFGS inverse Hessian, in the compact form of Byrd, Nocedal and Schnabel.

    Matrix products take the place of the two loops, so a long memory is cheap.
    """

    def __init__(self, n_parameters: int) -> None:
        size = min(_MEMORY, max(5, _MEMORY_NUMBERS // n_parameters))
        self._steps = np.empty((size, n_parameters))
        self._changes = np.empty((size, n_parameters))
        self._products = np.zeros(size)
        # The inverse of the matrix of s_i . y_j, for pairs i no newer than j.
        self._inverse = np.zeros((size, size))
        self._scale = 1.0
        self.n_pairs = 0

    def direction(self, point: Point) -> FloatArray:
        """Return the quasi-Newton step."""
        used = slice(self.n_pairs)
        steps, changes = self._steps[used], self._changes[used]
        inverse = self._inverse[used, used]
        shares = inverse @ (steps @ point.gradient)
        step = (point.gradient - shares @ changes) * point.inverse_fisher
        step *= self._scale
        shares = (self._products[used] * shares - changes @ step) @ inverse
        return step + shares @ steps

    def learn(self, step: FloatArray, length: float, old: Point, new: Point) -> None:
        """Remember a step that was `length` times the `direction` at `old`."""
        change = old.gradient - new.gradient
        product, expected = step @ change, length * (step @ old.gradient)
        if product < 0.2 * expected:
            # Powell's damping: on a plateau, each step is five times the last.
            share = 0.8 * expected / (expected - product)
            change = share * change + (1 - share) * length * old.gradient
            product = 0.2 * expected
        slot = self.n_pairs % len(self._steps)
        self._inverse[slot] = 0
        overlaps = self._steps[: self.n_pairs] @ change
        self._inverse[:, slot] = self._inverse[:, : self.n_pairs] @ overlaps / -product
        self._inverse[slot, slot] = 1 / product
        self._steps[slot], self._changes[slot] = step, change
        self._products[slot] = product
        scale = float(product / (change @ (change * new.inverse_fisher)))
        self._scale = min(max(scale, 1.0), 100.0)
        self.n_pairs += 1


class Ascent:
    """One climb of an objective, which can be stopped and taken up again."""

    def __init__(self, objective: Objective, parameters: Parameters) -> None:
        self.objective = objective
        with np.errstate(all="ignore"):
            self.point = objective.at(parameters)
        if not np.isfinite(self.point.value + self.point.gradient.sum()):
            raise ValueError(
                "X must have a finite likelihood at the start of the fit, got "
                f"{self.point.log_likelihood}. Rows that lie 1e150 standard deviations "
                "from every component cannot be fitted."
            )
        self.curvature = Curvature(len(self.point.gradient))
        self.values = [self.point.value]
        self.converged = False

    @property
    def n_iter(self) -> int:
        """The number of iterations so far."""
        return len(self.values) - 1

    def restart(self, parameters: Parameters) -> Ascent:
        """Carry on from other parameters."""
        self.point = self.objective.at(parameters)
        self.curvature = Curvature(len(self.point.gradient))
        self.values.append(self.point.value)
        return self

    def climb(self, tol: float, max_iter: int, *, rough: bool = False) -> Ascent:
        """Take L-BFGS steps until less than `tol` is left to gain, or about that."""
        self.converged = False
        with np.errstate(all="ignore"):  # a step that overflows is refused
            while self.n_iter < max_iter and not self.converged:
                self.converged = self._iterate(tol, rough)
        return self

    def run_epochs(
        self, batch_size: int, max_iter: int, rng: np.random.Generator
    ) -> Ascent:
        """Take stochastic steps, on batches that grow until one holds every row.

        Batches double when an epoch gains little: by then noise is what is left.
        """
        rows = self.objective.rows
        while batch_size < len(rows.X) and self.n_iter < max_iter:
            parameters, n_batches = self.point.parameters, -(-len(rows.X) // batch_size)
            usual = rows.weights.sum() / n_batches
            for batch in np.array_split(rng.permutation(len(rows.X)), n_batches):
                part = Rows(rows.X[batch], rows.weights[batch], usual, rows.workers)
                parameters = self.objective.on(part).step(parameters, n_batches**-0.5)
            point = self.objective.at(parameters)
            if not point.value - self.point.value > 1e-3:
                batch_size *= 2
            self._arrive(point if point.value > self.point.value else self.point)
        return self

    def _iterate(self, tol: float, rough: bool) -> bool:
        """Take a step, unless there is no need; return whether it has converged."""
        point = self.point
        natural = point.gradient * point.inverse_fisher
        if self.n_iter and np.abs(natural).max() < _LONGEST_STEP:
            direction = self.curvature.direction(point)
            predicted_gain = float(point.gradient @ direction) / 2
            if self._has_levelled(predicted_gain, tol, rough):
                return True
            if self.curvature.n_pairs or predicted_gain > 0.1 * self._last_gains(1)[0]:
                if self._search_line(direction):
                    return False
                self.curvature = Curvature(len(natural))
        # EM's step is best far from a maximum, where the quadratic model fails, and
        # for as long as each gain is a small part of the last.
        new = self.objective.at(self.objective.em_step(point.parameters, point.sums))
        gained = new.value > point.value + 1e-15 * (1 + abs(point.value))
        self._arrive(new if gained else point)
        return not gained

    def _has_levelled(self, predicted_gain: float, tol: float, rough: bool) -> bool:
        """Return whether less than `tol` is left to gain.

        One small gain may be a plateau. So several steps must gain little in all,
        unless the gains have been falling as fast as they do only near a local maximum.
        """
        if not predicted_gain < tol:
            return False
        values, patience = self.values, 2 if rough else 5
        if len(values) > patience and values[-1] - values[-1 - patience] < tol:
            return True
        # Passes over few rows are cheap, so stop early only well below `tol`.
        if not rough and predicted_gain > tol * len(self.objective.rows.X) / _MANY_ROWS:
            return False
        first, *later = [*self._last_gains(4), predicted_gain]
        falls = [gain < first * _FAST**age for age, gain in enumerate(later, 1)]
        return len(falls) > 1 and all(falls[-2:])

    def _last_gains(self, n_steps: int) -> list[float]:
        return [new - old for old, new in pairwise(self.values[-n_steps - 1 :])]

    def _search_line(self, direction: FloatArray) -> bool:
        """Backtrack until a step gains enough; return whether one did."""
        point = self.point
        slope = point.gradient @ direction
        if not slope > 1e-15 * (1 + abs(point.value)):
            return False
        length = min(1.0, _LONGEST_STEP / np.abs(direction).max())
        for _ in range(4):
            step = length * direction
            new = self.objective.at(self.objective.move(point.parameters, step))
            share = (new.value - point.value) / (length * slope)
            if share > 1e-4:
                self.curvature.learn(step, length, point, new)
                self._arrive(new)
                return True
            length *= max(0.1, 0.5 / (1 - share))  # the maximum of a fitted parabola
        return False

    def _arrive(self, point: Point) -> None:
        self.point = point
        self.values.append(point.value)
