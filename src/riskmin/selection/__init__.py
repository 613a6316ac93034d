"""Measuring models, and choosing among them."""

from riskmin.selection._importance import importance_weights
from riskmin.selection._risk import empirical_risk, select_hypothesis

__all__ = ["empirical_risk", "importance_weights", "select_hypothesis"]
