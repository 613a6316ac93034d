"""The changes of hyperparameters that make a fitted model more flexible, or less."""

from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.base import clone

from riskmin._base.estimator import traits_of
from riskmin.kernels import Gaussian, Laplacian, Linear, Matern, Polynomial
from riskmin.selection._private_sklearn import BaseSearchCV
from riskmin.selection._stages import fitted_final, inner_of

# Multiplying a penalty's parameter by its factor makes the model more flexible.
_PENALTY_FACTORS = {"C": 10, "nu": 0.5, "alpha": 0.1}


class HyperparameterChange(NamedTuple):
    """A parameter of the final model, and which way to move it."""

    name: str
    verb: Literal["raise", "lower", "change"]
    current: Any
    #: A value to try, if one suggests itself.
    proposed: Any = None


def suggest_changes(model: Any, *, more_flexible: bool) -> list[HyperparameterChange]:
    """The changes that move a fitted model in the given direction, the most effective first."""
    final = fitted_final(model)
    params = final.get_params(deep=False)
    changes = []

    def add_scaled(name: str, current: Any, factor: float) -> None:
        """Add a parameter that makes the model more flexible when it is multiplied by `factor`."""
        if not more_flexible:
            factor = 1 / factor
        if factor < 1 and current is not None and not np.any(current):  # it is 0 already
            return
        is_scalable = isinstance(current, Real) and 0 < float(current) < np.inf
        proposed = float(current) * factor if is_scalable else None
        changes.append(HyperparameterChange(name, "raise" if factor > 1 else "lower", current, proposed))

    if (penalty := traits_of(final).regularisation) is not None:
        # A penalty that follows the data, as with C="scale", has its value in a fitted attribute.
        value = getattr(final, f"{penalty}_", None) if isinstance(params[penalty], str) else params[penalty]
        add_scaled(penalty, value, _PENALTY_FACTORS[penalty])

    kernel = getattr(final, "kernel_", None)
    kernel_prefix = "" if isinstance(params.get("kernel"), str) else "kernel__"
    if isinstance(kernel, Gaussian | Laplacian):
        add_scaled(f"{kernel_prefix}gamma", kernel.gamma, 4)
    elif isinstance(kernel, Matern):
        add_scaled("kernel__length_scale", kernel.length_scale, 0.5)
    elif isinstance(kernel, Polynomial):
        name = f"{kernel_prefix}degree"
        changes.append(HyperparameterChange(name, "raise" if more_flexible else "lower", kernel.degree))

    if more_flexible and params.get("epsilon"):
        add_scaled("epsilon", final.epsilon, 0.25)
    if more_flexible and isinstance(params.get("landmarks"), int):
        changes.append(HyperparameterChange("landmarks", "raise", final.landmarks))
    if "max_depth" in params:
        changes += _grow_tree(final, params) if more_flexible else _prune_tree(final, params)

    if "shrinkage" in params and (final.shrinkage or not more_flexible):
        changes.append(HyperparameterChange("shrinkage", "lower" if more_flexible else "raise", final.shrinkage))
    covariance = params.get("covariance")
    if more_flexible and covariance in ("shared", "shared-diagonal", "diagonal"):
        changes.insert(0, HyperparameterChange("covariance", "change", covariance, "full"))
    elif not more_flexible and covariance == "full":
        changes.insert(0, HyperparameterChange("covariance", "change", covariance, "shared"))
    return changes


def _grow_tree(tree: Any, params: dict[str, Any]) -> list[HyperparameterChange]:
    changes = []
    if tree.max_depth is not None:
        # No depth is proposed for an optimal tree, whose deeper search could take hours.
        depth = 2 * tree.max_depth + 1 if _is_greedy(tree, params) else None
        changes.append(HyperparameterChange("max_depth", "raise", tree.max_depth, depth))
    if params.get("max_leaf_nodes"):
        changes.append(HyperparameterChange("max_leaf_nodes", "raise", tree.max_leaf_nodes, 4 * tree.max_leaf_nodes))
    for name in ("min_samples_leaf", "ccp_alpha", "leaf_penalty"):
        if params.get(name) and (name, params[name]) != ("min_samples_leaf", 1):
            changes.append(HyperparameterChange(name, "lower", params[name]))
    return changes


def _prune_tree(tree: Any, params: dict[str, Any]) -> list[HyperparameterChange]:
    depth = max(tree.get_depth() // 2, 1) if _is_greedy(tree, params) else None
    changes = [HyperparameterChange("max_depth", "lower", tree.max_depth, depth)]
    for name in ("min_samples_leaf", "ccp_alpha", "leaf_penalty"):
        if name in params and (name != "ccp_alpha" or params[name]):  # ccp_alpha is named only if it is in use
            changes.append(HyperparameterChange(name, "raise", params[name]))
    return changes


def _is_greedy(tree: Any, params: dict[str, Any]) -> bool:
    return hasattr(tree, "get_depth") and "leaf_penalty" not in params


def describe_changes(model: Any, *, more_flexible: bool) -> str:
    """What to change in a fitted model, as a clause that starts with a verb."""
    clauses = [_describe(model, change) for change in suggest_changes(model, more_flexible=more_flexible)]
    final = fitted_final(model)
    kernel = getattr(final, "kernel_", None)
    is_linear = isinstance(kernel, Linear) or (kernel is None and hasattr(final, "fit_intercept"))
    if more_flexible and is_linear:  # a weaker penalty seldom helps a linear model that has many rows
        kernel_model = "SVC" if hasattr(final, "classes_") else "SVR"
        clauses.insert(0, 'use kernel="rbf"' if kernel else f"use a Gaussian kernel, as {kernel_model} has")
    elif is_linear and not clauses:
        clauses.append("use Ridge, and raise its alpha")
    return ", or ".join(clauses) or f"use a {'more' if more_flexible else 'less'} flexible model"


def _describe(model: Any, change: HyperparameterChange) -> str:
    name = _final_prefix(model) + change.name
    if isinstance(change.proposed, str):
        return f'set {name}="{change.proposed}"'
    current = f"{change.current:.4g}" if isinstance(change.current, float) else change.current
    return f"{change.verb} {name} (now {current})"


def _final_prefix(model: Any) -> str:
    """The prefix that a fitted model's `set_params` needs to reach its final model."""
    inner = inner_of(model)
    if inner is None:
        return ""
    prefix, inner_model = inner
    return prefix + _final_prefix(inner_model)


def apply_change(model: Any, change: HyperparameterChange) -> Any:
    """An unfitted copy of a fitted model with the proposed value, or None if a search sets its hyperparameters."""
    if isinstance(model, BaseSearchCV):
        return None
    inner = inner_of(model)
    if inner is None:
        return clone(model).set_params(**{change.name: change.proposed})
    prefix, inner_model = inner
    changed = apply_change(inner_model, change)
    if changed is None:
        return None
    return clone(model).set_params(**{prefix.removesuffix("__"): changed})
