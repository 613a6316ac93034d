"""What an estimator and a back end tell each other: a summary of the data before a fit, and its result after."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from riskmin._fit.calibration import PairScalings
from riskmin._fit.plan import Options, Plan
from riskmin._fit.predictors import KernelPredictor, LinearPredictor
from riskmin._fit.statistics import FeatureSpread, TargetScale
from riskmin._fit.support_vectors import SupportVectors
from riskmin._runtime.types import Array, Matrix, Rows, Vector
from riskmin._solvers.solution import Solution
from riskmin.certificate import Certificate, combine

if TYPE_CHECKING:
    from riskmin._fit.least_squares import LeastSquaresDiagnostics
    from riskmin._fit.pair_solutions import PairSolutions


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """All that an estimator may know of the training data when it makes its plan.

    The statistics that take a pass over the rows are functions, which compute them at most once.
    """

    #: The shape of X, with the rows of no weight.
    shape: tuple[int, ...]
    #: The rows that have weight.
    n_rows: int
    total_weight: float
    #: For a classification, the sorted classes and the weight of each.
    classes: Array | None
    class_totals: Array | None
    n_targets: int
    #: Whether y came as a vector, rather than as columns.
    is_vector: bool
    feature_spread: Callable[[], FeatureSpread]
    target_scale: Callable[[], TargetScale]
    #: Some rows on which to try a user's kernel function, if the back end can run one.
    example_rows: Rows = None

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self.n_rows


class WarmStart(NamedTuple):
    """A fitted model to start from: a kernel machine's support vectors, or a linear model's predictor."""

    support: SupportVectors | None = None
    predictor: LinearPredictor | None = None
    #: Each problem's dual variables for a unit of cost, if the linear model has kept them.
    unit_duals: tuple[Vector | None, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Result:
    """A solved plan, with a solution for each of its targets."""

    predictor: LinearPredictor | KernelPredictor
    solutions: "tuple[Solution, ...] | PairSolutions"
    #: The method, in the words of an estimator's `solver_`.
    solver: str
    calibration: PairScalings = field(default_factory=PairScalings)
    #: The rows that span a Nyström space or, for a precomputed kernel, their numbers.
    landmarks: Rows = None
    #: The rows that the plan's `duals` asks about, and their coefficients in the one form or the other.
    rows: Rows = None
    support: SupportVectors | None = None
    row_duals: Matrix | None = None
    diagnostics: "LeastSquaresDiagnostics | None" = None

    def certificate(self) -> Certificate:
        if not isinstance(self.solutions, tuple):
            return self.solutions.certificate()
        return combine([solution.certificate for solution in self.solutions])

    @property
    def n_iter(self) -> int:
        """The most iterations that any problem took."""
        if not isinstance(self.solutions, tuple):
            return int(self.solutions.table.n_iter.max())
        return max(solution.n_iter for solution in self.solutions)


class RowSample(NamedTuple):
    """Rows that stand for the training data, with their targets or their classes' numbers, and all of its weight."""

    X: Rows
    y: Array
    weights: Vector
    #: Their variance in the kernel's space, if the fit has measured it.
    variance: float | None = None


class Backend(Protocol):
    """Training data, and the means to solve plans on it. All plans for one back end have the same space."""

    def summary(self) -> DataSummary: ...

    def solve(self, plan: Plan, options: Options, start: WarmStart | None = None) -> Result: ...

    def sample(self) -> RowSample | None:
        """Rows on which to check the last result. It is None if that took no solver."""
