"""The parts and sections that many models share."""

from typing import Any, get_args

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riskmin._base.compressed import Change
from riskmin.certificate import Certificate
from riskmin.certificate._record import Kind
from riskmin.modelfile._checks import (
    FLAG,
    TEXT,
    Part,
    Section,
    Sizes,
    array,
    each,
    if_present,
    number,
    one_of,
    optional,
    record,
    scalar_or,
    whole,
)
from riskmin.modelfile._errors import require

ANY_NUMBER = number(finite=False)
POSITIVE = number(5e-324)
ANYTHING = Part(lambda value, sizes: value)
#: `n_iter_`, which is one count or an array of them.
STEPS = scalar_or(whole(), array("i", None))


def _check_names(value: Any, sizes: Sizes) -> Any:
    value = array("O", "features").check(value, sizes)
    require(all(isinstance(name, str) for name in value), "should be text")
    return value


def _check_classes(value: Any, sizes: Sizes) -> Any:
    value = array("biufSUMmO", "classes").check(value, sizes)
    require(len(value) and len(np.unique(value)) == len(value), "should be one or more different labels")
    return value


def _certificate(parts: Part) -> Part:
    return record(
        Certificate,
        kind=one_of(*get_args(Kind)),
        objective=ANY_NUMBER,
        lower_bound=optional(ANY_NUMBER),
        gap=optional(ANY_NUMBER),
        violation=optional(ANY_NUMBER),
        converged=FLAG,
        parts=parts,
        restricted_to=optional(TEXT),
    )


NAMES = if_present(Part(_check_names))
FEATURES = Section({"n_features_in": whole("features", least=1), "feature_names_in": NAMES})
#: The features of a model whose rows may be objects, such as strings, and so have no count.
ANY_FEATURES = Section({"n_features_in": if_present(whole("features", least=1)), "feature_names_in": NAMES})
LABELS = Part(_check_classes)
CLASSES = Section({"classes": LABELS})
# A certificate may have parts, one for each binary problem or output, and those have none of their own.
_INNER_CERTIFICATE = _certificate(parts=each(ANYTHING, 0))
CERTIFICATE = Section({"certificate": _certificate(parts=each(_INNER_CERTIFICATE))})
_CHANGE = record(Change, largest=number(0), rms=number(0), predictions=optional(number(0, 1)))
COMPRESSION = Section({"distance": if_present(number(0)), "change": if_present(_CHANGE)})


def is_fitted(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return all(is_fitted(step) for _, step in estimator.steps if hasattr(step, "fit"))
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _check_fitted_model(value: Any, sizes: Sizes) -> Any:
    require(hasattr(value, "fit") and is_fitted(value), "is not a fitted estimator")
    return value


FITTED_MODEL = Part(_check_fitted_model)
