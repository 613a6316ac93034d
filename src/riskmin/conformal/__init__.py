"""Conformal prediction intervals and sets, around any estimator."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.conformal._models import ConformalClassifier, ConformalRegressor

__all__ = ["ConformalClassifier", "ConformalRegressor"]
