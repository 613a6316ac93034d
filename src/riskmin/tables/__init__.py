"""Models that take a pandas or Polars data frame as it is."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
