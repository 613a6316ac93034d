"""Nothing public is taken back, or added by accident. Run this file to record what has been added."""

import inspect
from pathlib import Path

import typer
from estimators import public_modules

from riskmin.cli._app import app

RECORD = Path(__file__).parents[1] / "public_api.txt"


def signature(function):
    """Names, order, kinds and defaults, which are what a program depends on."""
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([each for each in parameters if each.name != "self"]))


def members(kind):
    """Those that riskmin defines. The ones that scikit-learn adds are its own to keep."""
    for owner in (base for base in kind.__mro__ if base.__module__.startswith("riskmin")):
        for name in vars(owner):
            if not name.startswith("_") and not name.endswith("_request"):
                member = getattr(kind, name)
                yield f".{name}{signature(member) if inspect.isroutine(member) else ''}"


def surface():
    for module in public_modules():
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            if module.__name__ == "riskmin" or (inspect.isclass(thing) and issubclass(thing, Exception)):
                yield path
                continue
            yield path + signature(thing)
            yield from (path + member for member in (members(thing) if inspect.isclass(thing) else ()))
    for name, command in typer.main.get_command(app).commands.items():
        yield f"riskmin {name}"
        yield from (f"riskmin {name} {flag}" for each in command.params for flag in each.opts if flag[0] == "-")


def test_the_public_surface_is_the_recorded_one():
    recorded, found = set(RECORD.read_text().splitlines()), set(surface())
    assert sorted(recorded - found) == [], "these were public"
    assert sorted(found - recorded) == [], "these would be public for good"


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
