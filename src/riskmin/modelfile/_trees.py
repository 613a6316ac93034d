"""The fitted parts of the trees."""

from typing import Any

import numpy as np

from riskmin._runtime.types import Array
from riskmin._solvers.trees.splits import DETAIL, LEAF, NODE, Splits
from riskmin.modelfile._checks import Part, Section, Sizes, array, each, floats, get, held_as, indices, optional
from riskmin.modelfile._common import CERTIFICATE, CLASSES, FEATURES, LABELS
from riskmin.modelfile._errors import require
from riskmin.tree import DecisionTreeClassifier, DecisionTreeRegressor, OptimalTreeClassifier, OptimalTreeRegressor
from riskmin.tree._greedy import count_features
from riskmin.tree._structure import Tree

_SPLIT_FIELDS = {
    "threshold": floats("nodes", finite=False),
    "feature": indices("nodes", below="features", least=LEAF[1]),
    "right": indices("nodes", below="nodes", least=LEAF[2]),
    "clearance": floats("nodes", finite=False),
    "missing_go_to_left": array("b", "nodes"),
    "saw_missing": array("b", "nodes"),
}
_NODE_STATISTICS = {
    "impurity": floats("nodes", finite=False),
    "n_node_samples": floats("nodes", least=0),
    "weighted_n_node_samples": floats("nodes", least=0),
}


def _check_categories(value: Any, sizes: Sizes) -> Any:
    value = array("O", None).check(value, sizes)
    require(len(set(value)) == len(value), "has a category twice")
    return value


def _check_classes_by_output(value: Any, sizes: Sizes) -> Any:
    if not isinstance(value, list):
        return LABELS.check(value, sizes)
    require(len(value) > 1, "should be one array, or a list of several")
    return each(LABELS, into=list, apart=("classes",)).check(value, sizes)


def _pack(model: Any) -> dict[str, Any]:
    tree = model.tree_
    splits = tree._splits
    state = {name: np.array(splits.field(name)) for name in _SPLIT_FIELDS}
    state |= {name: getattr(tree, name) for name in (*_NODE_STATISTICS, "value")}
    return state | {"subset_nodes": splits.subsets >> 32, "subset_codes": splits.subsets & 0xFFFFFFFF}


def _finish(model: Any, state: dict[str, Any], sizes: Sizes) -> None:
    arrays = {name: get(state, name, part, sizes) for name, part in (_SPLIT_FIELDS | _NODE_STATISTICS).items()}
    n_nodes = sizes["nodes"]
    require(0 < n_nodes < 2**31 and sizes["features"] < 2**31, "has no nodes, or too many")
    _check_is_tree(arrays["feature"], arrays["right"])
    subsets = _unpack_subsets(model, state, sizes, arrays)
    splits = Splits(_structured(arrays, NODE), _structured(arrays, DETAIL), subsets)
    classes = getattr(model, "classes_", None)
    counts = [1] if classes is None else [len(each) for each in (classes if isinstance(classes, list) else [classes])]
    n_outputs = "outputs" if classes is None and model._traits.multi_output else len(counts)
    value = get(state, "value", floats("nodes", n_outputs, max(counts)), sizes)
    require(value.shape[1], "has no outputs")
    n_classes = np.resize(counts, value.shape[1])
    statistics = {name: arrays[name] for name in _NODE_STATISTICS}
    model.tree_ = Tree(splits, value, **statistics, n_features=sizes["features"], n_classes=n_classes)
    if classes is not None:
        model.n_classes_ = n_classes.copy() if isinstance(classes, list) else counts[0]
    if hasattr(model, "max_features"):
        model.max_features_ = count_features(model.max_features, sizes["features"])


def _check_is_tree(feature: Array, right: Array) -> None:
    """Check that each node but the root has one parent, which comes before it. Every row then reaches a leaf."""
    parents = np.flatnonzero(right >= 0)
    children = np.append(parents + 1, right[parents])
    have_one_parent = np.array_equal(np.sort(children), np.arange(1, len(right)))
    require(have_one_parent and (right[parents] > parents).all(), "has children that do not make a tree")
    require(np.array_equal(feature >= 0, right >= 0), "has a split with no feature, or a leaf with one")


def _unpack_subsets(model: Any, state: dict[str, Any], sizes: Sizes, arrays: dict[str, Array]) -> Array:
    """The pairs of a node and a category that goes left there, each packed in one integer."""
    nodes = get(state, "subset_nodes", indices("subset entries", below="nodes"), sizes)
    codes = get(state, "subset_codes", indices("subset entries"), sizes)
    categories = model._categories or [None] * sizes["features"]
    n_categories = np.array([-1 if known is None else len(known) for known in categories])
    feature = arrays["feature"]
    is_categorical = np.isnan(arrays["threshold"]) & (arrays["right"] >= 0)
    require((n_categories[feature[is_categorical]] >= 0).all(), "has a split by category on a feature that has none")
    are_known = is_categorical[nodes].all() and (codes < n_categories[feature[nodes]]).all()
    require(are_known, "has a subset of unknown categories")
    return np.unique((nodes << 32) + codes)


def _structured(arrays: dict[str, Array], dtype: np.dtype[Any]) -> Array:
    """A structured array with a record for each node, whose fields are the arrays of their names."""
    records = np.zeros(len(arrays["feature"]), dtype)
    for name in dtype.names or ():
        records[name] = arrays[name]
    return records


_TREE = Section(
    {
        "feature_importances": held_as("_importances", floats("features")),
        "categories": held_as("_categories", optional(each(optional(Part(_check_categories)), "features", into=list))),
    },
    _pack,
    _finish,
)

SECTIONS: dict[type, tuple[Section, ...]] = {
    DecisionTreeClassifier: (FEATURES, CERTIFICATE, Section({"classes": Part(_check_classes_by_output)}), _TREE),
    OptimalTreeClassifier: (FEATURES, CERTIFICATE, CLASSES, _TREE),
    **dict.fromkeys([DecisionTreeRegressor, OptimalTreeRegressor], (FEATURES, CERTIFICATE, _TREE)),
}
