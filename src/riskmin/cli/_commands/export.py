"""`riskmin export`"""

from pathlib import PurePath
from typing import Annotated

import typer

from riskmin.cli._commands.options import AsJson, FileFlags, ModelFile
from riskmin.cli._console import echo, show_progress
from riskmin.cli._output_files import check_outputs, open_output
from riskmin.cli._runner import shown_warnings


def export(
    model: ModelFile,
    *,
    out: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="A name that ends in .onnx or .c.")],
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Rows to check the export on, instead of made-up ones.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column of --data that the model does not take.")
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="NAME", help="For C, what every name starts with. By default, model.")
    ] = None,
    float32: Annotated[bool, typer.Option("--float32", help="For ONNX, compute in single precision.")] = False,
    unix_time: Annotated[bool, typer.Option("--unix-time", help="Take dates as seconds since 1970.")] = False,
    as_json: AsJson = False,
    file_flags: FileFlags,
) -> None:
    """Write a model as ONNX or as plain C, run that on some rows, and say how far it agrees."""
    extension = PurePath(out).suffix.lower()
    if extension not in (".onnx", ".c"):
        raise ValueError(f"the name of the output chooses its form, so it must end in .onnx or .c, unlike {out}.")
    is_c = extension == ".c"
    if is_c and float32:
        raise ValueError("--float32 is for ONNX.")
    if not is_c and prefix is not None:
        raise ValueError("--prefix is for C.")
    check_outputs([out], [model] if data is None else [model, data])

    with show_progress("Exporting"):
        from riskmin.cli._report import terminal
        from riskmin.cli._workflow.export import Export

        precision = "float32" if float32 else "float64"
        prefix = "model" if prefix is None else prefix
        exported = Export(model, is_c=is_c, prefix=prefix, precision=precision, unix_time=unix_time)
        rows = exported.rows_of(data, file_flags.read_options(), ignore or [])
        with open_output(out) as file:
            file.write(exported.content)
    with show_progress("Checking"):
        check = exported.check(rows)
    summary = {"saved": out, "format": "C" if is_c else "ONNX", "bytes": len(exported.content), "data": data, **check}
    echo(terminal.render_json(summary, shown_warnings()) if as_json else terminal.render_export(summary))
