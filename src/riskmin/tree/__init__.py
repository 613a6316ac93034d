"""Decision trees, grown greedily or found by exact search, and their rules as text or as a graph."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.tree._export import export_graphviz, export_text
    from riskmin.tree._greedy import DecisionTreeClassifier, DecisionTreeRegressor
    from riskmin.tree._optimal import OptimalTreeClassifier, OptimalTreeRegressor

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "OptimalTreeClassifier",
    "OptimalTreeRegressor",
    "export_graphviz",
    "export_text",
]
