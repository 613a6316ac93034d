"""The refusals."""

import contextlib
from collections.abc import Iterator


class ModelFileError(ValueError):
    """A model cannot be saved, or a file is not a model that this release can load."""


class Fault(Exception):
    """Something is wrong at one place in a model. The place is filled in on the way out."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem, self.place = problem, ""

    def __str__(self) -> str:
        return f"{self.place.lstrip('.')[-200:] or 'the model'} {self.problem}"


class Unknown(Fault):
    """A name that this release does not know, though another may."""


def shown(value: object) -> str:
    """A short form that is quick to make: the repr of an array can take minutes."""
    return f"{value!r:.40}" if value is None or isinstance(value, float | int | str) else f"a {type(value).__name__}"


@contextlib.contextmanager
def at(key: str | int) -> Iterator[None]:
    """Whatever goes wrong inside is a fault at this key: the libraries that check values raise all sorts."""
    try:
        try:
            yield
        except KeyError as error:
            raise Fault(f"lacks {error!s:.60}") from error
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise Fault(f"is not valid: {str(error)[:300].rstrip('.')}") from error
    except Fault as fault:
        fault.place = (f"[{key}]" if isinstance(key, int) else f".{key[:60]}") + fault.place
        raise


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Fault(problem)
