from ._export import export_graphviz as export_graphviz
from ._export import export_text as export_text
from ._greedy import DecisionTreeClassifier as DecisionTreeClassifier
from ._greedy import DecisionTreeRegressor as DecisionTreeRegressor
from ._optimal import OptimalTreeClassifier as OptimalTreeClassifier
from ._optimal import OptimalTreeRegressor as OptimalTreeRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
    "export_graphviz",
    "export_text",
]
