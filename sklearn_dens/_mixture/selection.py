"""The choice of the number of components, and among families, by BIC.

Each fit starts from the last, with one component split in two. That costs a few
passes, where a search from k-means costs hundreds. But it keeps early mistakes, so
small mixtures also start from k-means, and a way back down merges components.
Components of one volume gain only when all can shrink, so they also try a long leap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from .._data.effective_size import kish_unit
from .._typing import FloatArray
from .ascent import Ascent
from .objective import Objective, Parameters, Point, Rows, counts_of
from .search import MixtureSearch, Settings, local_maximum, n_parameters
from .seeding import Sampler
from .splitting import (
    SAMPLE_ROWS,
    SplittableFamily,
    Splitter,
    merged,
    start_from_shares,
    starved,
)

_FRESH_COMPONENTS = 8  # with more, k-means seldom beats a split
_FRESH_FAMILIES = 3  # the others start from the fits of these
_FEW_STEPS, _MANY_STEPS = 3, 100  # of a glance at a start, and of a rough fit
_PATIENCE = 3  # components past the best, or half as many again
_LEAP = 8  # times the best number: each component may span a row of that many clusters
_FINALISTS = 4  # rough fits, which climb on if they are close
_MOST_STARVED = 0.095  # of the rows: under 1 in 10
_SLIVER = 0.1  # of a row; a component with less has none
# Changes in BIC, as shares of its penalty for one component.
_ROUGH, _FINE = 0.02, 0.0005  # what a fit may leave ungained
_CLEAR_GAIN = 0.5  # with more from a split, the best number lies further on


def select(
    objectives: Sequence[Objective],
    settings: Settings,
    rng: np.random.Generator,
    n_components: int | None = None,
) -> tuple[Ascent, FloatArray]:
    """Return the fit of least BIC, and the least BIC of 1, 2, ... components.

    The objectives are on the same rows. The first family must include the others, so
    that it bounds their likelihoods. If `n_components` is given, only it is tried.
    """
    rows = objectives[0].rows
    sample = rows.at_hand()
    if len(rows.X) > SAMPLE_ROWS:
        sample = Sampler(rows, objectives[0].family.embed).draw(SAMPLE_ROWS, rng)
    paths: list[_Path] = []
    for objective in objectives:
        paths.append(path := _Path(objective, sample, settings, rng, paths.copy()))
        if n_components is None:
            path.explore()
        else:
            path.extend(n_components)

    def ranking() -> list[_Fit]:
        fits = (fit for path in paths for fit in path.fits.values())
        return sorted(fits, key=lambda fit: fit.rank)

    # A rough fit may have stopped on a plateau, so the close ones climb on.
    best, *others = ranking()[:_FINALISTS]
    margin = _CLEAR_GAIN * best.path.price(best.k)
    if close := [fit for fit in others if fit.bic < best.bic + margin]:
        for fit in (best, *close):
            fit.path.consider(fit.parameters, _FINE)
    while True:
        best = ranking()[0]
        ascent = best.path.finish(best.parameters)
        if n_components is not None or not best.path.drop_empty(ascent):
            break
    bic_path = np.full(max(fit.k for fit in ranking()), np.inf)
    for fit in ranking():
        bic_path[fit.k - 1] = min(bic_path[fit.k - 1], fit.bic)
    return ascent, bic_path


class _Fit(NamedTuple):
    path: _Path
    k: int
    parameters: Parameters
    merit: float
    bic: float

    @property
    def rank(self) -> tuple[float, float]:
        """A key for sorting. Of families that come to the same, the first wins."""
        return self.bic + 1e-3 * len(self.path.earlier), -self.merit


class _Path:
    """The best fits so far of one family, by their number of components."""

    def __init__(
        self,
        objective: Objective,
        sample: Rows,
        settings: Settings,
        rng: np.random.Generator,
        earlier: list[_Path],
    ) -> None:
        self.fits: dict[int, _Fit] = {}
        self._objective = objective
        self._family = cast(SplittableFamily, objective.family)
        self._sample = objective.on(sample)
        self._settings, self._rng = settings, rng
        self.earlier = earlier
        self._searched: set[int] = set()
        self._handicap = 0.0  # half of what the constraints cost at the leading number
        self._search = MixtureSearch(objective, settings, rng, sphere=True)
        self._splitter = Splitter(self._sample, self._family, rng)

    def explore(self) -> None:
        """Add components until BIC has stopped falling, and then merge them again."""
        if self.earlier:
            self.extend(k := _best(self.earlier).k)
            if k in self.fits and k in self.earlier[0].fits:
                loss = self.earlier[0].fits[k].merit - self.fits[k].merit
                self._handicap = max(loss, 0) / 2
        best = self._grow(1)
        most = self._settings.max_components
        while best + _PATIENCE <= most and self._try_afresh(best):
            best = self._grow(best + 1)
        if self._family.shares_volume and not self.earlier:
            best = self._leap(best)
        if not self.fits or _FRESH_COMPONENTS < best == most:
            return
        self.consider(self.fits[best].parameters)  # so that rivals meet it at its best
        for k in range(min(best + 2, max(self.fits)), 2, -1):
            least = _best([self]).bic
            if k in self.fits and (k > best or self.fits[k].bic == least):
                self._merge(k)

    def _merge(self, k: int) -> None:
        """Fit one component fewer than `k`, from two that are made one."""
        shares = merged(self._shares(self.fits[k]), self._sample.rows.weights)
        self.consider(start_from_shares(self._sample, shares))

    def _leap(self, best: int) -> int:
        """Try far more components, and merge down if that wins; return the best."""
        affordable = len(self._sample.rows.X) // self._family.least_rows
        far = min(_LEAP * best, self._settings.max_components, affordable)
        if far <= (last := max(self.fits)):
            return best
        glance = self._settings._replace(n_init=1, max_iter=_FEW_STEPS)
        trial = MixtureSearch(self._objective, glance, self._rng).race(far).point
        fit = self._judge(Ascent(self._objective, trial.parameters))
        if not fit.bic < self.fits[best].bic:
            return best
        self.fits[far] = fit
        self._try_afresh(far)
        for k in range(far, last, -1):
            self._merge(k)
        return _best([self]).k

    def _grow(self, first: int) -> int:
        """Fit from `first` components up; return the best number."""
        best = max(first - 1, 1)
        most = min(self._settings.max_components, len(self._sample.rows.X))
        for k in range(first, most + 1):
            self.extend(k)
            best = _best([self] if self.fits else self.earlier).k
            if k >= best + max(_PATIENCE, best // 2):
                break
            if k == best + 1:
                self._splitter.forget()
        return best

    def extend(self, k: int) -> None:
        """Fit `k` components: by a split, from other families, and from k-means."""
        if self._is_hopeless(k):
            return
        if (last := self.fits.get(k - 1)) is not None:
            # Well short of the best number, a fit need only be a start for the next.
            enough = last.bic - _CLEAR_GAIN * self.price(k)
            self.consider(self._splitter.split(last.parameters), enough=enough)
            if self.fits[k].bic < enough < math.inf and not self.earlier:
                return
        rivals = [path.fits[k] for path in self.earlier if k in path.fits]
        if k > 1 and rivals:
            leader = min(rivals, key=lambda fit: fit.rank)
            for fit in [leader] if leader is rivals[0] else [leader, rivals[0]]:
                if self.consider(start_from_shares(self._sample, self._shares(fit))):
                    self._splitter.forget()
        if k <= _FRESH_COMPONENTS or k not in self.fits:
            self._try_afresh(k)

    def _try_afresh(self, k: int) -> bool:
        """Search from k-means, once; return whether that found a better fit."""
        if k in self._searched or self._is_hopeless(k):
            return False
        if len(self.earlier) >= _FRESH_FAMILIES and k in self.fits:
            return False
        self._searched.add(k)
        if improved := self.consider(self._search.race(k).point.parameters):
            self._splitter.forget()
        return improved

    def consider(
        self, start: Parameters, tolerance: float = _ROUGH, enough: float = -math.inf
    ) -> bool:
        """Climb from `start`, and keep the best fit; return whether it is clearly new.

        A BIC below `enough` ends the climb after a few steps.
        """
        objective, k = self._objective, len(start["log_weights"])
        tol = tolerance * self.price(k) / (2 * objective.n_observations)
        tol = max(tol, self._settings.tol)
        max_iter = min(self._settings.max_iter, _MANY_STEPS)
        ascent = local_maximum(
            Ascent(objective, start), tol, min(max_iter, _FEW_STEPS), rough=True
        )
        if not self._judge(ascent).bic < enough < math.inf:
            ascent = local_maximum(ascent, tol, max_iter, rough=True)
        # A component of a few rows is made wide. It then stands for the tail that
        # they came from, and the next outlier needs no other.
        wide = np.full(k, k == 1 or self._family.shares_volume)
        while (new := starved(objective, counts_of(ascent.point.sums)) & ~wide).any():
            widened = self._family.widen(ascent.point.parameters, new)
            ascent = Ascent(objective, widened).climb(tol, max_iter, rough=True)
            wide |= new
        fit, old = self._judge(ascent), self.fits.get(k)
        if old is None or fit.rank < old.rank:
            self.fits[k] = fit
        return old is None or fit.bic < old.bic - 10 * tolerance * self.price(k)

    def finish(self, start: Parameters) -> Ascent:
        """Return the converged fit from `start`, and record it."""
        ascent = Ascent(self._objective, start)
        if stretched := self._family.stretch_tails(ascent.point, self._objective):
            ascent = Ascent(self._objective, stretched)
        ascent = self._search.finish(ascent)
        self.fits[len(start["log_weights"])] = self._judge(ascent)
        return ascent

    def drop_empty(self, ascent: Ascent) -> bool:
        """Refit without any component that has lost its rows; return whether one had.

        It is then all prior, which for a widened one spoils the mixture's moments.
        """
        counts = counts_of(ascent.point.sums) * self._objective.n_observations
        if (kept := counts > _SLIVER).all():
            return False
        fit = self.fits[len(kept)]
        self.fits[fit.k] = fit._replace(bic=math.inf)
        self.consider(start_from_shares(self._sample, self._shares(fit)[kept]))
        return True

    def price(self, k: int) -> float:
        """Return BIC's penalty for each of `k` components."""
        objective = self._objective
        return n_parameters(objective, k) * math.log(objective.n_observations) / k

    def _bic(self, k: int, merit: float) -> float:
        return k * self.price(k) - 2 * self._objective.n_observations * merit

    def _is_hopeless(self, k: int) -> bool:
        """Return whether the first family's fit shows that this one cannot win."""
        widest = self.earlier[0].fits.get(k) if self.earlier else None
        if widest is None or widest.bic == math.inf:
            return False
        margin = widest.path.price(k)  # that fit may be a poor local maximum
        bound = self._bic(k, widest.merit - self._handicap)
        return bound > _best([self, *self.earlier]).bic + margin

    def _judge(self, ascent: Ascent) -> _Fit:
        objective, point = self._objective, ascent.point
        merit, counts = objective.merit(point), counts_of(point.sums)
        k, n = len(counts), objective.n_observations
        # Whole rows: a wide component shares its own with the others.
        n_starved = np.ceil(counts[starved(objective, counts)] * n - _SLIVER).sum()
        is_sound = k == 1 or n_starved <= _MOST_STARVED * n
        bic = self._bic(k, merit) + self.price(k) * self._surcharge(point)
        return _Fit(self, k, point.parameters, merit, bic if is_sound else math.inf)

    def _surcharge(self, point: Point) -> float:
        """Return how many more components BIC should charge for, if weights differ.

        A component on rows that are twice as heavy as usual has half as many as it
        seems to, and overfits them twice as much (Kish's design effect).
        """
        least, X, excess = self._heavy_rows
        if not len(X):
            return 0.0
        objective, workers = self._objective, self._objective.rows.workers
        sums = self._family.statistics(point.parameters, X, excess, workers)[1]
        effects = least + counts_of(sums) / (counts_of(point.sums) + objective.prior)
        return float(np.maximum(effects - 1, 0).sum())

    @cached_property
    def _heavy_rows(self) -> tuple[float, FloatArray, FloatArray]:
        """The least ratio of a weight to the usual one, and the rows that exceed it.

        Each comes with its share times its excess. Where a few rows have copies, a pass
        over just those is cheap. Counts, as at a point mass, have no excess.
        """
        if self.earlier:  # which have the same rows
            return self.earlier[0]._heavy_rows
        rows = self._objective.rows
        usual, heaviest = kish_unit(rows.weights)
        ratios = rows.weights / usual
        heavy = (ratios > (least := ratios.min())) & (rows.weights <= heaviest)
        heavy &= self._objective.n_observations < len(rows.X)
        return least, rows.X[heavy], rows.weights[heavy] * (ratios[heavy] - least)

    def _shares(self, fit: _Fit) -> FloatArray:
        rows, family = self._sample.rows, fit.path._family
        return family.responsibilities(fit.parameters, rows.X, rows.workers).T.copy()


def _best(paths: list[_Path]) -> _Fit:
    fits = (fit for path in paths for fit in path.fits.values())
    return min(fits, key=lambda fit: fit.rank)
