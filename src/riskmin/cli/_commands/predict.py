"""`riskmin predict`"""

from typing import Annotated

import typer

from riskmin.cli._commands.options import (
    DataFiles,
    FileFlags,
    Level,
    ModelFile,
    Scheduler,
    check_table_name,
    distributed_files,
    parse_level,
    require_dask,
)
from riskmin.cli._console import show_progress
from riskmin.cli._datafiles.folders import FilePart
from riskmin.cli._output_files import check_outputs, open_output


def predict(
    model: ModelFile,
    path: DataFiles,
    *,
    out: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help="CSV or xlsx, instead of standard output.", show_default=False
        ),
    ] = "-",
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    interval: Level = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each column's contribution, and the main ones.")
    ] = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to copy. Repeatable.")] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    scheduler: Scheduler = None,
    file_flags: FileFlags,
) -> None:
    """Write a table with a prediction for each row, in order."""
    check_table_name(out)
    level = parse_level(interval)
    files = distributed_files(path, scheduler) or [path]
    check_outputs([out], [model, *files])

    from riskmin.cli._datafiles.writers import is_workbook_name, open_writer
    from riskmin.cli._workflow.predictions import PredictionRequest, PredictionTable

    if scheduler is not None and is_workbook_name(out):
        raise ValueError("with --scheduler, the workers write CSV. Give -o a name that ends in .csv.")
    request = PredictionRequest(keep=keep or [], keep_all=keep_all, proba=proba, level=level, explain=explain)
    table = PredictionTable(model, file_flags.read_options(), request)
    with open_output(out) as output, show_progress("Predicting", writes_stdout=out == "-"):
        if scheduler is None:
            with open_writer(out, output) as writer:
                for file in files:
                    table.write_part(FilePart(file), writer)
                table.finish(writer)
        else:
            require_dask()
            from riskmin.cli._workflow.distributed.cluster import connect, write_predictions

            with connect(scheduler):
                write_predictions(table, files, output)
