"""Standard errors and leverages of a least-squares fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riskmin._fit.least_squares import LeastSquaresDiagnostics
from riskmin._runtime.types import Array, Indices, Matrix, Rows, Vector
from riskmin._runtime.workers import Workers
from riskmin._spaces.design import ColumnScaling, qr
from riskmin._spaces.design.construction import ScaledView
from riskmin._spaces.design.design import row_blocks


class StandardErrors(NamedTuple):
    """The standard errors of a linear model, shaped like `coef_` and `intercept_`."""

    coef: Array
    intercept: Array | float


@dataclass(frozen=True)
class Inference:
    """R'R = A'QA on the `chosen` columns. `determined` says which of their coefficients the rows settle."""

    scaling: ColumnScaling
    chosen: Indices
    r_factor: Matrix
    determined: Array
    #: For each target, the root of the weighted sum of squared residuals.
    residual_norms: Vector
    total_weight: float

    @classmethod
    def of(cls, diagnostics: LeastSquaresDiagnostics | None) -> "Inference | None":
        """It is None unless the fit made a factorisation."""
        if diagnostics is None or diagnostics.basis is None:
            return None
        basis = diagnostics.basis
        scaling = basis.scaling
        determined = np.count_nonzero(basis.combinations, axis=1) == 0
        if scaling.intercept:  # It is the score at x = 0, which the rows settle if that point obeys their dependencies.
            zero = _zero(scaling)
            terms = zero[basis.independent, None] * basis.combinations
            is_like_rows = np.abs(terms.sum(axis=0) - zero[basis.dependent]) <= 1e-10 * (
                np.abs(terms).sum(axis=0) + 1e-3
            )
            determined[0] = is_like_rows.all() and not scaling.has_constant
        root = np.sqrt(diagnostics.weight_unit)
        residual_norms = diagnostics.residual_norms * root
        return cls(
            scaling, basis.independent, basis.r_factor * root, determined, residual_norms, diagnostics.total_weight
        )

    def standard_errors(self) -> tuple[Matrix, Vector]:
        """Those of the coefficients and of the intercept, for each target."""
        scaling = self.scaling
        degrees_of_freedom = self.total_weight - len(self.chosen)
        if degrees_of_freedom <= 1e-9:
            raise ValueError(
                f"Standard errors need more rows than fitted parameters, but the rows' total weight is "
                f"{self.total_weight:g} and there are {len(self.chosen)} parameters. "
                "A weight is a number of repetitions."
            )
        contrasts = np.eye(len(self.chosen))
        contrasts[: scaling.first_feature] = _zero(scaling)[self.chosen]
        spreads = np.linalg.norm(qr.solve(self.r_factor, contrasts, transposed=True), axis=1)
        errors = np.outer(self.residual_norms / np.sqrt(degrees_of_freedom), np.where(self.determined, spreads, np.nan))

        of_coefficients = np.full((len(errors), scaling.n_features), np.nan)
        used = self.chosen[scaling.first_feature :] - scaling.first_feature
        of_coefficients[:, scaling.features[used]] = errors[:, scaling.first_feature :] / scaling.scale[used]
        return of_coefficients, errors[:, : scaling.first_feature].sum(axis=1)

    def leverages(self, X: Rows) -> Vector:
        """a' (A'QA)^-1 a for each row."""
        view = ScaledView(X, None, self.scaling, Workers())
        blocks = (view.block(rows)[:, self.chosen] for rows in row_blocks(X.shape[0], X.shape[1], min_rows=64))
        whitened = (qr.solve(self.r_factor, block, transposed=True) for block in blocks)
        return np.concatenate([np.square(block).sum(axis=1) for block in whitened])


def _zero(scaling: ColumnScaling) -> Vector:
    """The row of the design for x = 0."""
    return np.append(np.ones(scaling.first_feature), -scaling.origin / scaling.scale)
