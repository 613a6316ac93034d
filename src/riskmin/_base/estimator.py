"""The base class of every estimator, and the constraints on the parameters that several have."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from riskmin._base.nested_parameters import nested_parameters, with_nested_changes
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._fit.kernel_input import is_precomputed
from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.cuda import DEVICES
from riskmin._runtime.workers import Workers

Documented = TypeVar("Documented", bound=Callable[..., Any])

N_JOBS = [None, Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right")]
TIME_LIMIT = [None, Interval(Real, 0, None, closed="both")]
CLASS_WEIGHT = [StrOptions({"balanced"}), dict, None]
KERNEL_CONSTRAINTS: dict[str, list[Any]] = {
    "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
    "degree": [Interval(Integral, 0, None, closed="left")],
    "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
    "coef0": [Interval(Real, None, None, closed="neither")],
    "device": [StrOptions(set(DEVICES))],
}

#: For each parameter that can vary along a path, +1 if raising it weakens the regularisation, and -1 if lowering does.
#: A path is sorted by them in this order.
WEAKENS_BY = {"epsilon": -1, "nu": -1, "alpha": -1, "C": 1}

_PLAIN_TYPES = frozenset([type(None), bool, int, float, str, np.float64])
_valid_settings: set[tuple[Any, ...]] = set()


class Estimator(BaseEstimator):
    """A scikit-learn estimator that is fitted once it has a certificate, or a distance from a model that had one."""

    _traits = Traits()
    n_jobs: int | None

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they are, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads them from the signature at every call, which is a twentieth of a small fit's time."""
        return super()._get_param_names()

    def _validate_params(self) -> None:
        """scikit-learn's check, which takes a tenth of a small fit's time. Plain values need to pass it only once."""
        values = [getattr(self, name) for name in self._get_param_names()]
        types = tuple(map(type, values))
        key = (type(self), types, *values) if _PLAIN_TYPES.issuperset(types) else None
        if key not in _valid_settings:
            super()._validate_params()
            if len(_valid_settings) > 1000:
                _valid_settings.clear()
            if key is not None:
                _valid_settings.add(key)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. With `deep`, those of a kernel or loss object are included, as `kernel__gamma` is."""
        params = super().get_params(deep)
        return params | nested_parameters(params) if deep else params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Kernels and losses are immutable, so `kernel__gamma` and the like swap in a new one."""
        return super().set_params(**with_nested_changes(vars(self), params))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(vars(self).get("kernel"))
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "certificate_" in vars(self) or "distance_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    @contextlib.contextmanager
    def _workers(self, memory: float | None = None, *, uses_blas: bool = True) -> Iterator[Workers]:
        """The threads of one call. Their working memory is by default the `cache_size`, where there is one."""
        if memory is None:
            memory = 1e6 * vars(self).get("cache_size", 200)
        blas_limit = single_threaded_blas if uses_blas else contextlib.nullcontext()
        with blas_limit, Workers(thread_count(self.n_jobs), memory, device_of(self)) as workers:
            yield workers


def device_of(estimator: Any) -> str:
    return vars(estimator).get("device", "cpu")


def traits_of(model: Any) -> Traits:
    """Another library's estimator has none of the traits, but for a parameter that is named like a regularisation."""
    if isinstance(model, Estimator):
        return model._traits
    params = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    in_use = [name for name in ("C", "nu", "alpha") if params.get(name, "deprecated") != "deprecated"]
    return Traits(regularisation=in_use[0] if in_use else None)


def is_instance_of(model: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing the class. If nothing has imported its module, it can have no instances."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def seed_of(random_state: Any) -> int:
    """With None it is the same every time, so that a result depends on the data alone."""
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31))


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(seed_of(random_state))


def as_configured(matrix: Any) -> Any:
    """A sparse matrix or a sparse array, whichever scikit-learn is set to return."""
    return (sparse.csr_matrix if get_config()["sparse_interface"] == "spmatrix" else sparse.csr_array)(matrix)


def with_sections(sections: dict[str, str]) -> Callable[[Documented], Documented]:
    """A decorator that fills in the shared sections of the docstring of a class or a function."""

    def documented(cls: Documented) -> Documented:
        if cls.__doc__:  # python -OO strips it
            text = inspect.cleandoc(cls.__doc__)
            for name, section in sections.items():
                text = text.replace(name, section)
            cls.__doc__ = text
        return cls

    return documented
