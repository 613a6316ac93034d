"""Support vector machines, with the interface of `sklearn.svm`."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.svm._bounds import l1_min_c
    from riskmin.svm._classification import SVC, NuSVC
    from riskmin.svm._linear import LinearSVC, LinearSVR
    from riskmin.svm._one_class import OneClassSVM
    from riskmin.svm._regression import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]
