"""Linear models: least squares, in a batch or online, the lasso, and quantile and logistic regression."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
