"""Models and a transformer that take a pandas or Polars data frame as it is."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.tables._model import TableClassifier, TableRegressor
    from riskmin.tables._preprocessor import Column
    from riskmin.tables._transformer import TableEncoder

__all__ = ["Column", "TableClassifier", "TableEncoder", "TableRegressor"]
