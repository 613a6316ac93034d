"""The `riskmin` command. Numerical libraries load inside commands, so that `--help` is quick."""

from typing import Annotated

import typer

from riskmin import __version__
from riskmin.cli._fit import fit

__all__: list[str] = []

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(fit)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"riskmin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fit models by weighted empirical risk minimisation, with a certificate of optimality."""


def main() -> None:
    app(prog_name="riskmin")
