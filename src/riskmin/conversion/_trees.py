"""scikit-learn's counterparts of the trees."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import tree
from sklearn.base import is_classifier

from riskmin._runtime.types import Vector
from riskmin.conversion._counterpart import NoCounterpart, copy_attributes, unfitted
from riskmin.tree import DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, OptimalTreeRegressor
from riskmin.tree._structure import Tree

_SHARED_CRITERIA = {"gini", "entropy", "log_loss", "squared_error", "absolute_error", "poisson"}


def _tree(model: Any) -> Any:
    ours: Tree = model.tree_
    if np.isnan(ours.threshold).any() or any(each is not None for each in model._categories or ()):
        raise NoCounterpart(model, "its trees take no categories. Encode them first, for example with OneHotEncoder")
    kind = tree.DecisionTreeClassifier if is_classifier(model) else tree.DecisionTreeRegressor
    defaults = kind().get_params()
    settings = {
        name: getattr(model, name, None) or defaults[name] for name in ("min_samples_leaf", "min_samples_split")
    }
    criterion = getattr(model, "criterion", None)
    settings["criterion"] = criterion if criterion in _SHARED_CRITERIA else defaults["criterion"]
    impurity = ours.impurity
    if settings["criterion"] == "gini" != criterion:  # scikit-learn has no 0/1 loss, and a picture would mislabel it.
        impurity = 1 - np.square(ours.value).sum(axis=2).mean(axis=1)

    estimator = copy_attributes(model, unfitted(kind, model, **settings), "n_classes_", "n_outputs_")
    estimator.max_features_ = getattr(model, "max_features_", model.n_features_in_)
    estimator.tree_ = _nodes(ours, _thresholds_for_float32(model), impurity)
    return estimator


def _nodes(ours: Tree, thresholds: Vector, impurity: Vector) -> Any:
    """scikit-learn's `Tree`, which has no public name. A tiny fit gives its class and the layout of its state."""
    example = tree.DecisionTreeRegressor().fit([[0.0]], [0.0]).tree_
    state = example.__getstate__()
    nodes = np.zeros(ours.node_count, state["nodes"].dtype)
    nodes["left_child"] = ours.children_left
    nodes["right_child"] = ours.children_right
    nodes["feature"] = ours.feature
    nodes["threshold"] = thresholds
    nodes["impurity"] = impurity
    nodes["n_node_samples"] = np.maximum(ours.n_node_samples.round(), 1).clip(max=2.0**62)
    nodes["weighted_n_node_samples"] = ours.weighted_n_node_samples
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    theirs = type(example)(ours.n_features, ours.n_classes.astype(np.intp), ours.n_outputs)
    values = np.array(ours.value, order="C")
    theirs.__setstate__(
        state | {"max_depth": ours.max_depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return theirs


def _thresholds_for_float32(model: Any) -> Vector:
    """Thresholds that split the training rows in the same way once scikit-learn has rounded those to float32."""
    ours: Tree = model.tree_
    thresholds = ours.threshold.copy()
    splits = np.flatnonzero((ours.children_right >= 0) & np.isfinite(thresholds))
    clearance = ours._splits.field("clearance")[splits]
    with np.errstate(over="ignore"):
        below, above = ((thresholds[splits] + side * clearance).astype(np.float32) for side in (-1, 1))
    is_lost = ~((below < above) & np.isfinite(below) & np.isfinite(above))
    if is_lost.any():
        node = splits[is_lost.argmax()]
        feature = int(ours.feature[node])
        name = getattr(model, "feature_names_in_", range(ours.n_features))[feature]
        raise NoCounterpart(
            model,
            f"its trees round features to float32, which cannot tell apart the values of feature {name!r} near "
            f"{ours.threshold[node]:.17g}. Centre that feature, or fit on float32",
        )
    is_between = (below <= thresholds[splits]) & (thresholds[splits] < above)
    thresholds[splits] = np.where(is_between, thresholds[splits], below / 2.0 + above.astype(np.float64) / 2)
    return thresholds


CONVERTERS: dict[type, Callable[[Any], Any]] = dict.fromkeys(
    [DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, OptimalTreeRegressor], _tree
)
