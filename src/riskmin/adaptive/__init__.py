"""Models that learn their kernel from the data, and need no tuning."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.adaptive._models import AdaptiveKernelClassifier, AdaptiveKernelRegressor

__all__ = ["AdaptiveKernelClassifier", "AdaptiveKernelRegressor"]
