"""Wrapped text and aligned tables for the terminal."""

import textwrap
from collections.abc import Sequence

LINE_WIDTH = 110


INDENT = "  "


def wrap(text: str, prefix: str) -> list[str]:
    """Wrap text after a prefix, with later lines indented to match."""
    return textwrap.wrap(
        text,
        LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def aligned_table(rows: Sequence[Sequence[str]], right_aligned: slice = slice(0)) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    right_columns = range(len(widths))[right_aligned]
    lines = []
    for row in rows:
        cells = [cell.rjust(widths[k]) if k in right_columns else cell.ljust(widths[k]) for k, cell in enumerate(row)]
        lines.append(INDENT + "  ".join(cells).rstrip())
    return lines
