"""`riskmin svm-predict`"""

from riskmin.cli._commands.libsvm_flags import SWITCH, choice, parse_arguments
from riskmin.cli._console import echo, show_progress
from riskmin.cli._output_files import check_outputs, open_output

_FLAGS = {"b": choice(n_choices=2, default=0), "q": SWITCH}


def svm_predict(arguments: list[str]) -> None:
    """Predict as LIBSVM's svm-predict does, to and from its files.

    \b
    -b 0|1  whether to write probabilities too (0)
    -q      print no score
    """
    flags, files = parse_arguments("svm-predict", arguments, _FLAGS, ["DATA", "MODEL", "OUTPUT"])
    data_path, model_path, output_path = files
    check_outputs([output_path], [data_path, model_path])

    from riskmin.cli._datafiles.streams import open_input
    from riskmin.cli._libsvm import model_file
    from riskmin.cli._libsvm.model import REGRESSORS
    from riskmin.cli._libsvm.prediction import write_predictions

    model = model_file.read(model_path)
    is_regressor = model.svm_type in REGRESSORS
    if flags["b"] and not model.has_proba:
        raise ValueError(f"{model_path} has no probabilities. A model gets them from svm-train -b 1.")
    writes_stdout = output_path == "-"
    with (
        open_input(data_path) as stream,
        open_output(output_path) as output,
        show_progress("Predicting", writes_stdout=writes_stdout),
    ):
        scores = write_predictions(model, stream, output, with_proba=bool(flags["b"]) and not is_regressor)
    if flags["q"]:
        return

    # Scripts read these lines, so they are LIBSVM's.
    lines = []
    if is_regressor:
        if flags["b"] and model.prob_a is not None:
            lines.append(f"Errors are taken to follow a Laplace distribution with sigma={model.prob_a[0]:g}")
        lines.append(f"Mean squared error = {scores.mean_squared_error:g} (regression)")
        lines.append(f"Squared correlation coefficient = {scores.squared_correlation:g} (regression)")
    else:
        lines.append(f"Accuracy = {scores.percent_correct:g}% ({scores.n_correct}/{scores.n_rows}) (classification)")
    echo("\n".join(lines), err=writes_stdout)
