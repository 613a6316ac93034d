"""`riskmin predict`"""

from typing import Annotated

import typer

from riskmin.cli._options import DataFile, FileOptions, ModelFile
from riskmin.cli._running import check_outputs, output, stage


def predict(
    model: ModelFile,
    path: DataFile,
    *,
    out: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT.csv", help="Instead of standard output.", show_default=False)
    ] = "-",
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to copy. Repeatable.")] = None,
    files: FileOptions,
) -> None:
    """Write CSV with a prediction for each row, in order."""
    if out.lower().endswith((".xlsx", ".xls", ".parquet", ".gz", ".zip")):
        raise ValueError(f"predict writes plain CSV, so {out} would not be what its name says.")
    check_outputs([out], [model, path])
    import polars as pl

    from riskmin._datafiles.writing import CsvWriter
    from riskmin._study.queries import Predictor

    predictor = Predictor(model)
    classes, kept = predictor.classes, dict.fromkeys(keep or ())
    if proba and (classes is None or not hasattr(predictor.model, "predict_proba")):
        way = "It is a regression." if classes is None else "Fit one with --loss logistic, or with --model kernel."
        raise ValueError(f"the model in {model} gives no probabilities. {way}")
    chances = [f"probability_{label}" for label in classes.tolist()] if proba and classes is not None else []
    with output(out) as file, stage("Predicting", hidden=out == "-"):
        writer = CsvWriter(file)
        for batch in predictor.batches(path, files.reading, kept, "probabilities" if proba else "values"):
            values, _, probabilities = batch.outputs
            if classes is not None:
                columns = [pl.Series("prediction", classes.tolist()).gather(values)]
            elif values.ndim == 1:
                columns = [pl.Series("prediction", values)]
            else:
                columns = [pl.Series(f"prediction_{number}", each) for number, each in enumerate(values.T, 1)]
            if probabilities is not None:
                columns += map(pl.Series, chances, probabilities.T)
            writer.write([*batch.others.values(), *columns])
        if not writer.has_header:
            writer.write([pl.Series(name, [], pl.String) for name in (*kept, "prediction", *chances)])
