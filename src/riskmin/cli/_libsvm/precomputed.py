"""LIBSVM's files for a precomputed kernel, where index 0 has a row's serial number and index k has K(row, row k)."""

import numpy as np

from riskmin._runtime.types import Indices, Matrix
from riskmin.cli._datafiles.errors import FileReporter
from riskmin.cli._datafiles.libsvm import LibsvmRows


def serial_numbers(rows: LibsvmRows, reporter: FileReporter) -> Indices:
    serials = rows.X.only_columns(np.zeros(1, np.intp)).to_dense()[:, 0]
    is_bad = (serials < 1) | (serials % 1 != 0) | (serials >= rows.X.shape[1])
    if is_bad.any():
        cause = "with a precomputed kernel, a row starts with 0:N, where N is its serial number, from 1."
        raise reporter.error(cause, rows.lines[np.argmax(is_bad)])
    return serials.astype(np.intp)


def kernel_matrix(rows: LibsvmRows, serials: Indices, reporter: FileReporter) -> Matrix:
    """Return the kernel's values between these rows and the training rows that have these serial numbers."""
    X = rows.X
    n_rows = X.shape[0]
    n_needed = int(serials.max(initial=0))
    n_given = np.bincount(X.entry_rows()[(X.indices >= 1) & (X.indices <= n_needed)], minlength=n_rows)
    is_short = n_given < n_needed
    if is_short.any():
        cause = f"a precomputed kernel needs a value, even 0, for every index from 1 to {n_needed}."
        raise reporter.error(cause, rows.lines[np.argmax(is_short)])
    columns, inverse = np.unique(serials, return_inverse=True)
    return np.ascontiguousarray(X.only_columns(columns).to_dense()[:, inverse])
