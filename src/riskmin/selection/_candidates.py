"""The candidates of a search, and the order in which one with a time limit tries them."""

from collections.abc import Iterator
from typing import Any

from sklearn.model_selection import ParameterGrid, ParameterSampler

from riskmin._base.estimator import seed_of
from riskmin.selection._runs import Candidate, runs_of

# The draws from distributions, if the user names no number. It is that of `RandomizedSearchCV`.
_DEFAULT_DRAWS = 10
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def has_distributions(grid: Any) -> bool:
    parts = grid if isinstance(grid, list) else [grid]
    return any(hasattr(values, "rvs") for part in parts if isinstance(part, dict) for values in part.values())


def candidates_of(grid: Any, n_iter: int | None, random_state: Any) -> list[Candidate]:
    """Every point of a grid or, given `n_iter` or any distribution, the points that `RandomizedSearchCV` would draw."""
    if not has_distributions(grid) and (n_iter is None or n_iter >= len(ParameterGrid(grid))):
        return list(ParameterGrid(grid))
    seed = seed_of(None) if random_state is None else random_state
    return list(ParameterSampler(grid, n_iter or _DEFAULT_DRAWS, random_state=seed))


def in_batches(estimator: Any, candidates: list[Candidate]) -> Iterator[list[int]]:
    """Yield the candidates' indices in short batches, so that a search can stop between two.

    A batch is a stretch of one regularisation path, and at most as long as all the batches before it. The paths are
    taken from all over the grid, starting in its middle.
    """
    runs = runs_of(estimator, candidates, may_share=True)
    positions = sorted(range(len(runs)), key=lambda k: (k - len(runs) // 2) * _GOLDEN_RATIO % 1)
    n_done = 0
    for position in positions:
        waiting = runs[position].indices
        while waiting:
            batch = waiting[: max(n_done, 1)]
            waiting = waiting[len(batch) :]
            n_done += len(batch)
            yield batch
