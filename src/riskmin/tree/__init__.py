"""Decision trees, grown greedily or found by exact search, and their rules as text or as a graph."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
