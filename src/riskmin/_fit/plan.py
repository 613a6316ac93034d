"""A fit stated as data: its hypothesis space, its loss, its penalty and its targets. A plan holds no training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from riskmin._problem import Penalty, has_kinks
from riskmin._runtime.monitor import Monitor
from riskmin._runtime.types import Array, Rows, Vector
from riskmin._solvers.solution import Limits, Method, Solution, Stop
from riskmin.certificate import Tolerance
from riskmin.losses import Loss, Squared

Scheme = Literal["outputs", "one-vs-one", "one-vs-rest", "multinomial"]

#: The default tolerance of the KKT violation in a kernel's whole space, for a loss with kinks.
KKT_TOL = 1e-3
#: The default relative duality gap on features, for a loss with kinks.
GAP_TOL = 1e-4
#: The default tolerance for a loss with no kinks, whose last digits cost little.
SMOOTH_TOL = 1e-8

_DESIGN_MAX_ITER = 3000


@dataclass(frozen=True)
class Features:
    """The linear functions of the features."""

    #: Whether identical rows become one weighted row. It takes time, and makes the fit independent of their order.
    merges_duplicates: bool = False


@dataclass(frozen=True)
class Exact:
    """The whole Hilbert space of a kernel, in which a model is a sum over the training rows."""

    kernel: Any


@dataclass(frozen=True)
class Nystroem:
    """The span of a kernel's functions at some landmarks: the given rows, or so many that are chosen with `seed`."""

    kernel: Any
    landmarks: int | Rows
    seed: int = 0


class Targets(NamedTuple):
    """The rows that take part in one problem of a plan, and their targets.

    A classification takes the rows of some `classes`, and gives each class one of the `values`. A regression takes all
    rows, and one `column` of y.
    """

    classes: tuple[int, ...] = ()
    values: tuple[float, ...] = ()
    column: int = 0
    #: A factor on the plan's penalty.
    strength: float = 1.0
    #: The model's scores are this sign times those that were fitted.
    sign: float = 1.0
    #: Where fewer than two classes have weight there is nothing to solve, and every row gets this score.
    constant: float | None = None


class ClassWeights(NamedTuple):
    """The factor on each class's weights, and whether the class then has any weight."""

    factors: Vector
    present: Array


class Calibration(NamedTuple):
    """A request for Platt scaling. With no `random` state, the folds depend on the data alone."""

    random: "np.random.RandomState | None"


class Objective(NamedTuple):
    """`factor` times  C sum_i weight_i loss_i + penalty."""

    C: float
    penalty: Penalty
    factor: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Plan:
    """For each of the `targets`, minimise over the `space`:  C sum_i weight_i loss(y_i, f(x_i) + b) + penalty(f)."""

    space: Features | Exact | Nystroem
    loss: Loss
    C: float = 1.0
    penalty: Penalty = field(default_factory=Penalty)
    intercept: bool = True
    #: The parameter of the nu formulations, the one-class SVM included.
    nu: float | None = None
    #: Whether the costs may have any size, as LIBSVM's may. An infinite one asks for a hard margin.
    allows_any_cost: bool = False

    scheme: Scheme = "outputs"
    targets: Sequence[Targets] = (Targets(),)
    class_weights: ClassWeights | None = None

    calibration: Calibration | None = None
    #: The dual coefficients that the result is to have: of some training rows, as scikit-learn's attributes need, or
    #: in each solution on a design.
    duals: Literal["support vectors", "all rows", "for a warm start"] | None = None

    @property
    def n_classes(self) -> int:
        """A regression counts as one class."""
        return 1 if self.class_weights is None else len(self.class_weights.factors)

    @cached_property
    def has_kinks(self) -> bool:
        """Whether its loss has, which is asked several times for each problem."""
        return has_kinks(self.loss)

    def penalty_of(self, targets: Targets) -> Penalty:
        return self.penalty if targets.strength == 1 else self.penalty.times(targets.strength)

    def objective(self, targets: Targets) -> Objective:
        """One problem's objective, with a ridge penalty brought to the form |f|^2 / 2 that the solvers take."""
        penalty = self.penalty_of(targets)
        if penalty.is_smooth and penalty.l2 not in (0, 1):
            return Objective(self.C / penalty.l2, Penalty(), penalty.l2)
        return Objective(self.C, penalty)

    def default_tol(self) -> float:
        if not self.has_kinks:
            return SMOOTH_TOL if self.penalty.is_smooth else GAP_TOL
        return KKT_TOL if isinstance(self.space, Exact) else GAP_TOL


def ridge_plan(space: Features | Exact | Nystroem, alphas: Vector, *, intercept: bool) -> Plan:
    """For each column of y and its alpha, minimise  sum_i weight_i (y_i - f(x_i) - b)^2 + alpha |f|^2."""
    targets = tuple(Targets(column=column, strength=alpha) for column, alpha in enumerate(alphas.tolist()))
    return Plan(space=space, loss=Squared(), penalty=Penalty(l2=2.0), intercept=intercept, targets=targets)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's settings of the solvers, which do not change the problem. None leaves one to the back end."""

    tol: float | None = None
    max_iter: int | None = None
    shrinking: bool = True
    #: Setting it asks for the least-squares solvers, which fit all targets together.
    method: Method | Literal["auto"] | None = None
    monitor: Monitor = field(default_factory=Monitor)
    #: `Limits.on_iteration`, for a plan of one problem on a design.
    on_iteration: Callable[[int], bool] | None = None

    def tol_for(self, plan: Plan) -> float:
        return plan.default_tol() if self.tol is None else float(self.tol)

    def limits(self, tolerance: Tolerance, share: float) -> Limits:
        """The limits of a solve that makes up this share of the fit."""
        return Limits(tolerance, self.max_iter, self.shrinking, self.monitor.part(share))

    def design_limits(self, plan: Plan, share: float) -> Limits:
        """`limits` for a solve on a design, which always has a limit on its iterations."""
        max_iter = _DESIGN_MAX_ITER if self.max_iter is None else self.max_iter
        monitor = self.monitor.part(share)
        return Limits(Tolerance(self.tol_for(plan)), max_iter, monitor=monitor, on_iteration=self.on_iteration)

    def design_stop(self, solution: Solution) -> Solution:
        """A solve that has reached a limit which the user did not set was too slow."""
        is_too_slow = self.max_iter is None and solution.stop is Stop.STEP_LIMIT
        return replace(solution, stop=Stop.TOO_SLOW) if is_too_slow else solution
