"""Kernel ridge regression, under the name of scikit-learn's module."""

from riskmin.erm import KernelRidge

__all__ = ["KernelRidge"]
