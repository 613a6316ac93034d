"""Model selection: empirical risk, hyperparameter search, diagnosis of a fit, and the choice of a model."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
