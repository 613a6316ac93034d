"""The result of reading a column's cells as numbers or as dates."""

from typing import NamedTuple

import numpy as np
import polars as pl

from riskmin._typing import Array, Vector
from riskmin.tables._frames import as_text

#: The usual marks for a missing cell, in lower case; and more that could be a category, but no number or date.
MISSING = ["?", "na", "n/a", "nan", "null", "#n/a"]
_NO_QUANTITY = [*MISSING, "-", ".", "nat", "none"]


class Parsed(NamedTuple):
    """`values` is NaN for a cell that is missing, and for one that is `unreadable`."""

    values: Vector
    unreadable: Array
    #: For dates: whether any has a time zone.
    is_zoned: bool = False

    @classmethod
    def of(cls, source: pl.Series, values: pl.Series) -> "Parsed":
        numbers = values.cast(pl.Float64).to_numpy()
        if values.null_count() == source.null_count():
            return cls(numbers, np.zeros(len(numbers), np.bool_))
        return cls(numbers, (values.is_null() & source.is_not_null()).to_numpy())

    @property
    def share_read(self) -> float:
        read = int(np.count_nonzero(~np.isnan(self.values)))
        return read / max(read + int(self.unreadable.sum()), 1)


def filled_text(column: pl.Series) -> pl.Series:
    """As text, without the usual marks for a missing number or date."""
    text = as_text(column)
    return text.set(text.str.to_lowercase().is_in(_NO_QUANTITY), None)
