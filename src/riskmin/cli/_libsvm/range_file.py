"""svm-scale's range file.

It may start with three lines for the labels: "y", their lower and upper limits, and their range. Then come "x", the
features' lower and upper limits, and for each feature a line of its index, its minimum and its maximum.
"""

from typing import BinaryIO, NamedTuple

import numpy as np

from riskmin._runtime.types import Matrix
from riskmin.cli._datafiles.errors import FileReporter, quote
from riskmin.cli._datafiles.libsvm import parse_number
from riskmin.cli._datafiles.libsvm_writer import format_numbers
from riskmin.cli._datafiles.limits import MAX_INDEX
from riskmin.cli._datafiles.streams import open_input
from riskmin.cli._libsvm.scaling import MinMaxScaling, RangeMap


class _RangeLine(NamedTuple):
    number: int
    words: list[str]


def write(scaling: MinMaxScaling, file: BinaryIO) -> None:
    def pair(first: float, second: float) -> str:
        return " ".join(format_numbers(np.array([first, second])))

    labels = scaling.labels
    features = scaling.features
    lines = []
    if labels is not None:
        lines += ["y", pair(labels.lower, labels.upper), pair(labels.data_min[0], labels.data_max[0])]
    lines += ["x", pair(features.lower, features.upper)]
    indices, data_min, data_max = map(format_numbers, (scaling.indices, features.data_min, features.data_max))
    lines += map(" ".join, zip(indices, data_min, data_max, strict=True))
    file.write("\n".join([*lines, ""]).encode())


def read(path: str) -> MinMaxScaling:
    with open_input(path) as stream:
        reporter = stream.reporter
        text = "".join(block.text for block in stream.blocks())
    lines = [_RangeLine(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    labels = None
    if len(lines) >= 3 and lines[0].words == ["y"]:
        data_min, data_max = _parse_numbers([lines[2]], 2, reporter).T
        labels = RangeMap(*_parse_limits(lines[1], reporter), data_min, data_max)
        lines = lines[3:]
    if len(lines) < 2 or lines[0].words != ["x"]:
        cause = 'it is not a range file, which has a line "x", and then the lower and upper limits.'
        raise reporter.error(cause, lines[0].number if lines else None)

    feature_lines = lines[2:]
    indices, data_min, data_max = _parse_numbers(feature_lines, 3, reporter).T
    is_bad = (indices % 1 != 0) | (np.diff(indices, prepend=-1) <= 0) | (indices > MAX_INDEX) | (data_min > data_max)
    if is_bad.any():
        cause = "this should be an index above the last, its least value, and its greatest."
        raise reporter.error(cause, feature_lines[np.argmax(is_bad)].number)
    features = RangeMap(*_parse_limits(lines[1], reporter), data_min, data_max)
    return MinMaxScaling.from_ranges(indices, features, labels)


def _parse_numbers(lines: list[_RangeLine], n_per_line: int, reporter: FileReporter) -> Matrix:
    words = []
    for line in lines:
        words += line.words if len(line.words) == n_per_line else [""] * n_per_line
    numbers = np.array([parse_number(word) for word in words]).reshape(-1, n_per_line)
    is_bad = ~np.isfinite(numbers).all(axis=1)
    if is_bad.any():
        line = lines[np.argmax(is_bad)]
        raise reporter.error(f"{quote(' '.join(line.words))} should be {n_per_line} finite numbers.", line.number)
    return numbers


def _parse_limits(line: _RangeLine, reporter: FileReporter) -> tuple[float, float]:
    lower, upper = _parse_numbers([line], 2, reporter)[0].tolist()
    if not lower < upper:
        raise reporter.error("the lower limit must be below the upper.", line.number)
    return lower, upper
