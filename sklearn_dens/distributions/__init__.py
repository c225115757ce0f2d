"""Probability distributions as immutable objects, with no scikit-learn in them."""

from ._base import Distribution
from ._bernoulli import Bernoulli
from ._binomial import Binomial
from ._categorical import Categorical
from ._change_of_variables import ChangeOfVariables, TransformerColumn
from ._circular import circular_mean, resultant_length
from ._conditionals import Conditionals
from ._exponential_family import ExponentialFamily
from ._gaussian import Gaussian
from ._histogram import Histogram
from ._kernel_mixture import KernelMixture
from ._losses import (
    binary_cross_entropy,
    binary_cross_entropy_gradient,
    cross_entropy,
    cross_entropy_gradient,
    poisson_loss,
    poisson_loss_gradient,
)
from ._mixture import Mixture
from ._multinomial import Multinomial
from ._nearest_neighbor import NearestNeighbor
from ._poisson import Poisson
from ._product import Product
from ._region import Region
from ._spherical import SphericalKernelMixture
from ._student_t import StudentT
from ._table import TableMixture
from ._transformed import Transformed
from ._von_mises import VonMises

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "ChangeOfVariables",
    "Conditionals",
    "Distribution",
    "ExponentialFamily",
    "Gaussian",
    "Histogram",
    "KernelMixture",
    "Mixture",
    "Multinomial",
    "NearestNeighbor",
    "Poisson",
    "Product",
    "Region",
    "SphericalKernelMixture",
    "StudentT",
    "TableMixture",
    "Transformed",
    "TransformerColumn",
    "VonMises",
    "binary_cross_entropy",
    "binary_cross_entropy_gradient",
    "circular_mean",
    "cross_entropy",
    "cross_entropy_gradient",
    "poisson_loss",
    "poisson_loss_gradient",
    "resultant_length",
]
