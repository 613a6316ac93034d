"""Solving the small class pairs of a hinge plan in batches, which spares each of them a solver's Python."""

import numpy as np

from riskmin._fit.calibration import FOLDS
from riskmin._fit.local.data import Points
from riskmin._fit.local.path import RegularisationPath
from riskmin._fit.plan import Options, Plan
from riskmin._fit.units import check_costs
from riskmin._runtime.types import Indices, Matrix
from riskmin._runtime.workers import Workers
from riskmin._solvers.kernel.pairs import PairProblems, PairTable, solve_pairs
from riskmin._solvers.kernel.rounds import SMALL_PROBLEM
from riskmin._spaces.gram import KernelEvaluator, PairBatch, PairBatches
from riskmin.losses import Hinge

_NO_FOLDS = np.empty(0, np.intp)


class BatchSolver:
    """The batches of some points. Along a path it keeps their kernel values, and starts from their last answers."""

    def __init__(
        self, points: Points, evaluator: KernelEvaluator, workers: Workers, path: RegularisationPath | None
    ) -> None:
        self._points = points
        self._evaluator = evaluator
        self._workers = workers
        self._path = path
        self._batches: PairBatches | None = None
        self._last_C = np.inf
        self._last_coefficients: Matrix | None = None
        self._scores = np.empty((0, 0))

    def solve(self, plan: Plan, options: Options, folds: Indices | None, table: PairTable) -> None:
        """Write the answers to those pairs that a batch can solve to the table. With `folds` they are calibrated."""
        if type(plan.loss) is not Hinge or plan.class_weights is None or not plan.intercept:
            return
        points = self._points
        with np.errstate(over="ignore"):
            cost = points.unit_costs(plan, plan.C) * points.weights
        if not cost.max() < 1e100:  # A hard margin needs the whole solver.
            return
        if not plan.allows_any_cost:
            check_costs(cost[plan.class_weights.present[points.y]], plan.loss, plan.objective(plan.targets[0]))

        # A limit on the steps means what it would in a fit of its own, and the answer at a larger C is a poor start.
        is_warm = self._last_C <= plan.C and plan.nu is None and options.max_iter is None
        if is_warm:
            table.coefficients[:] = self._last_coefficients
        elif self._path is not None and plan.nu is None:
            self._scores = np.full_like(table.coefficients, np.nan)
        is_definite = bool(self._evaluator.positive_definite)
        problems = PairProblems(
            cost=cost,
            weights=points.weights,
            folds=_NO_FOLDS if folds is None else folds,
            n_folds=FOLDS,
            nu=float(plan.nu or 0.0),
            tol=options.tol_for(plan),
            max_iter=2**62 if options.max_iter is None else min(int(options.max_iter), 2**62),
            polishes=len(points) <= SMALL_PROBLEM,
            positive_definite=is_definite,
            narrows_gap=is_definite and not (self._path is not None and self._path.only_predicts),
            growth_of_c=float(plan.C / self._last_C) if is_warm else 0.0,
            scores=self._scores,
        )
        batches = self._batches or self._divide(plan)

        def solve_batch(batch: PairBatch) -> None:
            with batches.kernels(batch) as kernels:
                share = points.share_of_pairs(plan, batch.first, batch.second) if options.monitor.is_shown else 0.0
                solve_pairs(batch, kernels, problems, table, options.monitor.part(share))

        batches.run(solve_batch)
        if self._path is not None:
            self._batches = batches
            self._last_C = plan.C
            self._last_coefficients = table.coefficients

    def _divide(self, plan: Plan) -> PairBatches:
        assert plan.class_weights is not None
        assert self._points.class_starts is not None
        path = self._path
        return PairBatches(
            self._evaluator,
            self._points.class_starts,
            plan.class_weights.present.nonzero()[0].tolist(),
            self._workers,
            n_solves=1 if plan.calibration is None else FOLDS,
            n_visits=1 if path is None else path.n_fits,
            held_bytes=0.0 if path is None else path.memory,
            support_share=1.5 * (plan.nu or 0.0),  # A nu form starts on other points than it ends on.
        )
