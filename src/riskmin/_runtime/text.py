"""Shortening users' text for display."""


def truncate(text: str, length: int) -> str:
    """The text, or its start and three dots, in at most so many characters."""
    return text if len(text) <= length else f"{text[: length - 3]}..."


def one_line(value: object, length: int) -> str:
    """A value as truncated text, with one space for each run of white space."""
    return truncate(" ".join(str(value).split()), length)
