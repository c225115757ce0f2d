"""What a user would write without sklearn_dens, under our method names.

Those in NumPy and SciPy check no input. One that has no use for weights ignores
them, which can only make it faster. Most also serve as oracles.
"""

import numpy as np
import oracles
from peers import log, scipy_tree
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold
from sklearn.neighbors import KernelDensity, KNeighborsClassifier


class Plain:
    def fit(self, X, y=None, sample_weight=None):
        self.learn(np.asarray(X), y, sample_weight)
        return self

    partial_fit = fit  # the work of one batch, less the merge

    def score(self, X, y=None, sample_weight=None):
        return np.average(self.score_samples(X), weights=sample_weight)

    def deviance(self, X, sample_weight):
        n = len(X) if sample_weight is None else sample_weight.sum()
        return -2 * n * self.score(X, None, sample_weight), n

    def bic(self, X, sample_weight=None):
        deviance, n = self.deviance(X, sample_weight)
        return deviance + self.n_parameters * np.log(n)

    def aic(self, X, sample_weight=None):
        return self.deviance(X, sample_weight)[0] + 2 * self.n_parameters


class Gaussian(Plain):
    library = "NumPy and SciPy"

    def learn(self, X, y, weights):
        d = X.shape[1]
        self.n_parameters = d * (d + 3) // 2
        self.mean = np.average(X, axis=0, weights=weights)
        self.covariance = np.cov(X, rowvar=False, ddof=0, aweights=weights)
        self.frozen = stats.multivariate_normal(self.mean, self.covariance)

    def score_samples(self, X):
        return self.frozen.logpdf(X)

    def mahalanobis(self, X):
        white = self.frozen.cov_object.whiten(np.asarray(X) - self.mean)
        return np.einsum("ij,ij->i", white, white)

    def sample(self, n, seed):
        return np.random.default_rng(seed).multivariate_normal(
            self.mean, self.covariance, n, method="cholesky"
        )


class GaussianOutliers(Gaussian):
    def learn(self, X, y, weights):
        super().learn(X, y, weights)
        scores = [Gaussian().fit(X[a]).score_samples(X[b]) for a, b in KFold().split(X)]
        self.offset_ = np.quantile(np.concatenate(scores), 0.05)

    def decision_function(self, X):
        return self.score_samples(X) - self.offset_

    def predict(self, X):
        return np.where(self.decision_function(X) < 0, -1, 1)


class VonMises(Plain):
    """One column of angles."""

    library = "SciPy"
    n_parameters = 2

    def learn(self, X, y, weights):
        self.concentration, self.direction, _ = stats.vonmises.fit(X[:, 0], fscale=1)

    def score_samples(self, X):
        x = np.asarray(X)[:, 0]
        return stats.vonmises.logpdf(x, self.concentration, self.direction)

    def predict_proba(self, X):
        return special.softmax(self.score_samples(X)[:, None], axis=1)

    def predict(self, X):
        return self.score_samples(X)[:, None].argmax(axis=1)

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        return rng.vonmises(self.direction, self.concentration, (n, 1)) % (2 * np.pi)


class Histogram(Plain):
    library = "NumPy"

    def __init__(self, bins):
        self.bins = bins

    def learn(self, X, y, weights):
        if X.shape[1] == 1:  # NumPy's fast path
            counts, *self.edges = np.histogram(X[:, 0], self.bins, weights=weights)
        else:
            counts, self.edges = np.histogramdd(X, self.bins, weights=weights)
        self.mass = counts / counts.sum()
        self.low, self.width = np.array([(e[0], e[1] - e[0]) for e in self.edges]).T

    def score_samples(self, X):
        """Look up rows that lie within the edges."""
        cells = ((np.asarray(X) - self.low) / self.width).astype(np.intp)
        table = log(self.mass / self.width.prod())
        return table[tuple(np.minimum(cells, self.bins - 1).T)]

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        chosen = rng.choice(self.mass.size, n, p=self.mass.ravel())
        cells = np.column_stack(np.unravel_index(chosen, self.mass.shape))
        return self.low + self.width * (cells + rng.random(cells.shape))


class Categories(Plain):
    """One column of labels."""

    library = "NumPy"

    def learn(self, X, y, weights):
        if weights is None:
            self.labels, counts = np.unique(X, return_counts=True)
        else:
            self.labels, codes = np.unique(X[:, 0], return_inverse=True)
            counts = np.bincount(codes, weights)
        self.p = counts / counts.sum()

    def score_samples(self, X):
        return np.log(self.p)[np.searchsorted(self.labels, np.asarray(X)[:, 0])]

    def sample(self, n, seed):
        return np.random.default_rng(seed).choice(self.labels, (n, 1), p=self.p)


class Counts(Plain):
    """A discrete family of SciPy's, given as a function of the column means."""

    library = "SciPy"

    def __init__(self, family, parameters):
        self.family, self.parameters = family, parameters

    def learn(self, X, y, weights):
        self.mean = np.average(X, axis=0, weights=weights)

    def score_samples(self, X):
        terms = self.family.logpmf(np.asarray(X), *self.parameters(self.mean))
        return terms.reshape(len(X), -1).sum(axis=1)

    def sample(self, n, seed):
        size = n if self.family is stats.multinomial else (n, len(self.mean))
        rng = np.random.default_rng(seed)
        return self.family.rvs(*self.parameters(self.mean), size=size, random_state=rng)


class CosineAndSine(Plain):
    """One column of angles."""

    library = "NumPy"

    def learn(self, X, y, weights):
        pass

    def transform(self, X):
        x = np.asarray(X)
        return np.hstack([np.cos(x), np.sin(x)])

    def inverse_transform(self, X):
        points = np.asarray(X)
        return np.arctan2(points[:, 1:], points[:, :1]) % (2 * np.pi)


class Neighbors(Plain):
    library = "cKDTree"

    def __init__(self, k):
        self.k = k

    def learn(self, X, y, weights):
        self.tree, self.y = scipy_tree(X), y

    def kneighbors(self, X, k=None):
        workers = -1 if len(X) > 500 else 1  # its threads are slow to start
        return self.tree.query(X, k or self.k, workers=workers)

    def score_samples(self, X, n_left_out=0):
        radius, d = self.kneighbors(X, [self.k + n_left_out])[0][:, 0], self.tree.m
        volume = oracles.ball_volume(d) * radius**d
        return np.log(self.k / ((self.tree.n - n_left_out) * volume))

    def score_leave_one_out(self, X):
        return self.score_samples(X, n_left_out=1)

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        rows = self.tree.data[rng.integers(self.tree.n, size=n)]
        radius = self.kneighbors(rows, [self.k])[0]
        return rows + radius / np.sqrt(self.tree.m) * rng.normal(size=rows.shape)


class Classifier(Plain):
    """Labels are 0, 1, ..."""

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def score(self, X, y, sample_weight=None):
        return np.average(self.predict(X) == y, weights=sample_weight)


class Votes(Classifier, Neighbors):
    def predict_proba(self, X):
        return np.eye(self.y.max() + 1)[self.y[self.kneighbors(X)[1]]].mean(axis=1)


class Bayes(Classifier):
    """One density for each class."""

    library = "NumPy and SciPy"

    def __init__(self, make_density):
        self.make_density = make_density

    def learn(self, X, y, weights):
        self.priors = np.bincount(y) / len(y)
        self.densities = [
            self.make_density().fit(X[y == c]) for c in range(y.max() + 1)
        ]

    def joint(self, X):
        scores = [density.score_samples(X) for density in self.densities]
        return np.column_stack(scores) + np.log(self.priors)

    def predict_proba(self, X):
        return special.softmax(self.joint(X), axis=1)

    def predict_log_proba(self, X):
        return special.log_softmax(self.joint(X), axis=1)

    def score_samples(self, X):
        return special.logsumexp(self.joint(X), axis=1)

    def sample(self, n, seed):
        rng = np.random.default_rng(seed)
        shares = zip(self.densities, rng.multinomial(n, self.priors), strict=True)
        return rng.permutation(np.vstack([d.sample(m, rng) for d, m in shares]))


class DirectKDE(Plain):
    def __init__(self, bandwidth):
        self.bandwidth = bandwidth

    def learn(self, X, y, weights):
        self.X = X

    def score_samples(self, X):
        return oracles.kde(self.X, X, self.bandwidth)

    def score_leave_one_out(self, X):
        return oracles.kde(self.X, X, self.bandwidth, leave_nearest_out=True)


class DirectMixture(Classifier):
    """The mixture that a fitted model's attributes describe."""

    score = Plain.score

    def __init__(self, model):
        self.model = model
        k, d = model.means_.shape
        self.n_parameters = k * (d + 1) * (d + 2) // 2 - 1

    def score_samples(self, X):
        return oracles.mixture(self.model, X)

    def predict_proba(self, X):
        return special.softmax(oracles.mixture_terms(self.model, X), axis=1)


class SklearnKDE(KernelDensity):
    library = "KernelDensity"
    score = Plain.score
    score_leave_one_out = KernelDensity.score_samples  # less the row's own term


def ignoring_weights(method):
    return lambda self, *args, sample_weight=None: method(self, *args)


class SklearnVotes(KNeighborsClassifier):
    library = "KNeighborsClassifier"
    fit = ignoring_weights(KNeighborsClassifier.fit)


class SklearnMixture(GaussianMixture):
    library = "GaussianMixture"
    fit = ignoring_weights(GaussianMixture.fit)
    fit_predict = ignoring_weights(GaussianMixture.fit_predict)
    score = ignoring_weights(GaussianMixture.score)
    bic = ignoring_weights(GaussianMixture.bic)
    aic = ignoring_weights(GaussianMixture.aic)

    def partial_fit(self, X, y=None, sample_weight=None):
        """Refit from the last answer, which takes one step of EM."""
        return self.set_params(warm_start=True).fit(X)

    def sample(self, n, seed):
        return super().sample(n)[0]
