"""Any hypothesis space with any convex loss: a kernel's whole space, the span of some landmarks, or the features."""

from riskmin._runtime.lazy_names import attach

__getattr__, __dir__, __all__ = attach(__name__, __file__)
