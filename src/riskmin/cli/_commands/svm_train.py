"""`riskmin svm-train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from riskmin.cli._commands.libsvm_flags import (
    SWITCH,
    LibsvmFlag,
    choice,
    non_negative,
    one_of,
    parse_arguments,
    positive,
)
from riskmin.cli._console import echo, show_progress
from riskmin.cli._output_files import check_outputs, open_output

if TYPE_CHECKING:
    from riskmin.cli._libsvm.training import LibsvmSettings

_FLAGS = {
    "s": choice(n_choices=5, default=0),
    "t": choice(n_choices=5, default=2),
    "d": LibsvmFlag(3, "a whole number of at least 0", lambda value: 0 <= value < 2**31 and value.is_integer()),
    "g": non_negative(default=0.0),
    "r": LibsvmFlag(0.0),
    "c": positive(default=1.0),
    "n": LibsvmFlag(0.5, "a number above 0, and at most 1", lambda value: 0 < value <= 1),
    "p": non_negative(default=0.1),
    "m": positive(default=200.0),
    "e": positive(default=1e-3),
    "h": choice(n_choices=2, default=1),
    "b": choice(n_choices=2, default=0),
    "w": non_negative(default=1.0),
    "v": LibsvmFlag(None, "a whole number of at least 2", lambda value: value >= 2 and value.is_integer()),
    "q": SWITCH,
    "-device": one_of("cpu", "cuda"),
}
# The flags that only some types of SVM use, with the values of -s for those types.
_USED_BY = {"c": (0, 3, 4), "n": (1, 2, 4), "p": (3,)}


def svm_train(arguments: list[str]) -> None:
    """Fit an SVM as LIBSVM's svm-train does, to and from its files.

    \b
    -s TYPE     0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
    -t KERNEL   0 linear, 1 polynomial, 2 Gaussian (default), 3 sigmoid, 4 precomputed
    -d DEGREE   of the polynomial (3)
    -g GAMMA    the kernel's scale (1 / the largest index)
    -r COEF0    the constant in the polynomial and the sigmoid (0)
    -c C        the cost of the loss (1)
    -n NU       for types 1, 2 and 4 (0.5)
    -p EPSILON  the half-width of the tube, for type 3 (0.1)
    -m MB       working memory (200)
    -e TOL      the tolerance (0.001)
    -h 0|1      whether to shrink (1)
    -b 0|1      whether to fit probabilities too (0)
    -wLABEL W   multiply that class's C by W
    -v N        print the score of N-fold cross-validation, and write no model
    -q          print no summary
    --device D  cpu (default), or cuda for an NVIDIA GPU
    """
    flags, files = _parse(arguments)
    data_path = files[0]
    n_folds = flags["v"]
    if files == ["-"] and not n_folds:
        raise ValueError("name the model file, as standard input has no name to make one from.")
    model_path = files[1] if len(files) == 2 else f"{Path(data_path).name}.model"
    check_outputs([] if n_folds else [model_path], [data_path])

    from riskmin._runtime.cuda import open_device
    from riskmin.certificate._record import as_values
    from riskmin.cli._datafiles import libsvm
    from riskmin.cli._libsvm import model_file
    from riskmin.cli._libsvm.model import REGRESSORS
    from riskmin.cli._libsvm.scores import RunningScores
    from riskmin.cli._libsvm.training import LibsvmTrainer
    from riskmin.cli._report.certificate import certificate_section

    open_device(flags["-device"])
    settings = _to_settings(flags)
    reporter, rows = libsvm.read(data_path)
    trainer = LibsvmTrainer(settings, rows, reporter)
    if n_folds:
        scores = RunningScores()
        with show_progress("Cross-validating"):
            scores.add(rows.labels, trainer.cross_val_predict(int(min(n_folds, len(rows.lines)))))
        # Scripts such as LIBSVM's grid.py read these lines.
        if settings.svm_type in REGRESSORS:
            echo(f"Cross Validation Mean squared error = {scores.mean_squared_error:g}")
            echo(f"Cross Validation Squared correlation coefficient = {scores.squared_correlation:g}")
        else:
            echo(f"Cross Validation Accuracy = {scores.percent_correct:g}%")
        return

    with show_progress("Fitting"):
        model, certificate = trainer.fit()
    with open_output(model_path) as file:
        model_file.write(model, file)
    if not flags["q"]:
        lines = [*certificate_section(as_values(certificate)), f"Total nSV = {model.support_vectors.shape[0]}"]
        echo("\n".join(lines), err=model_path == "-")


def _parse(arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Parse twice, since a flag that the type of SVM does not use may have any value."""
    file_names = ["DATA", "[MODEL]"]
    unchecked = {name: LibsvmFlag(_FLAGS[name].default) for name in _USED_BY}
    flags, _ = parse_arguments("svm-train", arguments, _FLAGS | unchecked, file_names)
    unused = {name: flag for name, flag in unchecked.items() if flags["s"] not in _USED_BY[name]}
    return parse_arguments("svm-train", arguments, _FLAGS | unused, file_names)


def _to_settings(flags: dict[str, Any]) -> "LibsvmSettings":
    from riskmin.cli._libsvm.model import KERNEL_TYPES, SVM_TYPES
    from riskmin.cli._libsvm.training import LibsvmSettings

    return LibsvmSettings(
        svm_type=SVM_TYPES[int(flags["s"])],
        kernel_type=list(KERNEL_TYPES)[int(flags["t"])],
        parameters={
            "degree": int(flags["d"]),
            "gamma": flags["g"],
            "coef0": flags["r"],
            "C": flags["c"],
            "nu": flags["n"],
            "epsilon": flags["p"],
            "cache_size": flags["m"],
            "tol": flags["e"],
            "shrinking": bool(flags["h"]),
            "probability": bool(flags["b"]),
            "device": flags["-device"],
        },
        label_weights=flags["w"],
    )
