from ._bounds import l1_min_c as l1_min_c
from ._classification import SVC as SVC
from ._classification import NuSVC as NuSVC
from ._linear import LinearSVC as LinearSVC
from ._linear import LinearSVR as LinearSVR
from ._one_class import OneClassSVM as OneClassSVM
from ._regression import SVR as SVR
from ._regression import NuSVR as NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]
