"""Fitted models in the forms that other libraries take."""

from riskmin.conversion._to_sklearn import to_sklearn

__all__ = ["to_sklearn"]
