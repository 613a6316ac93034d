"""The settings that give a model more freedom, or less."""

from typing import Any

from sklearn.pipeline import Pipeline

from riskmin.kernels import Gaussian, Laplacian, Linear, Matern, Polynomial
from riskmin.selection._stages import fitted_final


def knobs(model: Any, *, freer: bool) -> str:
    """What to change in a fitted model, as a clause that starts with a verb."""
    final, prefix = fitted_final(model), _prefix(model)
    settings = final.get_params(deep=False) if hasattr(final, "get_params") else {}
    up, down = ("raise", "lower") if freer else ("lower", "raise")

    def turn(verb: str, name: str, value: Any) -> str:
        return f"{verb} {prefix}{name} (now {format(value, '.3g') if isinstance(value, float | int) else value})"

    moves = []
    if "C" in settings:
        moves.append(turn(up, "C", final.C))
    elif "nu" in settings:
        moves.append(turn(down, "nu", final.nu))
    elif "alpha" in settings and (not freer or _any(final.alpha)):
        moves.append(turn(down, "alpha", final.alpha))
    kernel, own = getattr(final, "kernel_", None), "" if isinstance(settings.get("kernel"), str) else "kernel__"
    if isinstance(kernel, Gaussian | Laplacian):
        moves.append(turn(up, f"{own}gamma", kernel.gamma))
    elif isinstance(kernel, Matern):
        moves.append(turn(down, "kernel__length_scale", kernel.length_scale))
    elif isinstance(kernel, Polynomial):
        moves.append(turn(up, f"{own}degree", kernel.degree))
    if freer and settings.get("epsilon"):
        moves.append(turn("lower", "epsilon", final.epsilon))
    if freer and isinstance(settings.get("landmarks"), int):
        moves.append(turn("raise", "landmarks", final.landmarks))
    if "max_depth" in settings:
        moves += [turn(up if verb > 0 else down, name, settings[name]) for name, verb in _limits(settings, freer)]
    if "shrinkage" in settings:
        if not freer or final.shrinkage:
            moves.append(turn(down, "shrinkage", final.shrinkage))
        if settings.get("covariance") not in (
            None,
            form := "full" if freer else "shared",
            "shared-diagonal" * (not freer),
        ):
            moves.append(f'set {prefix}covariance="{form}"')
    is_linear = isinstance(kernel, Linear) or (kernel is None and "fit_intercept" in settings)
    if freer and is_linear:  # a weaker penalty seldom helps a linear model that has many rows
        kernel_model = "SVC" if hasattr(final, "classes_") else "SVR"
        moves.insert(0, 'use kernel="rbf"' if kernel else f"use a Gaussian kernel, as {kernel_model} has")
    elif is_linear and not moves:
        moves.append("use Ridge, and raise its alpha")
    return ", or ".join(moves) or f"use a {'more' if freer else 'less'} flexible model"


def _limits(settings: dict[str, Any], freer: bool) -> list[tuple[str, int]]:
    """A tree's limits that can move, each with its sign in the direction of more freedom."""
    signs = {"max_depth": 1, "max_leaf_nodes": 1, "min_samples_leaf": -1, "ccp_alpha": -1, "leaf_penalty": -1}
    usual = () if freer else ("max_depth", "min_samples_leaf", "leaf_penalty")
    return [(name, sign) for name, sign in signs.items() if name in settings and (settings[name] or name in usual)]


def _any(value: Any) -> bool:
    return any(value) if hasattr(value, "__len__") else bool(value)


def _prefix(model: Any) -> str:
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_prefix(model[-1])}"
    return f"estimator__{_prefix(model.estimator_)}" if hasattr(model, "_prepared") else ""
