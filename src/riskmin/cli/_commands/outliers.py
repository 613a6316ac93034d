"""`riskmin outliers`"""

from typing import Annotated

import typer

from riskmin.cli._commands.options import AsJson, DataFile, FileFlags, check_table_name, parse_share
from riskmin.cli._console import echo, show_progress
from riskmin.cli._output_files import check_outputs, open_output, save_model
from riskmin.cli._runner import shown_warnings


def outliers(
    path: DataFile,
    *,
    top: Annotated[int, typer.Option(metavar="N", min=0, help="How many rows to list.")] = 20,
    contamination: Annotated[str, typer.Option(metavar="SHARE", help="The share to mark as outliers.")] = "0.01",
    ignore: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to leave out. Repeatable.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to show. Repeatable.")] = None,
    out: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write all rows, as CSV or xlsx.")
    ] = None,
    saved: Annotated[
        str | None, typer.Option("--save", metavar="MODEL", help="Save the detector, for predict.")
    ] = None,
    as_json: AsJson = False,
    file_flags: FileFlags,
) -> None:
    """List a file's oddest rows, with their lines and the columns that make them so."""
    if "-" in (out, saved):
        raise ValueError("standard output is for the results. Give the table and the model names of their own.")
    if out is not None and out.lower().endswith(".riskmin"):
        raise ValueError("-o is for the table of rows. To keep the detector, give --save.")
    check_table_name(out or "")
    check_outputs([out, saved], [path])
    share = parse_share(contamination, "--contamination")
    if not 0 < share <= 0.5:
        raise ValueError(
            f"--contamination takes a share above 0 and up to 0.5, such as 0.01 or 1%, not {contamination!r}."
        )

    with show_progress("Scoring"):
        from riskmin.cli._datafiles.writers import open_writer
        from riskmin.cli._report import terminal
        from riskmin.cli._workflow.outliers import OutlierSearch

        search = OutlierSearch(path, file_flags.read_options(), ignore or [], keep or [], share)
        summary = search.summary(top)
        if out:
            with open_output(out) as file, open_writer(out, file) as writer:
                search.write(writer)
        if saved:
            save_model(search.model, saved)
    echo(terminal.render_json(summary, shown_warnings()) if as_json else terminal.render_outliers(summary))
