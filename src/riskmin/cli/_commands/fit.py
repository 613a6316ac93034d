"""`riskmin fit`"""

import ast
import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from riskmin.cli._commands.options import (
    AsJson,
    DataFiles,
    DataFlags,
    FileFlags,
    Scheduler,
    distributed_files,
    normalise_name,
    parse_share,
    require_dask,
    split_assignment,
)
from riskmin.cli._console import echo, show_progress
from riskmin.cli._output_files import check_outputs, open_output, save_model
from riskmin.cli._runner import shown_warnings

if TYPE_CHECKING:
    from riskmin.cli._workflow.data import DataRequest
    from riskmin.cli._workflow.splits import ValidationSplit
    from riskmin.cli._workflow.trainer import FitOptions, Trainer

SpaceName = Literal["auto", "adaptive", "kernel", "landmarks", "linear", "tree", "optimal-tree", "bayes"]
_NAMED_VALUES = {"true": True, "false": False, "yes": True, "no": False, "none": None, "inf": math.inf}


def fit(
    path: DataFiles,
    *,
    saved: Annotated[str | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")] = None,
    report: Annotated[str | None, typer.Option(metavar="FILE.html", help="Write a page that explains it.")] = None,
    as_json: AsJson = False,
    data_flags: DataFlags,
    model: Annotated[SpaceName, typer.Option(help="The hypothesis space.", show_default=False)] = "auto",
    loss: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as hinge, logistic, squared, absolute, huber or pinball.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Such as C=10, or with --tune C=1,10,100. Repeatable."),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="VALUE",
            help="The probability from which the positive class is predicted. Or what to choose it for: f1, f2, "
            "accuracy, balanced_accuracy, matthews_corrcoef, recall=0.8, precision=0.8, or "
            "false_positive=1,false_negative=5.",
        ),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Of two classes, the one to find. By default, the later in order."),
    ] = None,
    device: Annotated[Literal["cpu", "cuda"], typer.Option(help="Where kernel values are computed.")] = "cpu",
    scheduler: Scheduler = None,
    file_flags: FileFlags,
) -> None:
    """Prepare a file's columns, score a model on held-out rows, and fit it to them all."""
    if "-" in (saved, report):
        raise ValueError("standard output is for the results. Give the model and the report names of their own.")
    files = distributed_files(path, scheduler)
    check_outputs([saved, report], [*(files or [path]), data_flags.test])
    parameters, grid = _parse_parameters(param or [])
    goal = None if threshold is None else _parse_threshold(threshold)
    if grid and not data_flags.tune:
        raise ValueError(f"--param {next(iter(grid))} has several values, which only --tune can choose among.")

    with contextlib.ExitStack() as stack:
        with show_progress("Reading"):
            from riskmin._runtime.cuda import open_device
            from riskmin.cli._report import terminal
            from riskmin.cli._workflow.summary import summarise_fit
            from riskmin.cli._workflow.validation import Validation

            open_device(device)
            request = data_flags.data_request(path, file_flags.read_options())
            loss = loss and normalise_name(loss)
            options = data_flags.fit_options(
                space=model,
                loss=loss,
                parameters=parameters,
                grid=grid,
                device=device,
                threshold=goal,
                positive=positive,
            )
            if files is None:
                trainer, split = _read_locally(request, options)
            else:
                trainer, split = stack.enter_context(_read_on_cluster(request, options, files, scheduler))
        validation = Validation(trainer, split, show_progress, with_intervals=bool(saved or report))
        final = validation.fit_final()

    summary = summarise_fit(validation, final) | {"saved": saved, "report": report}
    if saved:
        save_model(final.model, saved)
    if report:
        with show_progress("Writing the report"):
            from riskmin.cli._report.page import render_page

            page = render_page(summary, validation, final, shown_warnings())
        with open_output(report) as file:
            file.write(page.encode(errors="replace"))
    echo(terminal.render_json(summary, shown_warnings()) if as_json else terminal.render_model(summary))


def _read_locally(request: "DataRequest", options: "FitOptions") -> "tuple[Trainer, ValidationSplit]":
    from riskmin.cli._workflow.data import read_data
    from riskmin.cli._workflow.splits import validation_split
    from riskmin.cli._workflow.trainer import Trainer, preprocess, with_copies

    data = read_data(request)
    preprocessed = preprocess(data, options)
    data = with_copies(data, preprocessed)
    return Trainer(data, options, preprocessed), validation_split(data)


@contextlib.contextmanager
def _read_on_cluster(
    request: "DataRequest", options: "FitOptions", files: list[str], scheduler: str | None
) -> "Iterator[tuple[Trainer, ValidationSplit]]":
    require_dask()
    from riskmin.cli._workflow.distributed.cluster import connect
    from riskmin.cli._workflow.distributed.data import open_files
    from riskmin.cli._workflow.distributed.trainer import DistributedTrainer, check_space

    check_space(options, request.task)
    with connect(scheduler), open_files(request, files) as data:
        yield DistributedTrainer(data, options), data.split


def _parse_threshold(text: str) -> float | str | dict[str, float]:
    """Parse a number, the name of a metric, or assignments that commas part."""
    if "=" not in text:
        return normalise_name(text) if text.strip()[:1].isalpha() else parse_share(text, "--threshold")
    pairs = (split_assignment(assignment, "--threshold", "NAME=NUMBER") for assignment in text.split(","))
    return {normalise_name(name): parse_share(value, "--threshold") for name, value in pairs}


def _parse_parameters(assignments: list[str]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Return the parameters that `--param` fixes, and those for which it gives several values to try."""
    texts = dict(split_assignment(assignment, "--param", "NAME=VALUE") for assignment in assignments)
    values = {name: _parse_value(text) for name, text in texts.items()}
    fixed = {name: value for name, value in values.items() if not isinstance(value, tuple)}
    grid = {name: list(value) for name, value in values.items() if isinstance(value, tuple)}
    return fixed, grid


def _parse_value(text: str) -> Any:
    """Parse a Python literal, or else keep the text. Bare commas make a tuple, of values to try."""
    if "," in text and not text.startswith(("[", "{")):
        return tuple(_parse_value(item.strip()) for item in text.strip("(),").split(","))
    if text.lower() in _NAMED_VALUES:
        return _NAMED_VALUES[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
