"""`riskmin fit`"""

import ast
import io
import math
from typing import Annotated, Any, Literal

import typer

from riskmin.cli._options import AsJson, DataFile, DataOptions, FileOptions, as_name, pair
from riskmin.cli._running import check_outputs, output, say, stage, warnings_so_far

Space = Literal["auto", "kernel", "landmarks", "linear", "tree", "optimal-tree", "bayes"]
_WORDS = {"true": True, "false": False, "yes": True, "no": False, "none": None, "inf": math.inf}


def fit(
    path: DataFile,
    *,
    saved: Annotated[str | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")] = None,
    report: Annotated[str | None, typer.Option(metavar="FILE.html", help="Write a page that explains it.")] = None,
    as_json: AsJson = False,
    options: DataOptions,
    model: Annotated[Space, typer.Option(help="The hypothesis space.", show_default=False)] = "auto",
    loss: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as hinge, logistic, squared, absolute, huber or pinball.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Such as C=10, or with --tune C=1,10,100. Repeatable."),
    ] = None,
    files: FileOptions,
) -> None:
    """Prepare a file's columns, score a model on held-out rows, and fit it to them all."""
    if "-" in (saved, report):
        raise ValueError("standard output is for the results. Give the model and the report names of their own.")
    check_outputs([saved, report], [path, options.test])
    given = {name: _value(text) for name, text in (pair(each, "--param", "NAME=VALUE") for each in param or ())}
    grid = {name: list(given.pop(name)) for name in list(given) if isinstance(given[name], tuple)}
    if grid and not options.tune:
        raise ValueError(f"--param {next(iter(grid))} has several values, which only --tune can choose among.")
    with stage("Reading"):
        data = options.read(path, files.reading)

        from riskmin._study import splits, summary
        from riskmin._study.recipe import Recipe, Wishes, survey_of
        from riskmin._study.validation import Validation
        from riskmin.cli import _text
        from riskmin.modelfile import save

        wishes = Wishes(space=model, loss=loss and as_name(loss), parameters=given, grid=grid, **options.wishes)
        recipe = Recipe(data, wishes, survey_of(data, wishes))
    validation = Validation(recipe, *splits.held_out(data), stage)
    final = validation.final()
    found = summary.of_fit(validation, final) | {"saved": saved, "report": report}
    if saved:
        save(final.model, content := io.BytesIO())
        with output(saved) as file:
            file.write(content.getbuffer())
    if report:
        with stage("Writing the report"):
            from riskmin._report.page import page

            text = page(found, validation, final, warnings_so_far())
        with output(report) as file:
            file.write(text.encode(errors="replace"))
    say(_text.as_json(found | {"warnings": warnings_so_far()}) if as_json else _text.of_model(found))


def _value(text: str) -> Any:
    """Bare commas make a tuple, of values to try. A list or a dict is written as in Python."""
    if "," in text and not text.startswith(("[", "{")):
        return tuple(_value(each.strip()) for each in text.strip("(),").split(","))
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
