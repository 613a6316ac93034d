"""Warnings: what is probably wrong, and the next thing to try."""

from typing import Any

import numpy as np

from riskmin._fit.statistics import FeatureSpread
from riskmin._runtime.types import Vector
from riskmin._runtime.warnings import advise
from riskmin._solvers.solution import Solution, Stop
from riskmin.certificate import Certificate

_CAUSES = {
    Stop.STEP_LIMIT: "it reached max_iter={max_iter}. Raise max_iter, scale the features, or {ease}.",
    Stop.TIME_LIMIT: "it reached time_limit={time_limit} seconds. The model is the best so far; allow more time.",
    Stop.TOO_SLOW: (
        "it was making very slow progress. The model is the best so far. Scale the features, {ease}, or raise "
        "cache_size."
    ),
    Stop.NO_MARGIN: (
        "the classes overlap so much that no margin exists at nu={nu}, and the model is meaningless. "
        "Raise nu, or use SVC."
    ),
    Stop.SEPARABLE: (
        "no minimiser exists, because some or all rows are separable from another class, and with no penalty the "
        "coefficients can grow for ever. Their size here is arbitrary. Use {some_penalty}."
    ),
    Stop.ZERO_MEAN: "the mean of some row falls to 0, below which the loss is undefined. Use link='log'.",
}
_ORIGIN_INSIDE = (
    "the optimum is f = 0, which tells no rows apart. A one-class SVM separates the rows from the origin of the "
    "kernel's space, and at nu={nu} they surround it, as centred rows do with a linear kernel. Use kernel='rbf', which "
    "needs no origin."
)
_ROUNDING = "rounding error in float64 is too large for this problem. Scale the features, or {ease}."
_INDEFINITE = (
    "the kernel is not known to be positive definite, and with one that is not, this loss may have no stationary "
    "point. Use another kernel, or {ease}."
)
_INSEPARABLE = "with C=inf every row must be fitted exactly, which seems impossible here. Use a finite C."


def on_failure(estimator: Any, failed: Solution) -> None:
    """Say why a convex fit did not converge, given the first of its problems that did not."""
    describe = _kernel_failure if estimator._traits.has_kernel else _linear_failure
    _not_converged(estimator, describe(estimator, failed))


def _kernel_failure(estimator: Any, failed: Solution) -> str:
    params = estimator.get_params(deep=False)
    certificate = estimator.certificate_
    stop = failed.stop
    if stop is Stop.NO_MARGIN:
        return _filled(_CAUSES[stop] if estimator._traits.requires_y else _ORIGIN_INSIDE, estimator)

    cause = _CAUSES.get(stop, _INSEPARABLE if params.get("C") == np.inf else _ROUNDING)
    if certificate.kind == "stationarity" and getattr(estimator, "solver_", None) == "newton" and not stop.is_limit:
        cause = _INDEFINITE
    cause = _filled(cause, estimator)
    if stop is Stop.TOO_SLOW and params.get("max_iter") == -1:
        cause += " A large max_iter lets it run for longer."
    # A small violation proves little when the scores are equally small or uncertain.
    if "landmarks" in params and certificate.gap is not None:
        cause += f" (The relative gap is {certificate.gap:.3g}, and the violation {certificate.violation:.3g}.)"
    elif params["tol"] and (certificate.violation or 0.0) > params["tol"]:
        cause += f" (The violation is {certificate.violation:.3g}, and tol={params['tol']:g}.)"
    return cause


def _linear_failure(estimator: Any, failed: Solution) -> str:
    certificate = failed.certificate
    cause = _filled(_CAUSES.get(failed.stop, _ROUNDING), estimator)
    if failed.stop is Stop.STEP_LIMIT and getattr(estimator, "solver", None) == "gd":
        cause += " Gradient descent is slow unless the features are on one scale and far from dependent."
    if failed.stop is Stop.SEPARABLE:
        return cause
    if certificate.gap is None:
        return f"{cause} (The relative violation is {certificate.violation:.3g}.)"
    return f"{cause} (The relative gap is {certificate.gap:.3g}.)"


def _filled(template: str, estimator: Any) -> str:
    """A message with the estimator's parameters, and the changes to them that would make its problem easier."""
    params = estimator.get_params(deep=False)
    name = estimator._traits.regularisation
    changes = []
    if name is not None:
        changes.append("lower C" if name == "C" else f"raise {name}")
    if "tol" in params:
        changes.append("raise tol")
    some_penalty = "an alpha above 0" if name == "alpha" else "a finite C"
    message = template.format(**params, ease=" or ".join(changes), some_penalty=some_penalty)
    return message.replace("max_iter=None", "the default max_iter")


def _not_converged(estimator: Any, cause: str) -> None:
    _warn_of_convergence(f"{estimator._name} did not converge: {cause}")


def _warn_of_convergence(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # LIBSVM's programs need scikit-learn for nothing else.

    advise(message, ConvergenceWarning)


def on_short_calibration(estimator: Any) -> None:
    remedy = _filled("Raise time_limit or max_iter, or {ease}.", estimator)
    _warn_of_convergence(
        f"{estimator._name} converged, but some cross-validation fits behind its probabilities did "
        f"not, so those may be poorly calibrated. {remedy}"
    )


def on_search_failure(estimator: Any, certificate: Certificate, *, is_finished: bool) -> None:
    cause = (
        "rounding error in float64 is too large for this problem. Narrow the range of the weights."
        if is_finished
        else f"it reached time_limit={estimator.time_limit} seconds. The tree is the best so far, with an objective of "
        f"{certificate.objective:.6g}; none can be below {certificate.lower_bound:.6g}. Allow more time, lower "
        "max_depth, or use fewer features."
    )
    _not_converged(estimator, cause)


def on_adaptive_failure(estimator: Any, *, is_unfinished: bool) -> None:
    cause = "rounding error in float64 is too large for this problem. Narrow the range of the weights."
    _not_converged(estimator, _filled(_CAUSES[Stop.TIME_LIMIT], estimator) if is_unfinished else cause)


def on_target_outliers(n_rows: int) -> None:
    rows = "One row has a target" if n_rows == 1 else f"{n_rows} rows have targets"
    advise(
        f"{rows} far beyond all others, which would decide the fit, so y was clipped to the others' range. Check for "
        "a typing error. If such values are real, consider fitting the logarithm of y."
    )


def on_unused_setting(name: str, value: Any) -> None:
    advise(f"{name}={value!r} has no effect: a kernel object has its own parameters. In a search, set kernel__{name}.")


def on_weights(mean_weight: float, effect: str = "multiplies C") -> None:
    """Warn of large weights, in a fit in which they count against a penalty."""
    if mean_weight > 1000:
        advise(
            f"The mean sample_weight is {mean_weight:.3g}. A weight is a number of repetitions, so this {effect} "
            "by as much, which is slow and may overfit. Unless the weights are counts, divide them by their mean."
        )


def on_shares_as_counts(weights: Vector, **limits: float | None) -> None:
    """Warn if a tree stayed one leaf for its limits. They are in units of weight, which boosting scales to 1."""
    binding = [f"{name}={limit}" for name, limit in limits.items() if (limit or 0) >= 1]
    if binding and len(weights) > 2 and abs(weights.sum() - 1) < 1e-6:
        advise(
            f"The weights sum to 1, so {binding[0]}, which is in units of weight, allows no split at all. "
            "Give it as a share of the total, below 1, or scale the weights to a mean of 1."
        )


def on_importance(weights: Vector, *, overlaps: bool) -> None:
    size = weights.sum() ** 2 / (weights @ weights)
    if size < max(len(weights) / 20, min(30, len(weights) / 2)):
        advise(
            f"The effective sample size is only {size:.3g} of {len(weights)} rows: few training rows resemble the "
            "target rows, and a weighted fit will be noisy. Collect rows nearer the target, or raise alpha."
        )
    elif not overlaps:
        advise(
            "The training rows hardly overlap the target rows, so the effective sample size for most of the target is "
            "near 0, and weights cannot make up for that. Collect rows nearer the target."
        )


def on_feature_scales(spread: FeatureSpread, names: Any, kernel: str) -> None:
    """Warn if a kernel of one width ignores features, whose whole ranges are small beside another's variation."""
    varying = spread.ranges[spread.ranges > 0]
    if len(varying) < 2:
        return
    widest = int(np.argmax(spread.variances))
    largest = np.sqrt(spread.variances[widest])
    lost = int(np.count_nonzero(varying < largest / 20))
    if 2 * lost >= len(varying):
        feature = int(spread.features[widest])
        advise(
            f"The features' scales differ so much that the {kernel} kernel ignores {lost} of the {len(varying)} "
            f"that vary: feature {feature if names is None else repr(names[feature])} has standard deviation "
            f"{largest:.3g}, over 20 times their whole range. Scale the features, for example with StandardScaler."
        )


def on_magnitudes(largest: Vector) -> None:
    """Check that the features can be squared in their own units. `largest` is each one's greatest size."""
    if len(bad := np.flatnonzero(~(largest < 1e130))):
        raise ValueError(f"Feature {bad[0]} is so large that its weighted squares would overflow. Scale it.")
    if len(bad := np.flatnonzero((largest > 0) & (largest < 1e-130))):
        advise(f"Feature {bad[0]} is so small that its weighted squares underflow, and it may be ignored. Scale it.")
