"""Kernels as immutable values: `k(X, Y)` gives a block of kernel values, `k.diag(X)` the diagonal.

`+`, `*` and `**` build kernels from kernels, and so do the methods `normalized`, `on` and `after`.
"""

from riskmin.kernels._algebra import Constant
from riskmin.kernels._base import Kernel
from riskmin.kernels._definiteness import Definiteness, check_positive_definite
from riskmin.kernels._dot import Linear, Polynomial, Sigmoid
from riskmin.kernels._features import FeatureMap, GaussianSeries, Monomials
from riskmin.kernels._functions import Pairwise
from riskmin.kernels._radial import Gaussian, Laplacian, Matern
from riskmin.kernels._text import BagOfWords, Spectrum

__all__ = [
    "BagOfWords",
    "Constant",
    "Definiteness",
    "FeatureMap",
    "Gaussian",
    "GaussianSeries",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Monomials",
    "Pairwise",
    "Polynomial",
    "Sigmoid",
    "Spectrum",
    "check_positive_definite",
]
