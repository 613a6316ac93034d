"""The one problem that every convex solver is given: a weighted loss plus a penalty, over a hypothesis space."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from riskmin._runtime.types import Array, Indices, Vector
from riskmin._spaces.design import ColumnScaling, Design
from riskmin._spaces.gram import Gram
from riskmin.losses import Deviance, Loss, PiecewiseLoss
from riskmin.losses._dual import DualTerms
from riskmin.losses._smooth import DevianceRisk, MultinomialLoss, PiecewiseQuadraticRisk, SmoothRisk

Space = TypeVar("Space", Design, Gram)

# Any larger weight holds its coefficient at 0 just as well, and products with this one stay finite.
_LARGEST_WEIGHT = 1e290
_NO_COLUMNS = ColumnScaling(0, np.empty(0, np.intp), np.empty(0), np.empty(0), intercept=False)


@dataclass(frozen=True)
class Penalty:
    """The elastic net  l1 |c|_1 + l2 |c|^2 / 2  of the coefficients c, which may also be constrained to be `positive`.

    A solver works on w = `scale` * c, with a scale for each column of its design. The intercept's scale is infinite,
    which leaves it free. In a kernel's Hilbert space the only penalty is the default one, |f|^2 / 2.
    """

    l2: Any = 1.0
    l1: float = 0.0
    positive: bool = False
    scale: Any = 1.0

    @classmethod
    def elastic_net(cls, l1_ratio: float, strength: float = 1.0, *, positive: bool = False) -> Self:
        """`strength` times  l1_ratio |c|_1 + (1 - l1_ratio) |c|^2 / 2."""
        return cls(l2=strength * (1 - float(l1_ratio)), l1=strength * float(l1_ratio), positive=positive)

    def scaled(self, scaling: ColumnScaling) -> Self:
        """The same penalty on the columns of a design."""
        return replace(self, scale=np.concatenate([np.full(scaling.first_feature, np.inf), scaling.scale]))

    def select(self, columns: Indices) -> Self:
        return replace(self, scale=self.scale[columns])

    def times(self, factor: float) -> Self:
        return replace(self, l2=factor * self.l2, l1=factor * self.l1)

    @property
    def is_smooth(self) -> bool:
        """Whether it is differentiable: a ridge penalty, or none."""
        return not (self.l1 or self.positive)

    @property
    def is_zero(self) -> bool:
        return self.is_smooth and not np.count_nonzero(self.l2)

    @cached_property
    def l2_weights(self) -> Vector:
        """The factor on w_j^2 / 2, for each column."""
        with np.errstate(over="ignore"):
            return np.minimum(self.l2 / self.scale / self.scale, _LARGEST_WEIGHT)

    @cached_property
    def l1_weights(self) -> Vector:
        """The factor on |w_j|, for each column."""
        with np.errstate(over="ignore"):
            return np.minimum(self.l1 / self.scale, _LARGEST_WEIGHT)

    def value(self, w: Array) -> float:
        """The penalty of w, summed over its rows if it has several."""
        value = float(np.vdot(self.l2_weights * w, w)) / 2
        if self.l1:
            value += float((self.l1_weights * np.abs(w)).sum())
        return value

    @cached_property
    def slopes_at_zero(self) -> tuple[Vector, Vector]:
        """The ends of the subdifferential at 0, for each column. A coefficient is 0 if its gradient lies between."""
        high = self.l1_weights
        return np.where(np.isfinite(self.scale), -np.inf, 0.0) if self.positive else -high, high

    def prox(self, w: Array, step: float) -> Array:
        """The proximal operator: the u of least  step * penalty(u) + |u - w|^2 / 2.  A step of 0 only mends signs."""
        low, high = self.slopes_at_zero
        shrunk = w - np.clip(w, -step * high, step * high)
        return np.where(np.isinf(low), np.maximum(shrunk, 0.0), shrunk) / (1 + step * self.l2_weights)

    def nearest_subgradient(self, w: Array, neg_gradient: Array) -> Array:
        """The subgradient at w that is nearest to minus the loss's gradient. At the optimum the two are equal."""
        low, high = self.slopes_at_zero
        return np.where(w == 0, np.clip(neg_gradient, low, high), np.sign(w) * high + self.l2_weights * w)

    def gap(self, w: Array, neg_gradient: Array) -> float:
        """The penalty's share of the duality gap:  penalty(w) + conjugate(v) - v . w,  for v = `neg_gradient`.

        v is split into the part that the L1 term can balance and an excess, which leaves a sum of terms that are not
        negative. With no ridge term, any excess makes the gap infinite.
        """
        low, high = self.slopes_at_zero
        within = np.clip(neg_gradient, low, high)
        unmatched = np.abs(neg_gradient - within - self.l2_weights * w)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            of_ridge = np.where(unmatched > 0, unmatched / self.l2_weights * unmatched / 2, 0.0)
            of_l1 = np.where(w < 0, within - low, high - within) * np.abs(w)
        return float(of_l1.sum() + of_ridge.sum())


@dataclass(frozen=True)
class Problem(Generic[Space]):
    """Minimise over f and b:  sum_i cost_i loss(y_i, f(x_i) + b) + penalty(f) + total b.

    On a `Gram`, f is a sum of kernel functions at the rows. On a `Design` A, the scores are A w, and b is the
    coefficient of its first column. Every cost is positive.
    """

    space: Space
    loss: Loss
    #: The targets. For the logistic loss they number the classes, and for least squares there may be several rows.
    y: Array
    cost: Vector
    penalty: Penalty = field(default_factory=Penalty)
    intercept: bool = True
    #: The classes of the logistic loss. With more than two it is the softmax, and f has an output for each.
    n_classes: int = 0
    #: The sum of the dual coefficients. Only a one-class SVM sets it.
    total: float = 0.0
    #: In the nu form, the sum of the coefficients' sizes is this share of the total cost.
    nu: float | None = None
    #: How a design's columns derive from the features.
    scaling: ColumnScaling = _NO_COLUMNS
    #: Whether those columns are independent and of one scale by construction, as Nyström features are.
    is_whitened: bool = False

    def objective(self, loss_sum: float, w: Array) -> float:
        """The objective on a design, given the weighted sum of the losses at w."""
        return float(loss_sum + self.penalty.value(w))

    def select(self, columns: Indices) -> "LinearProblem":
        """The problem on some of a design's columns, which no longer has a `scaling`."""
        assert isinstance(self.space, Design)
        problem: Any = self
        return replace(
            problem, space=self.space.select(columns), penalty=self.penalty.select(columns), scaling=_NO_COLUMNS
        )

    @cached_property
    def terms(self) -> DualTerms:
        """The dual form of a piecewise loss."""
        assert isinstance(self.loss, PiecewiseLoss)
        return self.loss._dual_terms(self.y, self.cost)

    @cached_property
    def multinomial(self) -> MultinomialLoss:
        """The weighted sum of the logistic loss, as a function of the scores."""
        return MultinomialLoss(self.y, self.n_classes, self.cost)

    @cached_property
    def smooth_risk(self) -> SmoothRisk:
        """The weighted sum of a loss that has no kinks, as a function of the scores."""
        if isinstance(self.loss, PiecewiseLoss):
            return PiecewiseQuadraticRisk(self.terms, self.y, self.cost)
        return DevianceRisk(self.loss, self.y, self.cost) if isinstance(self.loss, Deviance) else self.multinomial

    @cached_property
    def column_norms(self) -> Vector:
        """The norm of each column of a design, with the costs as weights."""
        assert isinstance(self.space, Design)
        return np.sqrt(np.maximum(self.space.gram_diagonal(self.cost), np.finfo(np.float64).tiny))


LinearProblem: TypeAlias = Problem[Design]
KernelProblem: TypeAlias = Problem[Gram]


def has_kinks(loss: Loss) -> bool:
    """Whether the loss's slope jumps anywhere, as the hinge's does."""
    return isinstance(loss, PiecewiseLoss) and not loss._dual_terms(np.ones(1), np.ones(1)).smoothing
