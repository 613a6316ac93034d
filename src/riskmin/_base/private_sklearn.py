"""The private names of scikit-learn that estimators use, gathered so that an upgrade is checked in one place.

Those that only a search uses are in `selection/_private_sklearn.py`, as importing them takes a tenth of a second.
"""

import copy
import inspect
from typing import Any

from sklearn.utils._param_validation import HasMethods, Hidden, Interval, StrOptions, validate_parameter_constraints

__all__ = ["HasMethods", "Hidden", "Interval", "StrOptions", "validate_parameter_constraints"]


def callback_scope(estimator: Any) -> Any:
    """The context of a fit, at whose end its callbacks are torn down. Importing them takes a tenth of a second too."""
    from sklearn.callback._callback_support import callback_management_context

    return callback_management_context(estimator)


def takes_weights(scorer: Any) -> bool:
    """Whether a scorer, or the metric inside it, can be given `sample_weight`."""
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def knowing_classes(scorer: Any, classes: Any) -> Any:
    """A scorer whose metric is told all the classes, which a fold may lack, and which of two is the positive one."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    known = {"labels": classes} | ({"pos_label": classes[1]} if len(classes) == 2 else {})
    parameters = inspect.signature(scorer._score_func).parameters
    scorer = copy.copy(scorer)
    scorer._kwargs = {name: value for name, value in known.items() if name in parameters} | scorer._kwargs
    return scorer
