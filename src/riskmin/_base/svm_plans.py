"""The problems that the five kernel SVMs pose. LIBSVM's programs share them, so nothing here imports scikit-learn."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from riskmin._base import advice
from riskmin._base.classes import largest_nu, resolve_class_weights
from riskmin._base.kernel_choice import choose_kernel
from riskmin._base.traits import Traits
from riskmin._fit.backend import DataSummary
from riskmin._fit.multiclass import one_vs_one
from riskmin._fit.plan import Exact, Options, Plan
from riskmin.losses import EpsilonInsensitive, Hinge, OneClassHinge


class SvmType(NamedTuple):
    #: The name of its estimator.
    name: str
    traits: Traits
    #: A function of whatever holds the parameters, and of the summary of the data.
    plan: Callable[[Any, DataSummary], Plan]


def options(machine: Any) -> Options:
    max_iter = None if machine.max_iter == -1 else int(machine.max_iter)
    return Options(tol=machine.tol, max_iter=max_iter, shrinking=machine.shrinking)


def _plan(machine: Any, summary: DataSummary, **problem: Any) -> Plan:
    """A plan in the whole space of the machine's kernel."""
    return Plan(space=Exact(choose_kernel(machine, summary)), duals="support vectors", allows_any_cost=True, **problem)


def _hinge_plan(machine: Any, summary: DataSummary) -> Plan:
    class_weights = resolve_class_weights(machine.class_weight, summary, min_present=2)
    return _plan(
        machine,
        summary,
        loss=Hinge(),
        scheme="one-vs-one",
        targets=one_vs_one(class_weights.present, Hinge()),
        class_weights=class_weights,
        calibration=machine._calibration(),
    )


def _c_svc(machine: Any, summary: DataSummary) -> Plan:
    advice.on_weights(summary.mean_weight)
    return replace(_hinge_plan(machine, summary), C=float(machine.C))


def _nu_svc(machine: Any, summary: DataSummary) -> Plan:
    plan = _hinge_plan(machine, summary)
    assert summary.classes is not None
    assert summary.class_totals is not None
    assert plan.class_weights is not None
    largest, lightest, heaviest = largest_nu(summary.class_totals * plan.class_weights.factors)
    if machine.nu > largest * (1 + 1e-12):
        names = summary.classes.tolist()
        raise ValueError(
            f"The specified nu is infeasible: nu={machine.nu:g}, but the largest feasible nu is {largest:.12g}. "
            f"That is twice the share of class {names[lightest]!r} in its weight together with class "
            f'{names[heaviest]!r}. Lower nu, or set class_weight="balanced".'
        )
    return replace(plan, nu=min(machine.nu, largest))


def _one_class(machine: Any, summary: DataSummary) -> Plan:
    return _plan(machine, summary, loss=OneClassHinge(), nu=machine.nu)


def _epsilon_svr(machine: Any, summary: DataSummary) -> Plan:
    advice.on_weights(summary.mean_weight)
    return _plan(machine, summary, loss=EpsilonInsensitive(machine.epsilon), C=float(machine.C))


def _nu_svr(machine: Any, summary: DataSummary) -> Plan:
    advice.on_weights(summary.mean_weight)
    return _plan(machine, summary, loss=EpsilonInsensitive(0.0), C=float(machine.C), nu=machine.nu)


_BY_C = Traits(is_convex=True, has_kernel=True, regularisation="C", path=("C",), checks_flatness=True)
_BY_NU = Traits(is_convex=True, has_kernel=True, regularisation="nu", path=("nu",))
_REGRESSION = replace(_BY_C, path=("epsilon", "nu", "C"))

C_SVC = SvmType("SVC", _BY_C, _c_svc)
NU_SVC = SvmType("NuSVC", _BY_NU, _nu_svc)
ONE_CLASS = SvmType("OneClassSVM", replace(_BY_NU, requires_y=False), _one_class)
EPSILON_SVR = SvmType("SVR", _REGRESSION, _epsilon_svr)
NU_SVR = SvmType("NuSVR", _REGRESSION, _nu_svr)
