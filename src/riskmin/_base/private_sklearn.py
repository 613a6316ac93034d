"""The private names of scikit-learn that estimators use, gathered so that an upgrade is checked in one place.

Those that only a search uses are in `selection/_private_sklearn.py`, as importing them takes a tenth of a second.
"""

from typing import Any

from sklearn.utils._param_validation import HasMethods, Hidden, Interval, StrOptions, validate_parameter_constraints

__all__ = ["HasMethods", "Hidden", "Interval", "StrOptions", "validate_parameter_constraints"]


def callback_scope(estimator: Any) -> Any:
    """The context of a fit, at whose end its callbacks are torn down. Importing them takes a tenth of a second too."""
    from sklearn.callback._callback_support import callback_management_context

    return callback_management_context(estimator)
