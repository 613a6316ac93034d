"""The record of evidence that every fitted model carries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

Kind = Literal["duality-gap", "search-bound", "residual", "gradient", "stationarity", "none"]


class _Parts:
    """The field `parts`. It takes any sequence, and makes a tuple of it only when it is first read.

    A thousand classes have half a million pairs, whose certificates would take longer to make than their fits do.
    """

    @overload
    def __get__(self, certificate: None, owner: type) -> tuple[()]: ...
    @overload
    def __get__(self, certificate: "Certificate", owner: type) -> tuple["Certificate", ...]: ...
    def __get__(self, certificate: "Certificate | None", owner: type) -> tuple["Certificate", ...]:
        if certificate is None:
            return ()
        parts = vars(certificate)["parts"] = tuple(vars(certificate)["parts"])
        return parts

    def __set__(self, certificate: "Certificate", parts: Sequence["Certificate"]) -> None:
        vars(certificate)["parts"] = parts


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """Evidence of how close a fitted model is to the minimum of its objective.

    It describes the optimisation, and says nothing about how well the model predicts.

    Attributes
    ----------
    kind : str
        The kind of evidence:

        - "duality-gap" for a convex problem with a lower bound;
        - "residual" for least squares with no penalty, and "gradient" for logistic regression with none;
        - "stationarity" for a kernel that is not positive definite;
        - "search-bound" for an optimal tree;
        - "none" for a greedy tree, and for a generative model, which has a closed form.
    objective : float
        The minimised objective at the returned model.
    lower_bound : float or None
        A value that no hypothesis in the space can beat.
    gap : float or None
        The relative gap, `(objective - lower_bound) / abs(objective)`, or 0 when both are 0.
    violation : float or None
        The largest violation of the optimality (KKT) conditions. It is in the units of the scores, except that for
        linear least squares and logistic regression it is a relative gradient.
    converged : bool
        Whether the tolerance was met.
    parts : tuple of Certificate
        The certificate of each pair of classes, class or target, where several are fitted separately. The objective
        and the bound are then their sums, and the violation is their largest.
    restricted_to : str or None
        For a landmark model, the span that was searched. The bound holds there, not in the kernel's whole space.
        For an adaptive model, the fits that the bound is for.
    """

    kind: Kind
    objective: float
    lower_bound: float | None
    gap: float | None
    violation: float | None
    converged: bool
    parts: _Parts = _Parts()
    restricted_to: str | None = None

    def __repr__(self) -> str:
        precisions = {"objective": 10, "lower_bound": 10, "gap": 3, "violation": 3}
        fields = [f"kind={self.kind!r}"]
        for name, digits in precisions.items():
            value = getattr(self, name)
            fields.append(f"{name}=None" if value is None else f"{name}={value:.{digits}g}")
        fields.append(f"converged={self.converged}")
        if n_parts := len(vars(self)["parts"]):
            fields.append(f"parts=<{n_parts} certificates>")
        if self.restricted_to:
            fields.append(f"restricted_to={self.restricted_to!r}")
        return f"Certificate({', '.join(fields)})"


def as_values(certificate: Certificate) -> dict[str, Any]:
    """The certificate's fields as a dictionary, with the number of its parts in place of the parts."""
    values = vars(certificate).copy()
    values["n_parts"] = len(values.pop("parts"))
    return values


def exact_fit_certificate() -> Certificate:
    """The certificate of a constant model that fits every row."""
    return Certificate(kind="duality-gap", objective=0.0, lower_bound=0.0, gap=0.0, violation=0.0, converged=True)


def objective_certificate(objective: float) -> Certificate:
    """The certificate of a model that follows from a formula or a greedy rule, and so claims no bound."""
    return Certificate(
        kind="none", objective=float(objective), lower_bound=None, gap=None, violation=None, converged=True
    )


def combine(parts: Sequence[Certificate]) -> Certificate:
    """The certificate of several independent problems taken together."""
    if len(parts) == 1:
        return parts[0]
    objective = sum(part.objective for part in parts)
    bounds = [part.lower_bound for part in parts if part.lower_bound is not None]
    lower_bound = sum(bounds) if len(bounds) == len(parts) else None
    return Certificate(
        kind="stationarity" if any(part.kind == "stationarity" for part in parts) else parts[0].kind,
        objective=objective,
        lower_bound=lower_bound,
        gap=relative_gap(objective, lower_bound),
        violation=max((part.violation for part in parts if part.violation is not None), default=None),
        converged=all(part.converged for part in parts),
        parts=tuple(parts),
        restricted_to=next((part.restricted_to for part in parts if part.restricted_to), None),
    )


def as_one(certificates: Sequence[Certificate]) -> Certificate:
    """The certificate of several problems together, without its parts."""
    return replace(combine(certificates), parts=())


def rescaled(certificate: Certificate, *factors: float) -> Certificate:
    """The certificate of the objective times some factors, whose own product may be out of range."""
    bound = None if certificate.lower_bound is None else math.prod(factors, start=certificate.lower_bound)
    return replace(certificate, objective=math.prod(factors, start=certificate.objective), lower_bound=bound)


def relative_gap(objective: float, lower_bound: float | None) -> float | None:
    if lower_bound is None:
        return None
    if objective == lower_bound:
        return 0.0
    return (objective - lower_bound) / abs(objective) if objective else math.inf
