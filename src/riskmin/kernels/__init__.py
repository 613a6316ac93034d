"""Kernels as immutable values: `k(X, Y)` gives a block of kernel values, `k.diag(X)` the diagonal."""

from riskmin.kernels._base import Kernel
from riskmin.kernels._dot import Linear, Polynomial, Sigmoid
from riskmin.kernels._gaussian import Gaussian

__all__ = ["Gaussian", "Kernel", "Linear", "Polynomial", "Sigmoid"]
