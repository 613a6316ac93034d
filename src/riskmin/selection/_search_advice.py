"""The warnings that a search gives about its own result."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riskmin._runtime.warnings import advise


def on_narrowing(n_candidates: int, sizes: list[int], n_finalists: int) -> None:
    subsamples = ", ".join(f"{size:,}" for size in sizes)
    advise(
        f"SearchCV narrowed its {n_candidates} candidates on subsamples of {subsamples} training rows, and tried only "
        f"{n_finalists} on all rows; narrowing_ has the scores. Set narrow=True to do that in silence, or narrow=False "
        "to try every candidate on all rows."
    )


def on_time_limit(time_limit: float, n_tried: int, n_candidates: int) -> None:
    advise(
        f"SearchCV reached its time_limit of {time_limit:g} s, and keeps the best of the {n_tried} of its "
        f"{n_candidates} candidates that it had tried. Raise time_limit to try more.",
        ConvergenceWarning,
    )


def on_edges(edges: list[str]) -> None:
    if edges:
        advise(f"The best point lies on the edge of the grid: {', and '.join(edges)}. Extend param_grid beyond it.")


def on_unconverged(candidates: list[dict[str, Any]], converged: list[bool]) -> None:
    """Warn once for all fits that did not converge. `converged` has an entry for each fold of each candidate."""
    failed = ~np.reshape(converged, (len(candidates), -1))
    if failed.any():
        first = candidates[int(np.argmax(failed.any(axis=1)))]
        params = ", ".join(f"{key}={value}" for key, value in first.items())
        advise(
            f"{failed.sum()} of the search's {failed.size} fits did not converge, so their scores may be off. The "
            f"first was at {params or 'the given parameters'}: fit that alone to see why.",
            ConvergenceWarning,
        )
