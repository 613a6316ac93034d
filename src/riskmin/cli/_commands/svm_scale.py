"""`riskmin svm-scale`"""

import contextlib
from dataclasses import replace

from riskmin.cli._commands.libsvm_flags import FILE, PAIR, LibsvmFlag, parse_arguments
from riskmin.cli._output_files import check_outputs, open_output

_FLAGS = {"l": LibsvmFlag(-1.0), "u": LibsvmFlag(1.0), "y": PAIR, "s": FILE, "r": FILE}


def svm_scale(arguments: list[str]) -> None:
    """Scale features as LIBSVM's svm-scale does, onto standard output.

    \b
    -l LOWER        what each feature's least value becomes (-1)
    -u UPPER        what its greatest becomes (1)
    -y LOWER UPPER  scale the labels too
    -s FILE         save the ranges
    -r FILE         use saved ranges and limits
    """
    flags, (data_path,) = parse_arguments("svm-scale", arguments, _FLAGS, ["DATA"])
    lower, upper = flags["l"], flags["u"]
    label_limits = flags["y"]
    save_path = flags["s"]
    restore_path = flags["r"]
    if lower >= upper or (label_limits and label_limits[0] >= label_limits[1]):
        raise ValueError("the lower limit must be below the upper.")
    if save_path and restore_path:
        raise ValueError("-s saves new ranges and -r uses old ones, so only one can be given.")
    check_outputs([save_path], [data_path, restore_path])

    import numpy as np

    from riskmin.cli._datafiles import libsvm
    from riskmin.cli._libsvm import range_file
    from riskmin.cli._libsvm.scaling import MinMaxScaling, RangeMap

    restored = range_file.read(restore_path) if restore_path else None
    reporter, rows = libsvm.read(data_path)
    fitted = MinMaxScaling.fit(rows, lower, upper)
    scaling = restored or fitted
    if label_limits and scaling.labels is None:
        label_map = RangeMap(label_limits[0], label_limits[1], rows.leading.min(axis=0), rows.leading.max(axis=0))
        scaling = replace(scaling, labels=label_map)

    unknown = np.setdiff1d(fitted.indices, scaling.indices)
    if len(unknown):
        others = f", as are {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
        line = rows.line_of(int(np.argmax(rows.X.indices == unknown[0])))
        reporter.warn(f"{restore_path} has no range for the index {unknown[0]}, so it is left out{others}.", line)
    n_cells = len(scaling.indices) * len(rows.lines)
    if scaling.features.lower != 0 and n_cells > max(10 * rows.X.nnz, 10**5):
        reporter.warn("most features are 0, and scaling will fill them all in. With -l 0, the file may stay sparse.")

    # An old range file is replaced only if the data can be scaled too.
    with contextlib.ExitStack() as stack:
        if save_path:
            range_file.write(scaling, stack.enter_context(open_output(save_path)))
        with open_output("-") as output:
            output.writelines(scaling.format_scaled(rows, reporter))
