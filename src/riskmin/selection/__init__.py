"""Model selection: empirical risk, hyperparameter search, diagnosis of a fit, and the choice of a model."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.selection._diagnose import Diagnosis, diagnose
    from riskmin.selection._importance import importance_weights
    from riskmin.selection._leave_one_out import leave_one_out
    from riskmin.selection._recommend import Recommendation, recommend
    from riskmin.selection._risk import Selection, empirical_risk, select_hypothesis
    from riskmin.selection._search import SearchCV

__all__ = [
    "Diagnosis",
    "Recommendation",
    "SearchCV",
    "Selection",
    "diagnose",
    "empirical_risk",
    "importance_weights",
    "leave_one_out",
    "recommend",
    "select_hypothesis",
]
