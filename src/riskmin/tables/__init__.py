"""Models, an outlier detector and a transformer that take a pandas or Polars data frame as it is."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.tables._classifier import TableClassifier
    from riskmin.tables._coefficients import Coefficients
    from riskmin.tables._outlier_detector import TableOutlierDetector
    from riskmin.tables._preprocessor import Column
    from riskmin.tables._regressor import TableRegressor
    from riskmin.tables._transformer import TableEncoder

__all__ = ["Coefficients", "Column", "TableClassifier", "TableEncoder", "TableOutlierDetector", "TableRegressor"]
