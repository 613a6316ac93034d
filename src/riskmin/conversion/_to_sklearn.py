"""`to_sklearn`, and the choice of a converter."""

import copy
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from riskmin._base.compressed import is_compressed
from riskmin.conversion import _kernel_models, _linear_models, _trees
from riskmin.conversion._counterpart import NoCounterpart
from riskmin.selection import SearchCV
from riskmin.tables._base import TableModel

_CONVERTERS: dict[type, Callable[[Any], Any]] = (
    _kernel_models.CONVERTERS | _linear_models.CONVERTERS | _trees.CONVERTERS
)


def to_sklearn(model: Any) -> Any:
    """Return scikit-learn's counterpart of a fitted model, already fitted, and with the same predictions.

    It is for tools that insist on scikit-learn's own classes, such as `plot_tree` and SHAP's `TreeExplainer`. Nothing
    is fitted again, and the result shares no memory with the model.

    Parameters
    ----------
    model : a fitted SVM, linear model, kernel ridge regression or tree
        A search gives the counterpart of its best model, and a pipeline gives a pipeline.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If no estimator of scikit-learn's would predict the same. The message says why.

    Examples
    --------
    >>> from riskmin import SVC
    >>> theirs = to_sklearn(SVC(C=2).fit([[0], [1], [3], [4]], [0, 0, 1, 1]))
    >>> type(theirs).__module__, theirs.C, theirs.predict([[0.5], [3.5]])
    ('sklearn.svm._classes', 2, array([0, 1]))
    """
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        pipeline = copy.copy(model)
        pipeline.steps = [(name, to_sklearn(step) if hasattr(step, "fit") else step) for name, step in model.steps]
        return pipeline
    if isinstance(model, SearchCV):
        check_is_fitted(model, "best_estimator_", msg="A search with refit=False has no model to convert.")
        return to_sklearn(model.best_estimator_)
    if type(model) in _CONVERTERS:
        if is_compressed(model):
            raise NoCounterpart(model, "it is compressed, and scikit-learn's vectors must be training rows")
        return _CONVERTERS[type(model)](model)
    if isinstance(model, TableModel):
        raise NoCounterpart(
            model, "scikit-learn does not prepare tables in its way. Convert its estimator_, which takes prepare(X)"
        )
    if isinstance(model, tuple(_CONVERTERS)):
        raise NoCounterpart(model, "it is a subclass, which may predict in its own way")
    if any(kind.__module__.startswith("riskmin.") for kind in type(model).__mro__):
        raise NoCounterpart(model, "only the SVMs, the batch linear models, KernelRidge and the trees have one")
    return copy.deepcopy(model)
