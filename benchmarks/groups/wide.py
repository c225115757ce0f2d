"""Every method of every estimator: from an array, with weights, from a data frame."""

from functools import cached_property, lru_cache, partial
from itertools import product

import numpy as np
import oracles
import pandas as pd
from datasets import label, shape, sized
from harness import Case, Peer
from subjects import SUBJECTS

SIZES = 100, 10_000, 10**6
PATIENCE = 0.08
FITS = {"fit", "partial_fit", "fit_predict"}
TOTALS = {"score", "bic", "aic"}  # one number for all rows
WEIGHTED = FITS | TOTALS
N_CHECKED = 200


class Setting:
    """One subject on one data set, with the fitted models that its rows share."""

    def __init__(self, name, n, form):
        self.subject = subject = SUBJECTS[name]
        self.X = subject.kind(sized(n), subject.n_columns)
        n, rng = len(self.X), np.random.default_rng(0)
        self.y = (self.X[:, 0] + rng.normal(size=n) > self.X[:, 0].mean()).astype(int)
        self.weights = (
            rng.integers(1, 4, n).astype(float) if form == "weights" else None
        )
        self.given = self.X
        if form == "frame":
            self.given = pd.DataFrame(self.X).add_prefix("x")
        self.n_queries = min(n, subject.max_queries(n))
        self.n_checked = min(self.n_queries, N_CHECKED)

    def arguments(self, method, n_rows=None):
        """Return the arguments of a method for the first rows, or for all."""
        rows = [self.given[:n_rows]]
        if method in FITS | {"score"}:
            rows.append(self.y[:n_rows])
        weighted = method in WEIGHTED and self.weights is not None
        return rows, {"sample_weight": self.weights[:n_rows]} if weighted else {}

    def bound(self, model, method, n_rows=None):
        rows, options = self.arguments(method, n_rows)
        return partial(getattr(model, method), *rows, **options)

    def fitted(self, make):
        return self.bound(make(self.X), "fit")()

    @cached_property
    def model(self):
        return self.fitted(self.subject.make)

    @cached_property
    def peer(self):
        return self.fitted(self.subject.peer)

    def oracle_of(self, model):
        """Return an oracle, for which a weight means that many copies of a row."""
        copies = 1 if self.weights is None else self.weights.astype(int)
        X, y = self.X.repeat(copies, axis=0), self.y.repeat(copies)
        if self.subject.oracle:
            return self.subject.oracle(model, X, y)
        return self.subject.peer(X).fit(X, y)

    @cached_property
    def oracle(self):
        return self.oracle_of(self.model)

    def expected(self, oracle, method, n_rows):
        (rows, *rest), options = self.arguments(method, n_rows)
        return getattr(oracle, method)(np.asarray(rows), *rest, **options)


setting = lru_cache(maxsize=1)(Setting)


def fitting(s, method):
    """Return our call, the peer, and the error of our answer."""
    probe, n_checked = s.subject.probe, s.n_checked

    def run(make, model=None):
        model = model or make(s.X)
        labels = s.bound(model, method)()
        if s.subject.keeps_rows:  # what is built on first use is part of the fit
            s.bound(model, probe, n_checked)()
        return model, labels

    def error(answer):
        model, labels = answer
        oracle = s.oracle_of(model)
        if method == "fit_predict":
            return oracles.gap(labels[:n_checked], oracle.predict(s.X[:n_checked]))
        expected = s.expected(oracle, probe, n_checked)
        return oracles.gap(s.bound(model, probe, n_checked)(), expected)

    make, make_peer = s.subject.make, s.subject.peer
    if method == "partial_fit":  # later batches, as most of a stream is
        return (
            partial(run, make, s.bound(make(s.X), method)()),
            Peer(partial(run, make_peer, s.peer)),
            error,
        )
    return partial(run, make), Peer(partial(run, make_peer)), error


def sampling(s, method):
    n = min(len(s.X), 50_000) if s.subject.keeps_rows else len(s.X)

    def error(draws):
        rows = draws[0] if isinstance(draws, tuple) else draws
        return oracles.draws_gap(rows, s.X)

    return partial(s.model.sample, n, 0), Peer(partial(s.peer.sample, n, 0)), error


def leaving_one_out(s, method):
    """Return the calls; the peer's time for a few rows is scaled up to all."""
    expected = s.expected(s.oracle, method, s.n_checked)
    return (
        s.model.score_leave_one_out,
        Peer(s.bound(s.peer, method, s.n_queries), factor=len(s.X) / s.n_queries),
        lambda answer: oracles.gap(answer[: s.n_checked], expected),
    )


def inverting(s, method):
    points = s.model.transform(s.given)
    return (
        partial(s.model.inverse_transform, points),
        Peer(partial(s.peer.inverse_transform, points)),
        partial(oracles.gap, expected=s.X),
    )


def querying(s, method):
    n_checked = s.n_queries if method in TOTALS else s.n_checked
    expected = s.expected(s.oracle, method, n_checked)

    def error(answer):
        if method == "kneighbors":
            return oracles.gap(answer[0][:n_checked], expected[0])
        return oracles.gap(answer if method in TOTALS else answer[:n_checked], expected)

    calls = [s.bound(model, method, s.n_queries) for model in (s.model, s.peer)]
    return calls[0], Peer(calls[1]), error


BUILDERS = dict.fromkeys(FITS, fitting) | {
    "sample": sampling,
    "score_leave_one_out": leaving_one_out,
    "inverse_transform": inverting,
}


def method_case(name, method, n, form):
    s = setting(name, n, form)
    build = BUILDERS.get(method, querying)
    ours, peer, error = build(s, method)
    peer.checked = False
    library = s.subject.peer(s.X).library + ", estimated" * (peer.factor != 1)
    tolerances = {"sample": 0.03 + oracles.draws_tolerance(len(s.X))}
    capped = build is querying and s.n_queries < len(s.X)
    return Case(
        work=f"{name}.{method}; {shape(s.X, s.X[: s.n_queries] if capped else None)}",
        ours=ours,
        peers={library: peer},
        error=error,
        tolerance=(tolerances | s.subject.tolerances).get(method, 1e-7),
        input_bytes=s.X.nbytes,
        patience=PATIENCE,
    )


def differs(subject, method, form):
    """Return whether this form of input changes the work of the method."""
    if form == "frame":
        return method not in {"sample", "score_leave_one_out", "inverse_transform"}
    if form == "weights":
        return method in WEIGHTED or (subject.keeps_rows and method != "kneighbors")
    return True


def rows():
    for (name, subject), n in product(SUBJECTS.items(), SIZES):
        for form, method in product(
            ("array", "weights", "frame"), subject.methods.split()
        ):
            if differs(subject, method, form):
                case = partial(method_case, name, method, n, form)
                yield f"wide/{name}.{method}/{label(n)}/{form}", case
