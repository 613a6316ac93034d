"""Weighted empirical risk minimisation, with certificates of optimality.

Names load on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riskmin import kernels, losses, svm
    from riskmin.certificate import Certificate
    from riskmin.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__version__ = "0.1.0"

_MODULES = ("kernels", "losses", "svm")
_HOMES = {
    "Certificate": "certificate",
    "NuSVC": "svm",
    "NuSVR": "svm",
    "OneClassSVM": "svm",
    "SVC": "svm",
    "SVR": "svm",
}

__all__ = ["SVC", "SVR", "Certificate", "NuSVC", "NuSVR", "OneClassSVM", "kernels", "losses", "svm"]


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
