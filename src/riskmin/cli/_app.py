"""The commands as a Typer application. Each imports the numerical libraries itself, so that `--help` is quick."""

import re
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from riskmin import __version__
from riskmin.cli._commands.compare import compare
from riskmin.cli._commands.evaluate import evaluate
from riskmin.cli._commands.export import export
from riskmin.cli._commands.fit import fit
from riskmin.cli._commands.inspect import inspect
from riskmin.cli._commands.options import expand_flag_groups
from riskmin.cli._commands.outliers import outliers
from riskmin.cli._commands.predict import predict
from riskmin.cli._commands.svm_predict import svm_predict
from riskmin.cli._commands.svm_scale import svm_scale
from riskmin.cli._commands.svm_train import svm_train
from riskmin.cli._runner import LIBSVM_REWORDINGS, TABLE_REWORDINGS, with_error_handling

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


class _CommandWithOptionalLevel(TyperCommand):
    """A command whose --interval need not have a value. Typer has no such flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_level = [bool(re.fullmatch(r"[\d.,]+ ?%?", word)) for word in args[1:]] + [False]
        words = [
            "--interval=0.9" if word == "--interval" and not has else word
            for word, has in zip(args, is_level, strict=False)
        ]
        return super().parse_args(ctx, words)


def _add_command(command: Callable[..., None]) -> None:
    app.command(cls=_CommandWithOptionalLevel)(with_error_handling(expand_flag_groups(command), TABLE_REWORDINGS))


def _add_libsvm_command(command: Callable[[list[str]], None], files: str) -> None:
    """Add a command that parses its own arguments, as LIBSVM's flags do not follow the usual conventions."""
    settings = {"allow_extra_args": True, "ignore_unknown_options": True}
    name = command.__name__.replace("_", "-")
    register = app.command(name, help=command.__doc__, context_settings=settings, options_metavar=f"[options] {files}")

    def run(context: typer.Context) -> None:
        command(context.args)

    register(with_error_handling(run, LIBSVM_REWORDINGS))


_add_command(fit)
_add_command(predict)
_add_command(evaluate)
_add_command(inspect)
_add_command(compare)
_add_command(outliers)
_add_command(export)
_add_libsvm_command(svm_train, "DATA [MODEL]")
_add_libsvm_command(svm_predict, "DATA MODEL OUTPUT")
_add_libsvm_command(svm_scale, "DATA")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"riskmin {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Fit models by weighted empirical risk minimisation, with a certificate of optimality."""
