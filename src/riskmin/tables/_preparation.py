"""From a raw table to a matrix of features."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from riskmin._estimator.advice import warn
from riskmin._typing import Array, Rows, Vector
from riskmin.tables._dates import FORMS, plain_form
from riskmin.tables._encoders import Categories, Dates, Encoder, Numbers, Words
from riskmin.tables._frames import Table, is_usable
from riskmin.tables._kinds import KINDS, Context, Reading, declared_reading, inferred_reading

# Features are sparse if there are more than so many, and fewer than this share of them are in use in a row.
_MOST_DENSE, _SPARSE_SHARE = 300, 0.2
_KINDS = {Numbers: "number", Categories: "category", Dates: "date", Words: "text"}


class Column(NamedTuple):
    """What a table model does with one column.

    `kind` is "number", "category", "date" or "text"; or, for one that is set aside, "identifier" or "ignore".
    """

    name: str
    kind: str
    treatment: str
    n_features: int


class SetAside(NamedTuple):
    kind: str
    reason: str


@dataclass(frozen=True)
class Preparation:
    """What becomes of each column, by name. Unless the table `has_names`, they are matched by position."""

    columns: dict[str, Encoder | SetAside]
    has_names: bool

    @classmethod
    def of(cls, table: Table, weights: Vector, declared: Mapping[Any, str], *, standardise: bool) -> Self:
        found = {
            name: _learnt(reading, table.column(name), weights, standardise=standardise)
            for name, reading in readings_of(table, weights, declared).items()
        }
        return cls(found, table.has_names).checked(int(np.count_nonzero(weights)))

    def checked(self, rows: int) -> Self:
        if not any(column.n_features for column in self.report()):
            reasons = "; ".join(f"{each.name!r}: {each.treatment}" for each in self.report()[:5])
            raise ValueError(
                f"No column of X, with n_samples={rows}, can be learnt from ({reasons}). "
                "column_types can say what a column holds."
            )
        return self

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: each for name, each in self.columns.items() if isinstance(each, Encoder)}

    @property
    def feature_names(self) -> list[str]:
        return [name + suffix for name, encoder in self.encoders.items() for suffix in encoder.suffixes]

    def report(self) -> list[Column]:
        return [
            Column(name, _KINDS[type(each)], each.treatment, len(each.suffixes))
            if isinstance(each, Encoder)
            else Column(name, each.kind, f"set aside, as {each.reason}", 0)
            for name, each in self.columns.items()
        ]

    def features(self, table: Table, *, is_training: bool = False) -> Rows:
        """Warns once of all the odd cells. In training, a row of no weight may be odd without harm."""
        names, blocks, remarks = self._matched(table), [], []
        for name, encoder in self.encoders.items():
            block, oddities = encoder.encode(column := table.column(names[name]))
            blocks.append(block)
            for what, mask in oddities.items():
                if mask.any() and (not is_training or what.startswith("not ")):
                    remarks.append(_remark(name, what, column.filter(mask)))
        if remarks:
            lead = "Some cells could not be read" if is_training else "Some predictions may be unreliable"
            warn(f"{lead}: {'; '.join(remarks[:20])}{f'; and {len(remarks) - 20} more' * (len(remarks) > 20)}.")
        width = sum(block.shape[1] for block in blocks)
        filled = sum(1 if sparse.issparse(block) else block.shape[1] for block in blocks)
        if suits_sparse(width, filled):
            return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])

    def _matched(self, table: Table) -> dict[str, str]:
        """The table's name for each of the training columns."""
        if not self.has_names:
            return dict(zip(self.columns, table.names, strict=True))
        if not table.has_names:
            raise ValueError("The model was fitted to named columns, which it matches by name. Pass a data frame.")
        if missing := [name for name in self.encoders if name not in table]:
            raise ValueError(f"X lacks the columns {missing}, which the model needs.{_hint(missing[0], table)}")
        return {name: name for name in self.encoders}


def readings_of(table: Table, weights: Vector, declared: Mapping[Any, str], share: float = 1.0) -> dict[str, Reading]:
    """What each column holds. The table may be a sample, with this share of all rows."""
    declared, columns = _checked_kinds(declared, table), {name: table.column(name) for name in table.names}
    distinct, found = _distinct_rows(list(columns.values()), weights > 0), {}
    context = Context(weights.sum() >= 4 * distinct.height, len(columns) == 1, share)
    for place, (name, column) in enumerate(columns.items()):
        own = distinct.to_series(place).alias(name) if is_usable(column) else column
        found[name] = declared_reading(own, declared[name]) if name in declared else inferred_reading(own, context)
    return found


def suits_sparse(width: int, filled: float) -> bool:
    return width > _MOST_DENSE and filled < _SPARSE_SHARE * width


def _checked_kinds(declared: Mapping[Any, str], table: Table) -> dict[str, str]:
    for name, kind in declared.items():
        if str(name) not in table:
            raise ValueError(f"column_types names {name!r}, which is no column of X.{_hint(str(name), table)}")
        if not isinstance(kind, str) or not (kind in KINDS or plain_form(kind) in FORMS):
            raise ValueError(
                f"column_types gives {name!r} the type {kind!r}, which is not one of {list(KINDS)}, nor one of these "
                f"forms of a date, without its time: {FORMS}."
            )
    return {str(name): kind for name, kind in declared.items()}


def _hint(name: str, table: Table) -> str:
    if not table.has_names:
        return " X came as an array, as it does from a bagging ensemble, so its columns are x0, x1 and so on."
    plain = {each.strip().lower(): each for each in table.names}
    close = difflib.get_close_matches(name.strip().lower(), plain, n=1, cutoff=0.8)
    return f" It has {plain[close[0]]!r}." if close else ""


def _distinct_rows(columns: list[pl.Series], used: Array) -> pl.DataFrame:
    """Of those that are used. A column that cannot be compared is left empty."""
    blank = pl.Series([None] * len(used))
    frame = pl.DataFrame([(each if is_usable(each) else blank).alias(str(place)) for place, each in enumerate(columns)])
    return frame.filter(used).unique(keep="first", maintain_order=True)


def _learnt(reading: Reading, column: pl.Series, weights: Vector, *, standardise: bool) -> Encoder | SetAside:
    kind, detail, style = reading
    if kind == "number":
        return Numbers.of(column, style, weights, standardise=standardise)
    if kind == "date":
        return Dates.of(column, detail, weights)
    if kind in ("category", "text"):
        return (Categories if kind == "category" else Words).of(column, weights)
    return SetAside(kind, detail)


def _remark(name: str, what: str, cells: pl.Series) -> str:
    count = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
    remark = f"{count} of {name!r} {'is' if len(cells) == 1 else 'are'} {what}"
    if what.startswith("missing"):
        return remark
    shown = cells.unique(maintain_order=True).head(4)
    examples = ", ".join(
        f"{cell!r:.40}" if cells.dtype in (pl.String, pl.Categorical) else cell for cell in shown.cast(pl.String)[:3]
    )
    return f"{remark} ({examples}{', ...' * (len(shown) > 3)})"
