from ._diagnose import Diagnosis as Diagnosis
from ._diagnose import diagnose as diagnose
from ._importance import importance_weights as importance_weights
from ._recommend import Recommendation as Recommendation
from ._recommend import recommend as recommend
from ._risk import Selection as Selection
from ._risk import empirical_risk as empirical_risk
from ._risk import select_hypothesis as select_hypothesis
from ._search import SearchCV as SearchCV

__all__ = [
    "Diagnosis",
    "Recommendation",
    "SearchCV",
    "Selection",
    "diagnose",
    "empirical_risk",
    "importance_weights",
    "recommend",
    "select_hypothesis",
]
