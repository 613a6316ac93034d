"""Models that take a pandas or Polars data frame as it is."""

from riskmin.tables._columns import Column
from riskmin.tables._model import TableClassifier, TableRegressor

__all__ = ["Column", "TableClassifier", "TableRegressor"]
