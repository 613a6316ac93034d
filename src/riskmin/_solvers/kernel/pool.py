"""A compact copy of some variables, on which many rounds run before the others catch up."""

from typing import NamedTuple

from riskmin._runtime.types import Indices
from riskmin._solvers.kernel.active_set import ActiveSet


class Pool(NamedTuple):
    """Some variables, with their rows in the Gram matrix."""

    rows: Indices
    active: ActiveSet

    def take(self, variables: Indices) -> "Pool":
        """A copy of some members, which must be in order."""
        active = self.active
        copy = ActiveSet(active.box.take(variables), active.beta[variables], active.residual[variables])
        return Pool(self.rows[variables], copy)

    def put(self, variables: Indices, part: "Pool") -> None:
        """Take back what `take` copied. The other members' residuals are then stale."""
        self.active.beta[variables] = part.active.beta
        self.active.residual[variables] = part.active.residual


class PoolResult(NamedTuple):
    #: The root of the sum of K_jj delta_j^2 over all moves, to which the residuals' new errors are proportional.
    error_scale: float
    #: The free variables that the next working set should have, by their positions in the pool.
    carried_over: Indices
    #: Whether every working set reached its tolerance within its budget of steps.
    is_solved: bool = True
