"""The arguments and flags that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from riskmin.cli._datafiles.folders import expand_path
from riskmin.cli._datafiles.options import ReadOptions

if TYPE_CHECKING:
    from riskmin.cli._workflow.data import DataRequest
    from riskmin.cli._workflow.trainer import FitOptions

DataFile = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help='CSV, TSV, Parquet, xlsx or LIBSVM text. "-" is standard input.', show_default=False
    ),
]
DataFiles = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help='CSV, TSV, Parquet, xlsx or LIBSVM text; or a folder or "pattern" of tables. "-" is standard input.',
        show_default=False,
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers see the files at the same paths.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="From `riskmin fit`, or from `riskmin.save`.")]
Level = Annotated[
    str | None,
    typer.Option(
        "--interval", metavar="[LEVEL]", help="A range, or a set of classes, that holds the truth so often. Alone, 0.9."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class DataFlags:
    """The flags of `fit` and `compare` that say what to predict, and how to validate."""

    target: Annotated[str | None, _option("COL", "The column to predict. LIBSVM text needs none.")] = None
    task: Annotated[
        Literal["auto", "classification", "regression"],
        typer.Option(help="By default, text, two values, or a few whole numbers are classes.", show_default=False),
    ] = "auto"
    ignore: Annotated[list[str] | None, _option("COL", "A column to leave out. Repeatable.")] = None
    weight: Annotated[str | None, _option("COL", "Each row's weight. They are rescaled to a mean of 1.")] = None
    counts: Annotated[str | None, _option("COL", "How many rows each row stands for.")] = None
    balanced: Annotated[bool, typer.Option("--balanced", help="Give every class the same total weight.")] = False
    log_target: Annotated[bool, typer.Option("--log-target", help="Fit the target's logarithm.")] = False
    tune: Annotated[bool, typer.Option("--tune", help="Search for the best parameters.")] = False
    time: Annotated[str | None, _option("COL", "Validate forward in this column's order.")] = None
    group: Annotated[str | None, _option("COL", "Hold out whole groups. With --time, each row's series.")] = None
    test: Annotated[str | None, _option("FILE", "Score on this file, and hold nothing out.")] = None
    metric: Annotated[
        str | None,
        _option(
            "NAME", "What to tune and rank by: accuracy, balanced_accuracy, auc, log_loss; rmse, mae, r2, pinball."
        ),
    ] = None

    def data_request(self, path: str, read_options: ReadOptions) -> "DataRequest":
        if self.weight and self.counts:
            raise ValueError("--weight and --counts both give the rows' weights, so only one can be given.")
        from riskmin.cli._workflow.data import DataRequest
        from riskmin.cli._workflow.readers import ColumnRoles

        roles = ColumnRoles(
            target=self.target,
            weight=self.weight or self.counts,
            group=self.group,
            time=self.time,
            ignore=tuple(self.ignore or ()),
        )
        return DataRequest(
            path=path,
            test_path=self.test,
            roles=roles,
            task=None if self.task == "auto" else self.task,
            log_target=self.log_target,
            read_options=read_options,
        )

    def fit_options(self, **model_options: Any) -> "FitOptions":
        from riskmin.cli._workflow.trainer import FitOptions

        return FitOptions(
            tune=self.tune,
            metric=self.metric and normalise_name(self.metric).replace("^", ""),
            balanced=self.balanced,
            log_target=self.log_target,
            weights_are_counts=self.counts is not None,
            **model_options,
        )


@dataclass(frozen=True)
class FileFlags:
    """The flags that say how a data file is written."""

    type: Annotated[
        list[str] | None,
        _option("COL=TYPE", "number, category, text, date, or a date's form such as %d/%m/%Y. Repeatable.", "--type"),
    ] = None
    missing: Annotated[list[str] | None, _option("TEXT", "Another mark for a missing cell. Repeatable.")] = None
    decimal: Annotated[str | None, _option("MARK", "The decimal mark: a point or a comma.")] = None
    separator: Annotated[str | None, _option("CHAR", 'What parts the cells, such as ";" or tab.')] = None
    quote: Annotated[str, _option("CHAR", "What quotes a cell, if not \". '' is none.")] = '"'
    encoding: Annotated[str | None, _option("NAME", "If not UTF-8, UTF-16 or Windows-1252.")] = None
    header: Annotated[
        int | None, typer.Option(metavar="LINE", min=0, help="The line of the names. With 0, columns are 1, 2, ...")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook.")] = None
    format: Annotated[str | None, _option("NAME", "csv, tsv, parquet, xlsx or libsvm, if the contents mislead.")] = None

    def read_options(self) -> ReadOptions:
        return ReadOptions(
            format=self.format and normalise_name(self.format).replace("tsv", "csv"),
            separator="\t" if self.separator in ("tab", r"\t") else self.separator,
            quote=self.quote,
            decimal=self.decimal,
            encoding=self.encoding,
            header=self.header,
            sheet=self.sheet,
            missing=tuple(self.missing or ()),
            types=dict(split_assignment(text, "--type", "COL=TYPE", at_last_sign=True) for text in self.type or ()),
        )


def expand_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of flags as one parameter, by showing Typer the fields in its place."""
    signature = inspect.signature(command)
    groups = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        if parameter.annotation in (DataFlags, FileFlags):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)
    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)})
        command(**arguments)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def distributed_files(path: str, scheduler: str | None) -> list[str] | None:
    """Return the files of a folder or a pattern, or one file for a scheduler. A file to read here gives None."""
    if scheduler is None:
        return expand_path(path)
    if path == "-":
        raise ValueError("workers cannot read standard input, so --scheduler needs files.")
    return expand_path(path) or [path]


def require_dask() -> None:
    try:
        import riskmin.distributed  # noqa: F401
    except ImportError as error:
        raise ValueError("this needs Dask. Install it with: pip install 'riskmin[dask]'") from error


def parse_share(text: str, flag: str) -> float:
    """Parse a number, which may be a percentage."""
    text = text.strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{flag} takes a number, such as 0.9 or 90%, not {text!r}.") from None


def parse_level(text: str | None) -> float | None:
    """Parse the value of --interval."""
    level = None if text is None else parse_share(text, "--interval")
    if level is not None and not 0 < level < 1:
        raise ValueError(f"--interval takes a level between 0 and 1, such as 0.9 or 90%, not {text!r}.")
    return level


def check_table_name(path: str) -> None:
    if path.lower().endswith((".xls", ".xlsm", ".ods", ".parquet", ".gz", ".zip")):
        raise ValueError(f"the output is plain CSV, or xlsx, so {path} would not be what its name says.")


def normalise_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def split_assignment(text: str, flag: str, metavar: str, *, at_last_sign: bool = False) -> tuple[str, str]:
    """Split a flag's NAME=VALUE at the first equals sign, or at the last if the name may hold one."""
    name, _, value = text.rpartition("=") if at_last_sign else text.partition("=")
    if not (name.strip() and value.strip()):
        raise ValueError(f"{flag} takes {metavar}, not {text!r}.")
    return name.strip(), value.strip()
