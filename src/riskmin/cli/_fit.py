"""`riskmin fit`"""

import enum
import warnings
from pathlib import Path
from typing import Annotated

import typer


class Task(enum.StrEnum):
    auto = "auto"
    classification = "classification"
    regression = "regression"


def fit(
    file: Annotated[Path, typer.Argument(help="A CSV file whose first row names the columns. It may be gzipped.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    task: Annotated[Task, typer.Option(help="By default, text and a few whole numbers are classes.")] = Task.auto,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out. Repeatable.")
    ] = None,
) -> None:
    """Scale the features, fit a Gaussian SVM on four fifths of the rows, and score it on the rest."""
    from riskmin._datafiles.csv import read_table
    from riskmin.cli._trial import run_trial

    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            features, targets = read_table(file, target, ignore or ())
            lines = run_trial(features, targets, classify=None if task is Task.auto else task is Task.classification)
    except ValueError as error:
        typer.echo(f"riskmin: {file}: {error}", err=True)
        raise typer.Exit(1) from error
    for warning in caught:
        typer.echo(f"warning: {warning.message}", err=True)
    typer.echo("\n".join(lines))
