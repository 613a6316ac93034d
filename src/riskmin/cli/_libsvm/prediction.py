"""svm-predict's output file."""

from typing import BinaryIO

import numpy as np

from riskmin._runtime.blas import single_threaded_blas
from riskmin._runtime.cores import thread_count
from riskmin._runtime.csr import CsrRows
from riskmin._runtime.workers import Workers
from riskmin.cli._datafiles import libsvm
from riskmin.cli._datafiles.libsvm_writer import format_numbers, format_rows
from riskmin.cli._datafiles.streams import InputStream
from riskmin.cli._libsvm.model import CLASSIFIERS, LibsvmModel
from riskmin.cli._libsvm.scores import RunningScores


def write_predictions(model: LibsvmModel, stream: InputStream, output: BinaryIO, *, with_proba: bool) -> RunningScores:
    """Write a line for each row of the stream, and return the scores against the rows' own labels."""
    if with_proba:
        is_classifier = model.svm_type in CLASSIFIERS
        header = ["labels", *format_numbers(model.labels)] if is_classifier else ["label", "normal", "outlier"]
        output.write(" ".join(header).encode() + b"\n")
    scores = RunningScores()
    with single_threaded_blas, Workers(thread_count(None)) as workers:
        for rows in libsvm.parse_blocks(stream.blocks(), stream.reporter):
            predictions = []
            for decisions in model.decision_batches(rows, stream.reporter, workers):
                if with_proba:
                    values = np.column_stack(model.predict_with_proba(decisions))
                else:
                    values = model.predict(decisions)[:, None]
                output.write(format_rows(values, CsrRows.empty(len(values))))
                predictions.append(values[:, 0].copy())  # a view would keep the probabilities in memory
            scores.add(rows.labels, np.concatenate(predictions))
    return scores
