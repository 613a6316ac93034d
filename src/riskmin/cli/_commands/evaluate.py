"""`riskmin evaluate`"""

from typing import Annotated

import typer

from riskmin.cli._commands.options import AsJson, DataFiles, FileFlags, Level, ModelFile, parse_level
from riskmin.cli._console import echo, show_progress
from riskmin.cli._runner import shown_warnings


def evaluate(
    model: ModelFile,
    path: DataFiles,
    *,
    target: Annotated[str | None, typer.Option(metavar="COL", help="If not the model's own target.")] = None,
    weight: Annotated[str | None, typer.Option(metavar="COL", help="Each row's weight in the scores.")] = None,
    interval: Level = None,
    as_json: AsJson = False,
    file_flags: FileFlags,
) -> None:
    """Score a saved model on rows whose target is known."""
    from riskmin.cli._report import terminal
    from riskmin.cli._workflow.evaluation import evaluate_model
    from riskmin.cli._workflow.saved_model import SavedModel

    with show_progress("Scoring"):
        summary = evaluate_model(
            SavedModel(model), path, file_flags.read_options(), target, weight, parse_level(interval)
        )
    echo(terminal.render_json(summary, shown_warnings()) if as_json else terminal.render_evaluation(summary))
