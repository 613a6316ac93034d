from ._elastic_net import ElasticNet as ElasticNet
from ._elastic_net import Lasso as Lasso
from ._inference import StandardErrors as StandardErrors
from ._least_squares import LinearRegression as LinearRegression
from ._least_squares import Ridge as Ridge
from ._logistic import LogisticRegression as LogisticRegression
from ._online import RecursiveLeastSquares as RecursiveLeastSquares
from ._quantile import QuantileRegressor as QuantileRegressor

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
