"""Support vector machines, with the interface of `sklearn.svm`."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
