"""Cross-validation splits: the outer ones that give the scores, and the inner ones for tuning."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from riskmin._fit.folds import Fold
from riskmin._runtime.types import Indices
from riskmin._runtime.warnings import advise
from riskmin.cli._workflow.data import FitData
from riskmin.selection._copies import folds_with_copies

N_FOLDS = 5
#: From so many rows, one fifth of them gives a score that is steady enough.
MANY_ROWS = 5000
# Stratifying over more groups than this is slow, and chance does it as well.
_MAX_STRATIFIED_GROUPS = 500


class ValidationSplit(NamedTuple):
    """The folds that are scored, of which tiny data may have none, and how they were made, in words."""

    folds: list[Fold]
    description: str


def validation_split(data: FitData) -> ValidationSplit:
    """Hold out the test file if there is one, a single fifth of many rows, or else each fifth in turn."""
    rows = np.arange(data.n_train)
    n_rows = len(data.sample.y)
    if n_rows > data.n_train:
        _warn_of_leakage(data)
        fold = Fold(rows, np.arange(data.n_train, n_rows))
        return ValidationSplit([fold], f"the test file's {len(fold.test):,} rows")

    all_folds = _make_folds(data, rows, N_FOLDS)
    if not all_folds:
        what = "group" if data.times is None else "time"
        raise ValueError(f"{data.name} has only one {what}, so none can be held out.")
    if data.n_train >= MANY_ROWS:
        candidates = all_folds if data.times is None else _forward_folds(data, rows, n_folds=1, test_share=0.2)
        for fold in _learnable(data, candidates):
            # Groups or times of very different sizes may leave no part that is near a fifth.
            if 0.1 * n_rows <= len(fold.test) <= 0.3 * n_rows:
                return ValidationSplit([fold], _describe(data, [fold]))
    folds = _learnable(data, all_folds)
    if len(folds) < len(all_folds):
        n_dropped = len(all_folds) - len(folds)
        advise(f"{n_dropped} of the {len(all_folds)} folds leave too little to learn from, and are not scored.")
    return ValidationSplit(folds, _describe(data, folds))


def tuning_folds(data: FitData, rows: Indices, *, needs_two_classes: bool) -> list[Fold]:
    """Return the `inner_folds` that a search can score."""
    folds = inner_folds(data, rows)
    if needs_two_classes:
        folds = [fold for fold in folds if _target_varies(data, rows[fold.test])]
    if not folds:
        hint = ", or give another --metric" if needs_two_classes else ""
        raise ValueError(f"{data.name} has too few rows, groups or times to tune on. Leave out --tune{hint}.")
    return folds


def inner_folds(data: FitData, rows: Indices) -> list[Fold]:
    """Return folds of these sorted rows, with indices that count within them."""
    # Every row is scored however many folds there are, and with many rows the best setting moves little with more.
    if len(rows) < 2 * MANY_ROWS:
        n_folds = N_FOLDS
    elif len(rows) < 6 * MANY_ROWS:
        n_folds = 3
    else:
        n_folds = 2
    folds = _learnable(data, _make_folds(data, rows, n_folds))
    return [Fold(rows.searchsorted(fold.train), rows.searchsorted(fold.test)) for fold in folds]


def _make_folds(data: FitData, rows: Indices, n_folds: int) -> list[Fold]:
    if data.times is not None:
        return _forward_folds(data, rows, n_folds, test_share=0.5)
    if data.sample.groups is not None:
        return _grouped_folds(data, rows, n_folds)
    folds = folds_with_copies(data.sample.y[rows], None if data.copies is None else data.copies[rows], n_folds)
    return [Fold(rows[train], rows[test]) for train, test in folds]


def _grouped_folds(data: FitData, rows: Indices, n_folds: int) -> list[Fold]:
    groups = data.sample.groups[rows]
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return []
    n_folds = min(n_folds, n_groups)
    _, labels = np.unique(data.sample.y[rows], return_inverse=True)
    can_stratify = (
        data.task == "classification" and n_groups <= _MAX_STRATIFIED_GROUPS and np.bincount(labels).min() >= n_folds
    )
    splitter_class = StratifiedGroupKFold if can_stratify else GroupKFold
    splitter = splitter_class(n_folds, shuffle=True, random_state=0)
    return [Fold(rows[train], rows[test]) for train, test in splitter.split(rows, labels, groups)]


def _forward_folds(data: FitData, rows: Indices, n_folds: int, test_share: float) -> list[Fold]:
    """Divide the last `test_share` of the rows into periods, each predicted from all before it.

    No time is on both sides of a split.
    """
    assert data.times is not None
    times = data.times[rows]
    distinct_times, counts = np.unique(times, return_counts=True)
    if len(distinct_times) < 2:
        return []
    share_before = np.cumsum(counts)[:-1] / len(rows)  # for each time but the first
    ideal_shares = 1 - test_share * np.arange(n_folds, 0, -1) / n_folds
    starts = np.unique([distinct_times[1 + np.argmin(np.abs(share_before - ideal))] for ideal in ideal_shares])
    ends = [*starts[1:], np.inf]
    return [
        Fold(rows[times < start], rows[(times >= start) & (times < end)])
        for start, end in zip(starts, ends, strict=True)
    ]


def _learnable(data: FitData, folds: list[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.test) and _target_varies(data, fold.train)]


def _target_varies(data: FitData, rows: Indices) -> bool:
    return bool((data.sample.y[rows] != data.sample.y[rows[:1]]).any())


def _describe(data: FitData, folds: list[Fold]) -> str:
    n_held_out = sum(len(fold.test) for fold in folds)
    text = f"all {n_held_out:,} rows" if n_held_out == data.n_train else f"{n_held_out:,} of the rows"
    if len(folds) > 1:
        text += f" in {len(folds)} folds"
    if data.times is not None:
        return f"{text}, forward in time"
    if data.copies is not None:
        return f"{text}, shuffled and stratified, with identical rows together"
    return f"{text}, shuffled and stratified" if data.sample.groups is None else f"{text}, with each group whole"


def _warn_of_leakage(data: FitData) -> None:
    n_train = data.n_train
    groups = data.sample.groups
    if data.times is not None:
        n_early = int((data.times[n_train:] <= data.times[:n_train].max()).sum())
        if n_early:
            advise(f"{n_early:,} test rows are no later than the last training row, so they do not test a forecast.")
    elif groups is not None:
        n_shared = len(np.intersect1d(groups[:n_train], groups[n_train:]))
        if n_shared:
            advise(f"{n_shared:,} groups are in both the training and the test file, so the scores may be too good.")
