"""What shared code may know of an estimator."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What shared code needs to know of an estimator. It is declared, so that nothing guesses it from names."""

    #: Whether it is a `ConvexEstimator`, which is fitted from a plan.
    is_convex: bool = False
    #: Whether it has the parameters `kernel`, `gamma`, `degree` and `coef0`.
    has_kernel: bool = False
    requires_y: bool = True
    multi_output: bool = False
    #: The parameter that sets the strength of the regularisation.
    regularisation: str | None = None
    #: The parameters that may change along a regularisation path, on which fits share their work.
    path: tuple[str, ...] = ()
    #: Whether it chooses its own regularisation on held-out rows, and so has no hyperparameters.
    tunes_itself: bool = False
    #: Whether the units of the data can make its C so small that the fit is flat.
    checks_flatness: bool = False
