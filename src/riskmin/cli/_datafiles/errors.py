"""Errors and warnings that name a file and a line in it."""

from dataclasses import dataclass

from riskmin._runtime.text import truncate
from riskmin._runtime.warnings import warn


class FileError(ValueError):
    """A file cannot be read as it is. The message gives the file, the line and the cause."""


@dataclass(frozen=True)
class FileReporter:
    """The maker of one file's errors and warnings. A position in the file is a `unit`: a line or a row."""

    name: str
    unit: str = "line"

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(self.locate(cause, line))

    def warn(self, text: str, line: int | None = None) -> None:
        warn(self.locate(text, line), level=2)

    def locate(self, text: str, line: int | None) -> str:
        """Prefix a message with the file's name and the line."""
        return f"{self.name}: {text}" if line is None else f"{self.name}, {self.unit} {line}: {text}"


def quote(text: object) -> str:
    """Quote a user's text, shortened to fit in a message."""
    text = str(text)
    return repr(truncate(text, 60))


def quote_list(names: list[str], limit: int = 30) -> str:
    """Quote the first `limit` names, and count the rest."""
    shown = ", ".join(map(quote, names[:limit]))
    return f"{shown} and {len(names) - limit:,} more" if len(names) > limit else shown


def first_line_of(error: BaseException | None) -> str:
    """Return the first line of a library's error message."""
    return str(error).partition("\n")[0]
