"""Linear models: least squares, in a batch or online, the lasso, and quantile and logistic regression."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.linear_model._elastic_net import ElasticNet, Lasso
    from riskmin.linear_model._elastic_net_cv import ElasticNetCV, LassoCV
    from riskmin.linear_model._generalised import GammaRegressor, PoissonRegressor, TweedieRegressor
    from riskmin.linear_model._inference import StandardErrors
    from riskmin.linear_model._least_squares import LinearRegression, Ridge
    from riskmin.linear_model._logistic import LogisticRegression
    from riskmin.linear_model._logistic_cv import LogisticRegressionCV
    from riskmin.linear_model._online import RecursiveLeastSquares
    from riskmin.linear_model._quantile import QuantileRegressor
    from riskmin.linear_model._ridge_classifier import RidgeClassifier
    from riskmin.linear_model._ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "QuantileRegressor",
    "RecursiveLeastSquares",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "StandardErrors",
    "TweedieRegressor",
]
