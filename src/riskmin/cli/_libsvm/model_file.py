"""LIBSVM's model file: lines of a name and its values, then "SV", then a line for each support vector."""

import itertools
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from riskmin._runtime.types import Indices, Vector
from riskmin.cli._datafiles import libsvm
from riskmin.cli._datafiles.errors import FileError, FileReporter, quote
from riskmin.cli._datafiles.libsvm_writer import format_numbers, format_rows
from riskmin.cli._datafiles.limits import MAX_INDEX
from riskmin.cli._datafiles.streams import TextBlock, open_input
from riskmin.cli._libsvm.density_marks import N_MARKS
from riskmin.cli._libsvm.model import CLASSIFIERS, KERNEL_TYPES, REGRESSORS, SVM_TYPES, LibsvmModel, make_kernel
from riskmin.cli._libsvm.precomputed import serial_numbers

_HEADER_NAMES = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"}
_HEADER_NAMES |= {"probA", "probB", "prob_density_marks"}
_ENTRIES_PER_BATCH = 2**19


def write(model: LibsvmModel, file: BinaryIO) -> None:
    n_vectors = model.support_vectors.shape[0]
    is_classifier = model.svm_type in CLASSIFIERS
    numbers = {
        **model.kernel_parameters,
        "nr_class": len(model.labels) if is_classifier else 2,
        "total_sv": n_vectors,
        "rho": model.rho,
        "label": model.labels if is_classifier else None,
        "probA": model.prob_a,
        "probB": model.prob_b,
        "prob_density_marks": model.density_marks,
        "nr_sv": model.n_support if is_classifier else None,
    }
    lines = [f"svm_type {model.svm_type}", f"kernel_type {model.kernel_type}"]
    for name, values in numbers.items():
        if values is not None:
            lines.append(" ".join([name, *format_numbers(np.asarray(values))]))
    file.write("\n".join([*lines, "SV", ""]).encode())
    step = max(_ENTRIES_PER_BATCH * n_vectors // (model.support_vectors.nnz + model.dual_coef.size + 1), 1)
    for start in range(0, n_vectors, step):
        rows = np.arange(start, min(start + step, n_vectors))
        file.write(format_rows(model.dual_coef[:, rows].T, model.support_vectors.take(rows)))


def read(path: str) -> LibsvmModel:
    with open_input(path) as stream:
        reporter = stream.reporter
        if stream.first_bytes.startswith(b"PK"):
            raise reporter.error("it is not LIBSVM's text. For a model from `riskmin fit`, use `riskmin predict`.")
        header = _ModelHeader(reporter)
        body = header.read(stream.blocks())
        svm_type = header.choice("svm_type", SVM_TYPES)
        kernel_type = header.choice("kernel_type", tuple(KERNEL_TYPES))
        n_vectors = header.integer("total_sv")
        is_classifier = svm_type in CLASSIFIERS
        n_classes = header.integer("nr_class", minimum=1) if is_classifier else 2
        n_pairs = n_classes * (n_classes - 1) // 2
        # A class of no weight never wins, so its pairs have an infinite rho.
        rho = header.floats("rho", n_pairs, allow_inf=svm_type not in REGRESSORS)
        vectors = libsvm.LibsvmRows.concat([libsvm.parse_block(block, reporter, n_classes - 1) for block in body])

    if len(vectors.lines) != n_vectors:
        raise header.error("total_sv", f"is {n_vectors}, but {len(vectors.lines)} support vectors follow.")
    n_support = header.integers("nr_sv", n_classes, minimum=0) if is_classifier else np.array([n_vectors])
    if n_support.sum() != n_vectors or (n_classes == 1 and n_vectors):
        raise header.error("nr_sv", f"does not suit a total_sv of {n_vectors}.")
    labels = _read_labels(header, n_classes) if is_classifier else np.empty(0)
    kernel_parameters = _read_kernel_parameters(header, kernel_type)
    if kernel_type == "precomputed":
        serial_numbers(vectors, reporter)  # which checks them
        if vectors.X.nnz != n_vectors:
            raise header.error("kernel_type", "is precomputed, but the support vectors have features.")
    return LibsvmModel(
        svm_type=svm_type,
        kernel_type=kernel_type,
        kernel_parameters=kernel_parameters,
        labels=labels,
        n_support=n_support,
        dual_coef=np.ascontiguousarray(vectors.leading.T),
        support_vectors=vectors.X,
        rho=rho,
        prob_a=header.floats("probA", n_pairs) if "probA" in header else None,
        prob_b=header.floats("probB", n_pairs) if "probB" in header else None,
        density_marks=_read_density_marks(header) if svm_type == "one_class" else None,
    )


class _ModelHeader:
    """The entries of a model file's header, each of which is checked as it is asked for."""

    def __init__(self, reporter: FileReporter) -> None:
        self._reporter = reporter
        self._values: dict[str, list[str]] = {}
        self._lines: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def read(self, blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
        """Read up to the line "SV", and return the blocks that follow it."""
        for block in blocks:
            lines = block.text.split("\n")
            for number, line in enumerate(lines, block.first_line):
                if not line.strip():
                    continue
                name, *values = line.split()
                if name == "SV":
                    rest = TextBlock(number + 1, "\n".join(lines[number + 1 - block.first_line :]))
                    return itertools.chain([rest], blocks)
                if name in self:
                    raise self._reporter.error(f"{name} is given a second time.", number)
                if name not in _HEADER_NAMES:
                    raise self._reporter.error(f"{quote(name)} has no place in the header of a LIBSVM model.", number)
                self._values[name] = values
                self._lines[name] = number
        raise self._reporter.error('it is not a LIBSVM model, or is cut short: it has no line "SV".')

    def error(self, name: str, fault: str) -> FileError:
        return self._reporter.error(f"{name} {fault}", self._lines.get(name))

    def choice(self, name: str, options: tuple[str, ...]) -> str:
        (word,) = self._words(name, 1)
        if word not in options:
            raise self.error(name, f"is {quote(word)}, which is none of {', '.join(options)}.")
        return word

    def floats(self, name: str, length: int, *, allow_inf: bool = False) -> Vector:
        words = self._words(name, length)
        values = np.array([libsvm.parse_number(word) for word in words])
        is_bad = np.isnan(values) if allow_inf else ~np.isfinite(values)
        if is_bad.any():
            raise self.error(name, f"has {quote(words[np.argmax(is_bad)])}, which is not a finite number.")
        return values

    def integers(self, name: str, length: int, *, minimum: int) -> Indices:
        values = self.floats(name, length)
        bad = values[(values % 1 != 0) | (values < minimum) | (values > MAX_INDEX)]
        if len(bad):
            raise self.error(name, f"has {bad[0]:g}, which is not a whole number from {minimum} to {MAX_INDEX}.")
        return values.astype(np.intp)

    def integer(self, name: str, *, minimum: int = 0) -> int:
        return int(self.integers(name, 1, minimum=minimum)[0])

    def _words(self, name: str, length: int) -> list[str]:
        if name not in self:
            raise self.error(name, "is missing from the header.")
        words = self._values[name]
        if len(words) != length:
            raise self.error(name, f"has {len(words):,} values, where it should have {length:,}.")
        return words


def _read_labels(header: _ModelHeader, n_classes: int) -> Vector:
    labels = header.integers("label", n_classes, minimum=-MAX_INDEX - 1)
    if len(set(labels.tolist())) < n_classes:
        raise header.error("label", "names a class twice.")
    return labels.astype(np.float64)


def _read_kernel_parameters(header: _ModelHeader, kernel_type: str) -> dict[str, float]:
    parameters = {
        name: header.integer(name) if name == "degree" else header.floats(name, 1)[0]
        for name in KERNEL_TYPES[kernel_type]
    }
    try:
        make_kernel(kernel_type, parameters)
    except ValueError as error:
        raise header.error("kernel_type", f"has a parameter that cannot be used: {error}") from error
    return parameters


def _read_density_marks(header: _ModelHeader) -> Vector | None:
    if "prob_density_marks" not in header:
        return None
    marks = header.floats("prob_density_marks", N_MARKS)
    if (marks[1:] < marks[:-1]).any():
        raise header.error("prob_density_marks", "is not in rising order.")
    return marks
