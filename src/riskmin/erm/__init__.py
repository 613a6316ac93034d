"""Any hypothesis space with any convex loss: a kernel's whole space, the span of some landmarks, or the features."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.erm._classifier import ERMClassifier
    from riskmin.erm._landmark_features import LandmarkFeatures
    from riskmin.erm._regressor import ERMRegressor
    from riskmin.erm._ridge import KernelRidge

__all__ = ["ERMClassifier", "ERMRegressor", "KernelRidge", "LandmarkFeatures"]
