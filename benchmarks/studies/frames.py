"""Q6 to Q8: imputed cells, conditional quantiles and synthetic rows."""

from functools import partial

import numpy as np
import pandas as pd
import tables
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.model_selection import StratifiedKFold, cross_val_score

import sklearn_dens

from .study import Check, Study

QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def with_gaps(X, share):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


def imputation_error(imputer, X):
    train, test = tables.held_out(X)
    mean, sd = train.mean(axis=0), train.std(axis=0)
    train, test = (train - mean) / sd, (test - mean) / sd
    gappy = with_gaps(test, 0.2)
    errors = imputer.fit(train).transform(gappy) - test
    return np.sqrt(np.mean(errors[np.isnan(gappy)] ** 2))


def density_imputer(X):
    return {"ours": imputation_error(sklearn_dens.DensityImputer(random_state=0), X)}


def other_imputers(X):
    peers = IterativeImputer(random_state=0), KNNImputer()
    return {type(peer).__name__: imputation_error(peer, X) for peer in peers}


def judge_imputation(figures):
    peers = figures.drop(columns="ours")
    ratio = gmean(figures["ours"] / peers.min(axis=1))
    peer = f"the better of {' and '.join(peers)} 1"
    return [Check("RMSE over the peer's, geometric mean", ratio, high=0.87, peer=peer)]


def density_quantiles(X, y, queries):
    model = sklearn_dens.DensityRegressor(random_state=0).fit(X, y)
    return model.predict_quantiles(queries, QUANTILES)


def boosted_quantiles(X, y, queries):
    boosting = partial(HistGradientBoostingRegressor, "quantile", random_state=0)
    fits = (boosting(quantile=quantile).fit(X, y) for quantile in QUANTILES)
    return np.column_stack([fit.predict(queries) for fit in fits])


def pinball_loss(y, quantiles):
    errors = y[:, None] - quantiles
    return np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean()


def last_column(predict, name, X):
    train, test = tables.held_out(X)
    y, quantiles = test[:, -1], predict(train[:, :-1], train[:, -1], test[:, :-1])
    covered = (quantiles[:, 0] <= y) & (y <= quantiles[:, -1])
    loss = pinball_loss(y, quantiles) / y.std()
    return {f"{name} loss": loss, f"{name} cover": covered.mean()}


def judge_quantiles(figures):
    ratio = gmean(figures["our loss"] / figures["boosted loss"])
    cover = figures.mean(skipna=False)
    return [
        Check(
            "pinball loss over the peer's, geometric mean",
            ratio,
            high=0.70,
            peer="HistGradientBoostingRegressor 1",
        ),
        Check(
            "mean cover of 90% intervals",
            cover["our cover"],
            low=0.87,
            high=0.93,
            peer=f"HistGradientBoostingRegressor {cover['boosted cover']:.3f}",
        ),
    ]


def telling_apart(first, second):
    """Return the cross-validated AUC of a classifier of the two frames' rows."""
    both = pd.concat([first, second], ignore_index=True)
    origin = np.repeat([0, 1], [len(first), len(second)])
    judge = HistGradientBoostingClassifier(random_state=0)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return cross_val_score(judge, both, origin, cv=folds, scoring="roc_auc").mean()


def share_nearer(draws, train, other):
    """Return the share of draws whose nearest real row was fitted; ties count half."""
    other = other[: len(train)]
    frame = pd.concat([draws, train, other], ignore_index=True)
    numbers = frame.select_dtypes("number").columns
    frame[numbers] = frame[numbers] / train[numbers].std()
    points = pd.get_dummies(frame).to_numpy(float)
    draws, *real = np.split(points, [len(draws), len(draws) + len(train)])
    to_train, to_other = (cdist(draws, rows).min(axis=1) for rows in real)
    return np.mean(np.sign(to_other - to_train) + 1) / 2


def synthetic_rows(halves):
    train, other = halves
    model = sklearn_dens.TableDensity(random_state=0).fit(train)
    draws = model.sample(len(other), random_state=0)
    return {
        "AUC": telling_apart(draws, other),
        "nearer": share_nearer(draws, train, other),
    }


def real_rows(halves):
    return {"real rows' AUC": telling_apart(*halves)}


def judge_draws(figures, peer=""):
    mean = figures.mean(skipna=False)
    real = mean["real rows' AUC"]
    nearer = figures["nearer"].max(skipna=False)
    return [
        Check("mean AUC", mean["AUC"], high=0.65, peer=f"{peer}real rows {real:.2f}"),
        Check("largest share nearer to the fitted half", nearer, high=0.65),
    ]


def rows():
    work = "DensityImputer(): a fifth of the held-out cells hidden"
    parts = density_imputer, judge_imputation, other_imputers
    yield "Q6", Study(work, tables.NUMERIC, *parts)
    yield "unseen/Q6", Study(work, tables.UNSEEN_NUMERIC, *parts)

    work = "DensityRegressor(): five quantiles of the last column"
    ours = partial(last_column, density_quantiles, "our")
    peers = partial(last_column, boosted_quantiles, "boosted")
    yield "Q7", Study(work, tables.NUMERIC, ours, judge_quantiles, peers)

    work = "TableDensity().sample: draws told from real rows by boosted trees"
    study = partial(Study, work, ours=synthetic_rows, peers=real_rows)
    yield "Q8", study(tables.MIXED, judge=partial(judge_draws, peer="arfpy 0.84; "))
    yield "unseen/Q8", study(tables.UNSEEN_MIXED, judge=judge_draws)
