"""Plots of models and searches. Each function draws on the Matplotlib axes `ax`, or on new ones, and returns them."""

from riskmin.plot._boundary import decision_boundary
from riskmin.plot._class_curves import calibration_curve, precision_recall_curve, roc_curve
from riskmin.plot._errors import over_time, residuals
from riskmin.plot._heat_map import heat_map
from riskmin.plot._loss_curves import loss_curves, risk_curve
from riskmin.plot._score_curves import learning_curve, validation_curve
from riskmin.plot._tree import tree

__all__ = [
    "calibration_curve",
    "decision_boundary",
    "heat_map",
    "learning_curve",
    "loss_curves",
    "over_time",
    "precision_recall_curve",
    "residuals",
    "risk_curve",
    "roc_curve",
    "tree",
    "validation_curve",
]
