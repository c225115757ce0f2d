"""Q3, Q4 and Q9: classes, clusters and outliers, judged by labels."""

from functools import partial

import numpy as np
import tables
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import adjusted_rand_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors

import sklearn_dens

from .study import Check, Study


def cross_validated(classifier, X, y):
    classes, y = np.unique(y, return_inverse=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chances = cross_val_predict(classifier, X, y, cv=folds, method="predict_proba")
    loss = log_loss(y, chances, labels=range(len(classes)))
    return np.mean(chances.argmax(axis=1) == y), loss


def density_classifier(table):
    accuracy, loss = cross_validated(sklearn_dens.DensityClassifier(), *table)
    return {"accuracy": accuracy, "log loss": loss}


def forest(table):
    peer = RandomForestClassifier(300, random_state=0)
    accuracy, loss = cross_validated(peer, *table)
    return {"forest accuracy": accuracy, "forest log loss": loss}


def judge_classes(figures, accuracy=None, loss=None):
    """Judge by the given targets, or else by the forest."""
    mean = figures.mean(skipna=False)
    its_accuracy, its_loss = mean["forest accuracy"], mean["forest log loss"]
    return [
        Check(
            "mean accuracy",
            mean["accuracy"],
            low=accuracy or its_accuracy,
            peer=f"a forest of 300 trees {its_accuracy:.3f}",
        ),
        Check(
            "mean log loss",
            mean["log loss"],
            high=loss or its_loss,
            peer=f"a forest of 300 trees {its_loss:.3f}",
        ),
    ]


def clusters(table):
    X, y = table
    model = sklearn_dens.GradientGMM("auto", "auto", random_state=0).fit(X)
    index = adjusted_rand_score(y, model.predict(X))
    return {"index": index, "components": len(model.weights_), "classes": len(set(y))}


def judge_clusters(figures):
    mean = figures["index"].mean(skipna=False)
    return [Check("mean adjusted Rand index", mean, low=0.79, peer="Mclust 0.79")]


def rarest_as_outliers(X, y):
    """Return half of the usual rows, then the other half and the rarest class."""
    classes, counts = np.unique(y, return_counts=True)
    rare = y == classes[counts.argmin()]
    usual = np.random.default_rng(0).permutation(X[~rare])
    train, fresh = np.split(usual, [len(usual) // 2])
    is_outlier = np.repeat([False, True], [len(fresh), rare.sum()])
    return train, np.vstack([fresh, X[rare]]), is_outlier


def detector(table):
    train, test, is_outlier = rarest_as_outliers(*table)
    model = sklearn_dens.DensityOutlierDetector().fit(train)
    return {
        "AUC": roc_auc_score(is_outlier, -model.score_samples(test)),
        "flagged": np.mean(model.predict(test[~is_outlier]) == -1),
    }


def neighbor_distance(table):
    train, test, is_outlier = rarest_as_outliers(*table)
    sd = train.std(axis=0)
    sd[sd == 0] = 1
    distances, _ = NearestNeighbors().fit(train / sd).kneighbors(test / sd)
    return {"neighbour AUC": roc_auc_score(is_outlier, distances[:, -1])}


def judge_outliers(figures, auc=None):
    """Judge by the given target, or else by the peer."""
    mean = figures.mean(skipna=False)
    its_auc = mean["neighbour AUC"]
    peer = f"distance to the 5th neighbour {its_auc:.3f}"
    return [
        Check("mean AUC", mean["AUC"], low=auc or its_auc, peer=peer),
        Check("share of fresh usual rows flagged", mean["flagged"], 0.03, 0.07),
    ]


def rows():
    work = "DensityClassifier(): 5 stratified folds"
    study = partial(Study, work, ours=density_classifier, peers=forest)
    judge = partial(judge_classes, accuracy=0.915, loss=0.30)
    yield "Q3", study(tables.LABELLED, judge=judge)
    yield "unseen/Q3", study(tables.UNSEEN_LABELLED, judge=judge_classes)

    work = 'GradientGMM("auto", "auto"): clusters against the labels'
    four = {n: tables.LABELLED[n] for n in ("iris", "crabs", "penguins", "wine")}
    yield "Q4", Study(work, four, clusters, judge_clusters)

    work = "DensityOutlierDetector(): the rarest class as outliers"
    study = partial(Study, work, ours=detector, peers=neighbor_distance)
    yield "Q9", study(tables.LABELLED, judge=partial(judge_outliers, auc=0.905))
    yield "unseen/Q9", study(tables.UNSEEN_LABELLED, judge=judge_outliers)
