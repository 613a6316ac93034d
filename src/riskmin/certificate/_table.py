"""The certificates of many class pairs, held as columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from riskmin._runtime.types import Array, Vector
from riskmin.certificate._record import Certificate, combine, relative_gap


class CertificateTable(Sequence[Certificate]):
    """The certificates of kernel expansions with feasible coefficients. Those in `others` replace their entries."""

    def __init__(
        self,
        objectives: Vector,
        gaps: Vector,
        violations: Vector,
        converged: Array,
        others: dict[int, Certificate],
        *,
        positive_definite: bool,
    ) -> None:
        self._objectives = objectives
        self._lower_bounds = objectives - gaps
        self._violations = violations
        self._converged = converged
        self._others = others
        self._positive_definite = positive_definite

    def __len__(self) -> int:
        return len(self._objectives)

    def __getitem__(self, k: Any) -> Any:
        return self._others.get(k) or self._certificate(
            self._objectives[k], self._lower_bounds[k], self._violations[k], self._converged[k]
        )

    def __iter__(self) -> Iterator[Certificate]:
        return map(self.__getitem__, range(len(self)))

    def combined(self) -> Certificate:
        """The certificate of all the problems together."""
        if len(self) == 1:
            return self[0]
        is_own = np.ones(len(self), np.bool_)
        is_own[list(self._others)] = False
        totals = list(self._others.values())
        if is_own.any():
            objective = self._objectives.sum(where=is_own)
            lower_bound = self._lower_bounds.sum(where=is_own)
            violation = self._violations.max(where=is_own, initial=0.0)
            totals.append(self._certificate(objective, lower_bound, violation, self._converged.all(where=is_own)))
        fields: dict[str, Any] = vars(combine(totals)) | {"parts": self}
        return Certificate(**fields)

    def _certificate(self, objective: Any, lower_bound: Any, violation: Any, converged: Any) -> Certificate:
        bound = float(lower_bound) if self._positive_definite else None
        return Certificate(
            kind="duality-gap" if self._positive_definite else "stationarity",
            objective=float(objective),
            lower_bound=bound,
            gap=relative_gap(float(objective), bound),
            violation=float(violation),
            converged=bool(converged),
        )
