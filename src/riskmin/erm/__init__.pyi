from ._classifier import ERMClassifier as ERMClassifier
from ._landmark_features import LandmarkFeatures as LandmarkFeatures
from ._regressor import ERMRegressor as ERMRegressor
from ._ridge import KernelRidge as KernelRidge

__all__ = ["ERMClassifier", "ERMRegressor", "KernelRidge", "LandmarkFeatures"]
