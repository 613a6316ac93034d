"""Decision trees that are grown greedily, by CART."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch

from riskmin._base.estimator import CLASS_WEIGHT, seed_of, with_sections
from riskmin._base.private_sklearn import Interval, StrOptions
from riskmin._base.traits import Traits
from riskmin._runtime.monitor import Monitor, progress_bar
from riskmin._runtime.types import Indices, Rows
from riskmin._runtime.workers import Workers
from riskmin._solvers.trees.greedy.growth import grow
from riskmin._solvers.trees.greedy.node import UNLIMITED, GrowthLimits, SplitChoices
from riskmin._solvers.trees.node_stats import node_stats
from riskmin._solvers.trees.pruning import prune, pruning_path
from riskmin._solvers.trees.target import ABSOLUTE, ENTROPY, POISSON, SQUARED, ZERO_ONE, TreeTarget
from riskmin.certificate import objective_certificate
from riskmin.tree._base import CONSTRAINTS, TreeModel, predict_log_proba, predict_proba, with_tree_docs
from riskmin.tree._input import Categories, find_categories

_GreedyTree: TypeAlias = "DecisionTreeClassifier | DecisionTreeRegressor"

_OF_CLASSES = {"gini": SQUARED, "entropy": ENTROPY, "log_loss": ENTROPY, "zero_one": ZERO_ONE}
_OF_NUMBERS = {"squared_error": SQUARED, "friedman_mse": SQUARED, "absolute_error": ABSOLUTE, "poisson": POISSON}

# So that rounding does not take a leaf below the share of the weight that it holds.
_WEIGHT_MARGIN = 1 - 1e-10

_CONSTRAINTS: dict[str, list[Any]] = {
    **CONSTRAINTS,
    "splitter": [StrOptions({"best", "random"})],
    "max_features": [
        None,
        StrOptions({"sqrt", "log2"}),
        Interval(Integral, 1, None, closed="left"),
        Interval(Real, 0, 1, closed="right"),
    ],
    "monotonic_cst": [None, "array-like"],
    "max_depth": [None, Interval(Integral, 0, None, closed="left")],
    "max_leaf_nodes": [None, Interval(Integral, 1, None, closed="left")],
    "min_samples_leaf": [None, Interval(Real, 0, None, closed="left")],
    "min_samples_split": [None, Interval(Real, 0, None, closed="left")],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
    "categorical_features": [None, StrOptions({"from_dtype"}), "array-like"],
    "random_state": ["random_state"],
}

_with_greedy_docs = with_sections(
    {
        "{limits}": """\
splitter : {"best", "random"}, default="best"
    Whether each numeric feature offers its best threshold at a node, or one drawn evenly from its range there.
max_depth : int, optional
    The greatest number of splits between the root and a leaf.
max_leaf_nodes : int, optional
    The greatest number of leaves. The leaf that gains most is split first.
min_samples_leaf, min_samples_split : int or float, default=1 and 2
    The fewest rows in a leaf, and in a node that is split. A row of any positive weight counts once. A float below 1
    is a share of those rows, as is `min_samples_split=1.0`.
min_weight_fraction_leaf : float, default=0.0
    The least share of the total weight in a leaf, with class weights counted too.
min_impurity_decrease : float, default=0.0
    The least decrease in the tree's mean impurity for which a node is split.
max_features : int, float, "sqrt" or "log2", optional
    The number of features that are drawn at each node, among those that vary there. A float is a share of all.
monotonic_cst : array of shape (n_features,), optional
    1 where the prediction may only rise with a feature, -1 where it may only fall, and 0 elsewhere. For two classes,
    that is the probability of the second. It needs one output, and at most two classes.
ccp_alpha : float, default=0.0
    Cost-complexity pruning: prune the grown tree to the least mean impurity plus this much for each leaf.
categorical_features : "from_dtype", None, or a list of names, indices or booleans, default="from_dtype"
    The columns to split by subsets. By default, a data frame's columns of categories or text.
random_state : int or RandomState, optional
    Seeds `max_features` and the random splitter. None is a fixed seed. Ties go to the first feature and the lowest
    threshold.""",
        "{fitted}": """\
{attributes}
n_outputs_, max_features_ : int
categories_ : list
    For each feature, its sorted categories, or None if it is numeric.
certificate_ : Certificate
    Of the kind "none", as a greedy tree has no bound. Its objective is the leaves' impurity times their weight.""",
    }
)


def _fit_greedy(self: _GreedyTree, X: Rows, y: Any, sample_weight: Any, workers: Workers) -> None:
    self._categories = find_categories(X, self.categorical_features)
    data = self._check_data(X, y, sample_weight)
    target = data.target
    criterion = (_OF_CLASSES | _OF_NUMBERS)[self.criterion]
    _check_criterion(criterion, target)
    categories = self._categories or [None] * self.n_features_in_
    n_categories = np.array([-1 if known is None else len(known) for known in categories])
    self.max_features_ = count_features(self.max_features, self.n_features_in_)
    is_random = self.splitter == "random"
    draws = is_random or self.max_features_ < self.n_features_in_
    choices = SplitChoices(
        directions=_directions(self.monotonic_cst, n_categories, target),
        max_features=min(self.max_features_, UNLIMITED),
        is_random=is_random,
        seed=seed_of(self.random_state) if draws else 0,
    )
    limits = _growth_limits(self, target, criterion)

    with progress_bar(type(self).__name__, show=bool(self.verbose)) as advance:
        monitor = Monitor(advance=advance)
        splits = grow(data.X, n_categories, target, criterion, limits, workers, monitor, choices)
        monitor.report(1.0)
    if self.ccp_alpha:
        stats = node_stats(splits, splits.apply(data.X, workers), target, criterion)
        splits = prune(splits, stats.loss, target.scaled_mean(self.ccp_alpha, criterion))

    self._set_tree(splits, data, criterion, workers, choices.directions)
    tree = self.tree_
    with np.errstate(over="ignore"):
        losses = tree.impurity * tree.weighted_n_node_samples
        self.certificate_ = objective_certificate(losses.sum(where=tree.children_right < 0))


def count_features(max_features: float | str | None, n_features: int) -> int:
    """The number of features that a `max_features` parameter stands for."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(int(math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)), 1)
    return int(max_features) if isinstance(max_features, Integral) else max(int(max_features * n_features), 1)


def _check_criterion(criterion: int, target: TreeTarget) -> None:
    if criterion == ZERO_ONE and target.y.ndim > 1:
        raise ValueError(f"criterion='zero_one' takes one output, but y has {target.y.shape[1]}. Use 'gini'.")
    if criterion == POISSON and (target.y < 0).any():
        raise ValueError("Some values of y are negative, which the Poisson criterion does not allow.")
    if criterion == POISSON and not target.y.any(axis=0).all():
        raise ValueError("The sum of y is not positive in every output, which the Poisson criterion needs.")


def _directions(monotonic_cst: Any, n_categories: Indices, target: TreeTarget) -> Indices:
    """Each feature's direction, or none if there are no constraints."""
    if monotonic_cst is None:
        return np.empty(0, np.intp)
    if target.y.ndim > 1 or target.n_classes > 2:
        what = "multiple outputs" if target.y.ndim > 1 else "multiclass classification"
        raise ValueError(f"Monotonicity constraints are not supported with {what}.")
    directions = np.asarray(monotonic_cst)
    if directions.shape != n_categories.shape or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must have -1, 0 or 1 for each of the {len(n_categories)} features, not {monotonic_cst!r}."
        )
    if len(unordered := np.flatnonzero((directions != 0) & (n_categories >= 0))):
        raise ValueError(f"monotonic_cst constrains feature {unordered[0]}, whose categories have no order.")
    return directions.astype(np.intp)


def _growth_limits(model: _GreedyTree, target: TreeTarget, criterion: int) -> GrowthLimits:
    """The estimator's stopping rules, in rows and in the target's units."""
    n_outputs, n_rows = target.outputs.shape

    def as_maximum(setting: int | None) -> int:
        return UNLIMITED if setting is None else min(int(setting), UNLIMITED)

    def as_min_rows(setting: float | None) -> int:
        size = setting or 0
        rows = size * n_rows if size < 1 else min(size, n_rows + 1)
        return max(math.ceil(rows), 1)

    splits_only_root = model.min_samples_split == 1 and not isinstance(model.min_samples_split, Integral)
    return GrowthLimits(
        max_depth=as_maximum(model.max_depth),
        max_leaves=as_maximum(model.max_leaf_nodes),
        min_leaf_cost=float(model.min_weight_fraction_leaf * target.cost.sum()) * _WEIGHT_MARGIN,
        min_leaf_rows=as_min_rows(model.min_samples_leaf),
        min_split_rows=n_rows if splits_only_root else as_min_rows(model.min_samples_split),
        # Growth sums the losses of the outputs.
        min_gain=n_outputs * target.scaled_mean(model.min_impurity_decrease, criterion),
    )


def _fitted_categories(self: _GreedyTree) -> Categories:
    """For each feature, its sorted categories, or None if it is numeric."""
    self._check_fitted()
    return self._categories or [None] * self.n_features_in_


def cost_complexity_pruning_path(self: _GreedyTree, X: Rows, y: Any, sample_weight: Any = None) -> Bunch:
    """Find the values of `ccp_alpha` at which a tree of these rows loses a branch. This estimator does not change.

    Parameters
    ----------
    X, y, sample_weight
        As for `fit`.

    Returns
    -------
    path : Bunch
        Its `ccp_alphas` are those values, rising from 0. Its `impurities` are the pruned trees' mean impurities.
    """
    tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
    if not np.isfinite(tree.impurity).all():
        raise ValueError("y is so large that its variance overflows, and ccp_alpha would too. Scale it.")
    weights = tree.weighted_n_node_samples
    alphas, impurities = pruning_path(tree._splits, tree.impurity * (weights / weights[0]))
    return Bunch(ccp_alphas=alphas, impurities=impurities)


@with_tree_docs
@_with_greedy_docs
class DecisionTreeClassifier(ClassifierMixin, TreeModel):
    """A classification tree (CART), grown one best split at a time. It takes missing values and categories.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "zero_one"}, default="gini"
        The impurity. "log_loss" is the entropy, and "zero_one" the share of errors.
    {limits}
    class_weight : dict, list of dicts or "balanced", optional
        A factor on the loss of each class's rows. Several outputs have a dict each, and their factors multiply.
    {running}

    Attributes
    ----------
    classes_, n_classes_ : array of shape (n_classes,), and int
        For several outputs, a list of arrays and an array of counts.
    {fitted}

    See Also
    --------
    OptimalTreeClassifier : The best tree of a small depth, with a proof.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.

    Examples
    --------
    >>> print(DecisionTreeClassifier().fit([[1], [2], [4]], ["low", "low", "high"]))
    x0 <= 3: low (100% of 2)
    x0 > 3: high (100% of 1)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_CONSTRAINTS,
        "class_weight": [*CLASS_WEIGHT, list],
        "criterion": [StrOptions(set(_OF_CLASSES))],
    }

    _traits = Traits(multi_output=True)
    _allows_missing = True

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = 1,
        min_samples_split: float | None = 2,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    _fit = _fit_greedy
    categories_ = property(_fitted_categories)
    cost_complexity_pruning_path = cost_complexity_pruning_path
    predict_proba = predict_proba
    predict_log_proba = predict_log_proba

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@with_tree_docs
@_with_greedy_docs
class DecisionTreeRegressor(RegressorMixin, TreeModel):
    """A regression tree (CART), grown one best split at a time. It takes missing values and categories.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
        The impurity: the variance, the mean distance from the median, or half the Poisson deviance. "friedman_mse"
        gives the same tree as the first.
    {limits}
    {running}

    Attributes
    ----------
    {fitted}

    See Also
    --------
    OptimalTreeRegressor : The best tree of a small depth, with a proof.

    References
    ----------
    Breiman, Friedman, Olshen and Stone (1984), Classification and Regression Trees.

    Examples
    --------
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [4]], [1, 2, 9]).predict([[0], [5]])
    array([1.5, 9. ])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **_CONSTRAINTS,
        "criterion": [StrOptions(set(_OF_NUMBERS))],
    }

    _traits = Traits(multi_output=True)
    _allows_missing = True

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = 1,
        min_samples_split: float | None = 2,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    _fit = _fit_greedy
    categories_ = property(_fitted_categories)
    cost_complexity_pruning_path = cost_complexity_pruning_path
