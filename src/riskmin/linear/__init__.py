"""Linear models: least squares, in a batch or online, the lasso, and quantile and logistic regression."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.linear._elastic_net import ElasticNet, Lasso
    from riskmin.linear._inference import StandardErrors
    from riskmin.linear._least_squares import LinearRegression, Ridge
    from riskmin.linear._logistic import LogisticRegression
    from riskmin.linear._online import RecursiveLeastSquares
    from riskmin.linear._quantile import QuantileRegressor

__all__ = [
    "ElasticNet",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "QuantileRegressor",
    "RecursiveLeastSquares",
    "Ridge",
    "StandardErrors",
]
