"""From a raw table to a matrix of features."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._estimator.advice import warn
from riskmin._typing import Rows, Vector
from riskmin.tables import _parsing
from riskmin.tables._columns import Categories, Column, Dates, Encoder, Numbers, Oddity, Words, checked
from riskmin.tables._frames import Table, is_usable
from riskmin.tables._kinds import KINDS, Reading, reading_of

# Features are sparse if there are more than so many, and fewer than this share of them are in use in a row.
_MOST_DENSE, _SPARSE_SHARE = 300, 0.2
_KINDS = {Numbers: "number", Categories: "category", Dates: "date", Words: "text"}


class SetAside(NamedTuple):
    kind: str
    reason: str


@dataclass(frozen=True)
class Preparation:
    """What becomes of each column, by name. Unless the table `has_names`, they are matched by position."""

    columns: dict[str, Encoder | SetAside]
    has_names: bool

    @classmethod
    def of(cls, table: Table, weights: Vector, declared: Mapping[Any, str]) -> Self:
        declared, used = _checked_kinds(declared, table), weights > 0
        columns = {name: table.column(name) for name in table.names}
        distinct = _distinct_rows([column.filter(used) for column in columns.values()])
        found: dict[str, Encoder | SetAside] = {}
        for name, column in columns.items():
            own = column.filter(used).filter(distinct)
            reading = reading_of(own, declared.get(name), float(weights.sum()), is_alone=len(columns) == 1)
            found[name] = _learnt(reading, column, weights)
        preparation = cls(found, table.has_names)
        if not any(column.n_features for column in preparation.report()):
            reasons = "; ".join(f"{each.name!r}: {each.treatment}" for each in preparation.report()[:5])
            raise ValueError(
                f"No column of X, with n_samples={np.count_nonzero(used)}, can be learnt from ({reasons}). "
                "column_types can say what a column holds."
            )
        return preparation

    @property
    def _encoders(self) -> dict[str, Encoder]:
        return {name: each for name, each in self.columns.items() if isinstance(each, Encoder)}

    @property
    def feature_names(self) -> list[str]:
        return [name + suffix for name, encoder in self._encoders.items() for suffix in encoder.suffixes]

    def report(self) -> list[Column]:
        return [
            Column(name, _KINDS[type(each)], each.treatment, len(each.suffixes))
            if isinstance(each, Encoder)
            else Column(name, each.kind, f"set aside, {'' if each.reason.startswith('as ') else 'as '}{each.reason}", 0)
            for name, each in self.columns.items()
        ]

    def features(self, table: Table, *, is_training: bool = False) -> Rows:
        """Warns once of all the odd cells. In training, a row of no weight may be odd without harm."""
        names, blocks, remarks = self._matched(table), [], []
        for name, encoder in self._encoders.items():
            block, oddities = encoder.encode(table.column(names[name]))
            blocks.append(block)
            told = (each for each in oddities if len(each.cells) and (not is_training or each.what.startswith("not ")))
            remarks += [_remark(name, each) for each in told]
        if remarks:
            lead = "Some cells could not be read" if is_training else "Some predictions may be unreliable"
            warn(f"{lead}: {'; '.join(remarks[:20])}{f'; and {len(remarks) - 20} more' * (len(remarks) > 20)}.")
        width = sum(block.shape[1] for block in blocks)
        filled = sum(1 if sparse.issparse(block) else block.shape[1] for block in blocks)
        if width > _MOST_DENSE and filled < _SPARSE_SHARE * width:
            return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])

    def _matched(self, table: Table) -> dict[str, str]:
        """The table's name for each of the training columns."""
        if not self.has_names:
            return dict(zip(self.columns, table.names, strict=True))
        if not table.has_names:
            raise ValueError("The model was fitted to named columns, which it matches by name. Pass a data frame.")
        if missing := [name for name in self._encoders if name not in table]:
            raise ValueError(f"X lacks the columns {missing}, which the model needs.{_hint(missing[0], table)}")
        return {name: name for name in self._encoders}


def _checked_kinds(declared: Mapping[Any, str], table: Table) -> dict[str, str]:
    for name, kind in declared.items():
        if str(name) not in table:
            raise ValueError(f"column_types names {name!r}, which is no column of X.{_hint(str(name), table)}")
        if kind not in KINDS:
            raise ValueError(f"column_types gives {name!r} the type {kind!r}, which is not one of {list(KINDS)}.")
    return {str(name): kind for name, kind in declared.items()}


def _hint(name: str, table: Table) -> str:
    plain = {each.strip().lower(): each for each in table.names}
    close = difflib.get_close_matches(name.strip().lower(), plain, n=1, cutoff=0.8)
    return f" It has {plain[close[0]]!r}." if close else ""


def _distinct_rows(columns: list[pl.Series]) -> pl.Series:
    """Whether each row is the first of its kind."""
    usable = [column.alias(str(place)) for place, column in enumerate(columns) if is_usable(column)]
    if not usable:
        return pl.Series([True] * len(columns[0]))
    return pl.DataFrame(usable).select(pl.struct(pl.all()).is_first_distinct()).to_series()


def _learnt(reading: Reading, column: pl.Series, weights: Vector) -> Encoder | SetAside:
    (kind, detail), used = reading, weights > 0
    if kind == "number":
        return Numbers.of(checked(column, _parsing.numbers(column), "numbers").values[used], weights[used])
    if kind == "date":
        return Dates.of(detail, checked(column, _parsing.days(column, detail), "dates").values[used], weights[used])
    if kind in ("category", "text"):
        return (Categories if kind == "category" else Words).of(column.filter(used), weights[used])
    return SetAside(kind, detail)


def _remark(name: str, oddity: Oddity) -> str:
    count, shown = len(oddity.cells), oddity.cells.unique(maintain_order=True).head(4).to_list()
    examples = ", ".join(f"{cell!r:.40}" if isinstance(cell, str) else str(cell) for cell in shown[:3])
    cells = "1 cell" if count == 1 else f"{count:,} cells"
    return f"{cells} of {name!r} {'is' if count == 1 else 'are'} {oddity.what} ({examples}{', ...' * (len(shown) > 3)})"
