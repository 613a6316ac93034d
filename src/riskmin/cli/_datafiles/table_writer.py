"""The base class of the writers of tables."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from riskmin.cli._datafiles.errors import quote_list


class TableWriter(ABC):
    """A writer of batches of columns. The first batch's names become the header, and later ones are put in order."""

    #: Whether the format tells a number from text that looks like one.
    has_types = False

    def __init__(self) -> None:
        #: The names of the columns, once the header has been written.
        self.names: list[str] = []

    def write(self, columns: Sequence[pl.Series], numbers: Mapping[str, pl.Series] | None = None) -> None:
        """Write some rows. For a column of text, `numbers` may have the values of those cells that are numbers."""
        names = [column.name for column in columns]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise ValueError(f"the output would have two columns named {repeated[0]!r}. Keep others, or rename it.")
        if not self.names:
            self.names = names
            self._write_header(names)
        if differing := sorted(set(names) ^ set(self.names)):
            raise ValueError(f"only some of the files have {quote_list(differing)}. Name those to copy with --keep.")
        by_name = dict(zip(names, columns, strict=True))
        self._write_rows([by_name[name] for name in self.names], numbers or {})

    @abstractmethod
    def _write_header(self, names: list[str]) -> None: ...

    @abstractmethod
    def _write_rows(self, columns: Sequence[pl.Series], numbers: Mapping[str, pl.Series]) -> None: ...


def as_strings(column: pl.Series) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:  # lists, durations and the like
        return pl.Series([None if value is None else str(value) for value in column.to_list()], dtype=pl.String)
