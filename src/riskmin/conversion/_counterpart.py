"""What the converters to scikit-learn's estimators share."""

import copy
from typing import Any

# These steer riskmin's solvers, and mean something else to scikit-learn's, or nothing.
_SOLVER_SETTINGS = {"tol", "max_iter", "solver", "dual", "cache_size", "n_jobs", "verbose", "probability"}


class NoCounterpart(ValueError):
    def __init__(self, model: Any, reason: str) -> None:
        super().__init__(f"This {type(model).__name__} has no counterpart in scikit-learn: {reason}.")


def unfitted(kind: type, model: Any, **overrides: Any) -> Any:
    """An estimator of scikit-learn's, with those of the model's parameters that state the problem."""
    estimator = kind()
    ours = model.get_params(deep=False)
    shared = {name: ours[name] for name in estimator.get_params(deep=False).keys() & ours.keys() - _SOLVER_SETTINGS}
    return estimator.set_params(**copy.deepcopy(shared | overrides))


def copy_attributes(model: Any, estimator: Any, *names: str) -> Any:
    """Give the estimator copies of the model's features and classes and of some more attributes, and return it."""
    for name in ("n_features_in_", "feature_names_in_", "classes_", *names):
        if hasattr(model, name):
            setattr(estimator, name, copy.deepcopy(getattr(model, name)))
        else:
            vars(estimator).pop(name, None)
    return estimator
