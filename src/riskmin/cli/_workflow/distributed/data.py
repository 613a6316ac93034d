"""Many files as a `Dataset`, with a sample of them in memory for choosing, tuning and scoring a model."""

import contextlib
import functools
import operator
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from dask.delayed import delayed

from riskmin._fit.folds import Fold
from riskmin._runtime.types import Array
from riskmin._runtime.warnings import WarningLimit, warn
from riskmin.cli._datafiles.errors import FileReporter, quote
from riskmin.cli._datafiles.folders import FilePart, split_into_parts
from riskmin.cli._datafiles.partitions import varying_partitions
from riskmin.cli._datafiles.sources import open_data_file
from riskmin.cli._workflow import role_columns
from riskmin.cli._workflow.data import (
    DataRequest,
    FitData,
    Population,
    append_test_targets,
    drop_unusable_rows,
    resolve_task,
)
from riskmin.cli._workflow.distributed.blocks import (
    BlockContents,
    FileBlock,
    ParsedBlock,
    create_spill_file,
    distinct_targets,
)
from riskmin.cli._workflow.distributed.preview import preview_files
from riskmin.cli._workflow.readers import TableReader
from riskmin.cli._workflow.splits import ValidationSplit
from riskmin.distributed._engine.chunk import Chunk
from riskmin.distributed._engine.cluster import Cluster
from riskmin.distributed._engine.dataset import Dataset
from riskmin.distributed._statistics.raw import as_table, draw_raw_sample, scan_raw_rows
from riskmin.distributed._statistics.row_stats import RowStats
from riskmin.distributed._statistics.sampling import uniform_by_id
from riskmin.selection._folds import Sample
from riskmin.selection._recommend import Task
from riskmin.tables._frames import concat_frames

_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT_ROWS = 100_000
_MAX_TUNING_ROWS = 30_000
# The most cells in either of those samples.
_MAX_SAMPLE_CELLS = 2**23
# None of a smaller class is held out, so that training cannot lose it.
_MIN_CLASS_ROWS = 10
# The most by which gzip, or a Parquet file's encoding, is assumed to have shrunk a file.
_COMPRESSION_RATIO = 8


class DistributedData(NamedTuple):
    #: A sample of the `training` rows, followed by the held-out rows or by the test file's.
    in_memory: FitData
    split: ValidationSplit
    all_rows: Dataset
    #: The rows that are not held out.
    training: Dataset
    row_stats: RowStats


@contextlib.contextmanager
def open_files(request: DataRequest, files: list[str]) -> Iterator[DistributedData]:
    """Read the files of a folder or a pattern on the current cluster, where they stay until the context ends."""
    roles = request.roles
    if roles.time or roles.group:
        raise ValueError(
            f"--{'time' if roles.time else 'group'} needs all rows in memory, so it is not offered for a distributed "
            "fit. Put the rows to hold out in a file of their own, and give that with --test."
        )
    cluster = Cluster()
    parts = split_into_parts([os.path.abspath(path) for path in files] if cluster.client else files)
    options = replace(request.read_options, partitions=varying_partitions(files))
    reader = TableReader(preview_files(parts, options, roles.header_hint), roles, options, task=request.task)
    reader.metadata.remarks.insert(0, f"in {len(files):,} {'files' if len(files) > 1 else 'file'}")
    test_path = request.test_path
    if test_path is not None and os.path.realpath(test_path) in map(os.path.realpath, files):
        FileReporter(test_path).warn("it is a training file too, so the scores are of rows that the model has seen.")

    blocks = [FileBlock(number, part, reader, request.log_target) for number, part in enumerate(parts)]
    keep_in_memory = 2 * sum(map(_unpacked_size, files)) < cluster.cache_limit
    with contextlib.nullcontext() if cluster.client else tempfile.TemporaryDirectory(prefix="riskmin-") as folder:
        parsed, contents = _parse_blocks(blocks, cluster, keep_in_memory, folder)
        dataset = Dataset(parsed, cluster, roles.weight is not None, reader.target_name)
        task, dataset = _resolve_target(dataset, contents, reader, request)
        yield _split_and_sample(dataset, task, reader, request)


def _unpacked_size(path: str) -> int:
    size = os.path.getsize(path)
    return size if path.lower().endswith((".csv", ".tsv")) else _COMPRESSION_RATIO * size


def _parse_blocks(
    blocks: list[FileBlock], cluster: Cluster, keep_in_memory: bool, spill_folder: str | None
) -> tuple[Any, Sequence[BlockContents]]:
    """Read each block once. Return Dask's handles on the parsed blocks, and what they hold."""
    tasks = [
        delayed(ParsedBlock)(delayed(block, traverse=False), keep_in_memory, create_spill_file(block, spill_folder))
        for block in blocks
    ]
    parsed = cluster.persist(*tasks)
    contents = cluster.compute(*map(delayed(operator.attrgetter("contents")), parsed))
    _check_conventions([block.part for block in blocks], contents)
    for text in WarningLimit().of(text for block in contents for text in block.warnings):
        warn(text)
    return parsed, contents


def _check_conventions(parts: list[FilePart], contents: Sequence[BlockContents]) -> None:
    """Refuse files that are alike but were read with different decimal marks, or with day and month swapped."""
    first_seen: dict[tuple[str, str], tuple[str, str]] = {}
    for part, block in zip(parts, contents, strict=True):
        for (column, separator), convention in block.conventions.items():
            first_convention, first_path = first_seen.setdefault((column, separator), (convention, part.path))
            if convention != first_convention:
                what, flag = ("decimal mark", "--decimal") if len(convention) == 1 else ("form", "--type")
                raise FileReporter(part.path).error(
                    f"the {what} in column {quote(column)} is {quote(convention)}, but in {first_path} it was taken to "
                    f"be {quote(first_convention)}. Say which is right, with {flag}."
                )


def _resolve_target(
    dataset: Dataset, contents: Sequence[BlockContents], reader: TableReader, request: DataRequest
) -> tuple[Task, Dataset]:
    """Return the task, and the rows with their targets as floats or as labels in one spelling."""
    reporter = FileReporter(request.path)
    values = distinct_targets([block.targets for block in contents])
    if values is None:
        raise reporter.error(f"no row has both a target, {quote(reader.target_name)}, and some weight.")
    as_written = pl.Series(reader.target_name, values.tolist()).sort()
    unified = as_written
    if as_written.dtype == pl.String:
        unified = role_columns.unify_spellings(as_written, reader.rows.target)
    n_rows = sum(block.n_rows for block in contents)
    task = resolve_task(unified.unique(maintain_order=True), n_rows, request.task, reporter)
    if task == "regression":
        return task, dataset.map(_with_float_targets)
    return task, dataset.map(functools.partial(_with_labels, as_written.to_numpy(), role_columns.as_labels(unified)))


def _with_float_targets(chunk: Chunk) -> Chunk:
    return chunk._replace(y=chunk.y.astype(np.float64))


def _with_labels(as_written: Array, labels: Array, chunk: Chunk) -> Chunk:
    return chunk._replace(y=labels[as_written.searchsorted(chunk.y)])


def _split_and_sample(dataset: Dataset, task: Task, reader: TableReader, request: DataRequest) -> DistributedData:
    """Hold out some rows, unless there is a test file, and fetch them with a sample of the others."""
    row_stats, schema, _ = scan_raw_rows(dataset, has_classes=task == "classification")
    weights = row_stats.check()
    max_rows = max(_MAX_SAMPLE_CELLS / schema.n_features, 1000)
    shares: Array | float = min(_HELD_OUT_SHARE, min(_MAX_HELD_OUT_ROWS, max_rows) / weights.n_rows)
    if row_stats.labels is not None:
        shares = np.where(row_stats.labels.counts < _MIN_CLASS_ROWS, 0.0, shares)

    def side(*, held_out: bool) -> Dataset:
        return dataset.map(functools.partial(_take_side, row_stats.classes, shares, held_out))

    training = dataset if request.test_path else side(held_out=False)
    rows = draw_raw_sample(training.map(as_table), row_stats, min(_MAX_TUNING_ROWS, max_rows), with_rare_values=True)
    n_sampled = len(rows.y)
    sample = Sample(rows.X, rows.y, rows.weights)
    description = ""
    if request.test_path:
        sample = _append_test_file(sample, request.test_path, reader, task)
        description = f"the test file's {len(sample.y) - n_sampled:,} rows"
    elif held_out := side(held_out=True).map_reduce(as_table, Chunk.concat):
        rows = rows.concat(held_out)
        sample = Sample(rows.X, rows.y, rows.weights)
        description = f"{len(held_out.y):,} of the rows, drawn at random"
    n_rows = len(sample.y)
    folds = [Fold(np.arange(n_sampled), np.arange(n_sampled, n_rows))] if n_rows > n_sampled else []

    in_memory = FitData(
        name=request.path,
        task=task,
        target_name=reader.target_name,
        sample=sample if dataset.is_weighted else sample._replace(weights=None),
        times=None,
        n_train=n_sampled if request.test_path else n_rows,
        metadata=reader.metadata,
        population=Population(weights.n_rows, weights.total),
    )
    return DistributedData(in_memory, ValidationSplit(folds, description), dataset, training, row_stats)


def _take_side(classes: Array | None, shares: Array | float, held_out: bool, chunk: Chunk) -> Chunk | None:
    """Return a chunk's held-out rows, or its others. `shares` has the share to hold out, for each class if any."""
    row_shares = shares if classes is None else np.asarray(shares)[classes.searchsorted(chunk.y)]
    is_held_out = uniform_by_id(chunk.ids, salt=4.0) <= row_shares
    return chunk.where(is_held_out if held_out else ~is_held_out)


def _append_test_file(sample: Sample, path: str, reader: TableReader, task: Task) -> Sample:
    with open_data_file(path, reader.options, [reader.target_name]) as source:
        test, _ = drop_unusable_rows(reader.read_test(source))
    weights = role_columns.as_floats(test.by_role["weight"]) if "weight" in test.by_role else np.ones(len(test.lines))
    return Sample(
        X=concat_frames([sample.X, as_table(Chunk(test.X, None, None, test.lines)).X]),
        y=append_test_targets(sample.y, task, test),
        weights=np.append(sample.all_weights, weights),
    )
