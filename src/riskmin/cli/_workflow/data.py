"""The training rows, and any test rows, as arrays."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._runtime.types import Array, Indices, Rows, Vector
from riskmin.cli._datafiles.errors import FileReporter, first_line_of, quote
from riskmin.cli._datafiles.libsvm import LibsvmSource
from riskmin.cli._datafiles.options import ReadOptions
from riskmin.cli._datafiles.sources import open_data_file
from riskmin.cli._workflow import role_columns
from riskmin.cli._workflow.readers import ColumnRoles, FileMetadata, LabelledRows, LibsvmReader, TableReader
from riskmin.selection._folds import Sample
from riskmin.selection._recommend import Task, task_of
from riskmin.tables._frames import concat_frames

MAX_CLASSES = 1000


@dataclass(frozen=True, kw_only=True)
class DataRequest:
    """The files that the user has named, and how they are to be read."""

    path: str
    test_path: str | None
    roles: ColumnRoles
    #: None if the task is to be inferred from the target.
    task: Task | None
    log_target: bool
    read_options: ReadOptions


class Population(NamedTuple):
    """The size of a training set of which only a sample is in memory."""

    n_rows: int
    total_weight: float


@dataclass(frozen=True, kw_only=True)
class FitData:
    """The data of a fit. The first `n_train` rows of the `sample` are for training, and any others are the test file's.

    Every row has a target and a positive weight.
    """

    name: str
    task: Task
    target_name: str
    sample: Sample
    times: Vector | None
    n_train: int
    metadata: FileMetadata
    population: Population | None = None
    #: The line of each row, and the file that the held-out ones are in. A distributed fit keeps neither.
    lines: Indices | None = None
    held_out_file: FileReporter | None = None
    #: Whether the `times` are dates, in microseconds.
    has_dates: bool = False
    #: For each training row, a number that its copies share. It is None unless shuffled folds could part some.
    copies: Indices | None = None

    @property
    def y_train(self) -> Array:
        return self.sample.y[: self.n_train]

    @property
    def n_all_rows(self) -> int:
        """The number of training rows, including any that are not in memory."""
        return self.n_train if self.population is None else self.population.n_rows

    @property
    def mean_weight(self) -> float:
        if self.population is None:
            return float(self.sample.all_weights[: self.n_train].mean())
        return self.population.total_weight / self.population.n_rows


def read_data(request: DataRequest) -> FitData:
    """Read a training file, and any test file, into memory."""
    roles = request.roles
    options = request.read_options
    reader: LibsvmReader | TableReader
    with open_data_file(request.path, options, roles.header_hint) as source:
        if isinstance(source, LibsvmSource):
            reader = LibsvmReader(source, roles, options)
        else:
            reader = TableReader(source, roles, options, task=request.task)
    train, n_weightless = drop_unusable_rows(reader.rows)
    if n_weightless:
        reader.metadata.remarks.append(f"besides {n_weightless:,} of weight 0")

    target = train.target
    if target.dtype == pl.String:
        target = role_columns.unify_spellings(target, target)
    task = resolve_task(target.unique(maintain_order=True), len(target), request.task, train.reporter)
    y = role_columns.as_labels(target) if task == "classification" else role_columns.as_floats(target)
    if request.log_target and task == "regression":
        role_columns.check_log_target(target.name, y, y <= 0, train.reporter, train.lines)

    files = [train]
    if request.test_path is not None:
        if _is_same_file(request.path, request.test_path):
            train.reporter.warn("it is the test file too, so the scores are of rows that the model has seen.")
        with open_data_file(request.test_path, options, [target.name]) as source:
            test, _ = drop_unusable_rows(reader.read_test(source))
        files.append(test)
        y = append_test_targets(y, task, test)

    weights = _concat_role(files, "weight", role_columns.as_weights)
    groups = _concat_role(files, "group", role_columns.as_groups)
    if groups is not None:
        _, groups = np.unique(groups, return_inverse=True)
    return FitData(
        name=train.reporter.name,
        task=task,
        target_name=target.name,
        sample=Sample(_concat_features(files), y, weights, groups),
        times=_concat_role(files, "time", role_columns.as_times),
        n_train=len(target),
        metadata=reader.metadata,
        lines=np.concatenate([file.lines for file in files]),
        held_out_file=files[-1].reporter,
        has_dates="time" in train.by_role and not train.by_role["time"].dtype.is_numeric(),
    )


def drop_unusable_rows(rows: LabelledRows) -> tuple[LabelledRows, int]:
    """Drop the rows that have no target, with a warning, and those of weight 0, whose number is returned."""
    reporter = rows.reporter
    has_target = rows.target.is_not_null().to_numpy()
    if not has_target.any():
        raise reporter.error(f"the target, {quote(rows.target.name)}, is missing in every row.")
    role_columns.warn_of_missing_targets(rows.target, reporter, rows.lines[~has_target])
    rows = rows.filter(has_target)
    if "weight" not in rows.by_role:
        return rows, 0
    has_weight = role_columns.as_weights(rows.by_role["weight"], reporter, rows.lines) > 0
    if not has_weight.any():
        raise reporter.error(f"the weight, {quote(rows.by_role['weight'].name)}, is 0 in every row.")
    return rows.filter(has_weight), int((~has_weight).sum())


def resolve_task(values: pl.Series, n_rows: int, task: Task | None, reporter: FileReporter) -> Task:
    """Infer the task, if it is None, from the target's distinct `values`, and check that the target suits it."""
    name = quote(values.name)
    n_values = len(values)
    if n_values == 1:
        raise reporter.error(f"the target, {name}, is {quote(values[0])} in every row, so there is nothing to learn.")
    if task is None:
        task = task_of(values.to_numpy(), n_rows) if values.dtype.is_numeric() and n_values > 2 else "classification"
    if task == "regression" and not values.dtype.is_numeric():
        raise reporter.error(f"regression needs numbers, but the target, {name}, is of type {values.dtype}.")
    if task == "classification" and n_values > min(max(n_rows / 2, 10), MAX_CLASSES):
        how_many = f"over {MAX_CLASSES:,}" if n_values > MAX_CLASSES else f"{n_values:,}"
        raise reporter.error(
            f"the target, {name}, has {how_many} values in {n_rows:,} rows, such as {quote(values[0])}, which "
            "is too many for classes. If they are numbers, give --task regression."
        )
    return task


def append_test_targets(y: Array, task: Task, test: LabelledRows) -> Array:
    """Append a test file's targets to the training targets, with its labels spelt as theirs are."""
    if task == "regression":
        return np.concatenate([y, role_columns.as_floats(test.target)])
    classes = np.unique(y)
    indices = role_columns.encode_labels(role_columns.as_labels(test.target), classes, test.reporter, test.lines)
    # A label that the model cannot give need only differ from every other class, so it gets a made-up name.
    n_unknown = indices.max() + 1 - len(classes)
    unknown = [f"(new class {k})" if y.dtype == object else classes[-1] + k for k in range(1, n_unknown + 1)]
    all_classes = np.append(classes, np.array(unknown, y.dtype))
    return np.concatenate([y, all_classes[indices]])


def _is_same_file(path: str, other: str) -> bool:
    return "-" not in (path, other) and os.path.realpath(path) == os.path.realpath(other)


def _concat_role(
    files: list[LabelledRows], role: str, convert: Callable[[pl.Series, FileReporter, Indices], Array]
) -> Array | None:
    if role not in files[0].by_role:
        return None
    return np.concatenate([convert(file.by_role[role], file.reporter, file.lines) for file in files])


def _concat_features(files: list[LabelledRows]) -> Rows:
    if sparse.issparse(files[0].X):
        return sparse.vstack([file.X for file in files], format="csr")
    try:
        return concat_frames([file.X for file in files])
    except ValueError as error:
        cause = f"its columns are not of the training file's types ({first_line_of(error.__cause__)})."
        raise files[-1].reporter.error(cause) from error
