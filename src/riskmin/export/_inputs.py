"""What an exported model takes: a matrix of numbers, or named columns of numbers and of categories."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from riskmin._runtime.types import Indices
from riskmin.export._errors import CannotExport
from riskmin.tables._cells import MISSING_MARKERS
from riskmin.tables._encoders import DateEncoder, NumberEncoder, VectorEncoder
from riskmin.tables._input import TableInput
from riskmin.tables._preprocessor import DroppedColumn, TablePreprocessor
from riskmin.tables._text_encoders import CategoryEncoder
from riskmin.tree._base import TreeModel

UNSEEN = -1
MISSING = -2
# What a missing cell becomes when Python's libraries turn a column into text.
_MISSING_AS_TEXT = ("", "None", "nan", "NaN", "<NA>")
# A category that is a time in whole seconds, as a table model spells it.
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)\.0{6}(\+00:00)?")


class InputColumn(NamedTuple):
    name: str
    #: The numbers in a cell. Only a vector has several.
    width: int = 1
    #: For categories, the code of each text. Any other is `UNSEEN`.
    codes: dict[str, int] | None = None
    is_used: bool = True


class Inputs(NamedTuple):
    columns: list[InputColumn]
    #: Whether they come as one matrix, and not by name.
    is_matrix: bool
    allows_missing: bool
    #: Whether text is looked up without the spaces at its ends, and with each other run of them as one.
    ignores_spaces: bool = False

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def used(self) -> Indices:
        """The positions in a row of the numbers that the model reads."""
        widths = [column.width for column in self.columns]
        return np.flatnonzero(np.repeat([column.is_used for column in self.columns], widths))

    @property
    def bad_value(self) -> str:
        return "an infinite value" if self.allows_missing else "a missing or infinite value"


def inputs_of(first: Any, *, allows_missing: bool, unix_time: bool) -> Inputs:
    """Those of a model whose rows go to the estimator `first`."""
    if isinstance(first, TableInput) and isinstance(first._preprocessor, TablePreprocessor):
        columns = [_table_column(name, own, unix_time) for name, own in first._preprocessor.columns.items()]
        are_numbers = all(column.codes is None and column.width == 1 for column in columns)
        return Inputs(
            columns, are_numbers and not first._preprocessor.has_names, allows_missing=True, ignores_spaces=True
        )
    names = getattr(first, "feature_names_in_", [f"x{position}" for position in range(first.n_features_in_)])
    columns = [InputColumn(name) for name in names]
    for position, known in enumerate((isinstance(first, TreeModel) and first._categories) or ()):
        if known is not None and are_texts(known):
            codes = dict.fromkeys(_MISSING_AS_TEXT, MISSING) | {str(value): code for code, value in enumerate(known)}
            columns[position] = InputColumn(names[position], codes=codes)
    return Inputs(columns, all(column.codes is None for column in columns), allows_missing)


def are_texts(categories: Iterable[Any]) -> bool:
    return not all(isinstance(value, int | float | np.number | np.bool_) for value in categories)


def _table_column(name: str, encoder: Any, unix_time: bool) -> InputColumn:
    if isinstance(encoder, DroppedColumn):
        return InputColumn(name, is_used=False)
    if isinstance(encoder, CategoryEncoder):
        return InputColumn(name, codes=_codes(encoder))
    if isinstance(encoder, VectorEncoder):
        return InputColumn(name, len(encoder.scalers))
    if isinstance(encoder, NumberEncoder) or (isinstance(encoder, DateEncoder) and unix_time):
        return InputColumn(name)
    reason = "it holds free text. Fit the model without it"
    if isinstance(encoder, DateEncoder):
        reason = (
            "it holds dates, which an exported model cannot read. For it to take seconds since 1970, set unix_time=True"
        )
    raise CannotExport(f"The column {name!r}", reason)


def _codes(encoder: CategoryEncoder) -> dict[str, int]:
    """The spellings of the training rows, and their usual variations, each with the code that the model finds."""
    categories = [*encoder.common, *encoder.rare]
    codes = dict.fromkeys(_MISSING_AS_TEXT, MISSING)
    codes |= {spelling: MISSING for marker in MISSING_MARKERS for spelling in _in_each_case(marker)}
    texts = [*codes, *(spelling for text in categories for spelling in _variations(text)), *encoder.variants]
    for text in [*texts, *categories]:
        code = encoder._known.find(text) if text else None
        if code is not None:
            codes[_with_single_spaces(text)] = code
    for code, text in enumerate(categories):
        if match := _TIMESTAMP.fullmatch(text):
            for spelling in f"{match[1]} {match[2]}{match[3] or ''}", f"{match[1]}T{match[2]}{match[3] or ''}":
                codes.setdefault(spelling, code)
    return codes


def _variations(text: str) -> list[str]:
    plain = text.removesuffix(" 00:00:00.000000").rstrip(".")
    spellings = [spelling + stop for spelling in _in_each_case(plain) for stop in ("", ".")]
    if re.fullmatch("[0-9]+", plain):  # A reader may have made a number of a code.
        digits = plain.lstrip("0") or "0"
        spellings += [*(digits.zfill(len(digits) + n_zeros) for n_zeros in range(5)), f"{digits}.0"]
    return [*spellings, f"{plain}.0"] if re.fullmatch("-[0-9]+", plain) else spellings


def _in_each_case(text: str) -> list[str]:
    return list(dict.fromkeys([text, text.lower(), text.upper(), text.title(), text.capitalize()]))


def _with_single_spaces(text: str) -> str:
    return " ".join(filter(None, text.split(" ")))
