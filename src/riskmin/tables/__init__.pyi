from ._model import TableClassifier as TableClassifier
from ._model import TableRegressor as TableRegressor
from ._preprocessor import Column as Column

__all__ = ["Column", "TableClassifier", "TableRegressor"]
