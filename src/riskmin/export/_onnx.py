"""`to_onnx`."""

from typing import Any

import numpy as np

from riskmin.export._models import graph_of


def to_onnx(model: Any, *, dtype: Any = np.float64, unix_time: bool = False) -> Any:
    """Return a fitted model as an ONNX model, which uses only standard operators. It needs the extra `onnx`.

    A table model has an input of shape (rows, 1) for each column that it uses, under the column's name. That of a
    category is text. Any other model has one input, `X`, of shape (rows, features). The outputs are `prediction`, and
    then `probabilities` and `scores` if the model has `predict_proba` and `decision_function`, in the same shapes.

    Parameters
    ----------
    model : fitted model
        A linear, kernel, landmark, adaptive, tree, Bayes or table model. It may be in a pipeline or a search.
    dtype : {numpy.float64, numpy.float32}, default=numpy.float64
        The precision of the inputs, the arithmetic and the outputs.
    unix_time : bool, default=False
        Whether a table's dates are to be given as seconds since 1970. Otherwise a column of dates is refused.

    Returns
    -------
    onnx.ModelProto

    Raises
    ------
    ValueError
        If some part cannot be exported, such as a text kernel or a column of free text. The message names it.

    See Also
    --------
    to_c : The same model as a C file.
    riskmin.compress : Makes a kernel model smaller first.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from riskmin import SVC
    >>> exported = to_onnx(SVC().fit([[0], [1]], ["no", "yes"]))
    >>> InferenceSession(exported.SerializeToString()).run(["prediction"], {"X": [[0.2], [0.9]]})[0].tolist()
    ['no', 'yes']
    """
    if not any(dtype == allowed for allowed in (np.float64, np.float32, "float64", "float32", float)):
        raise ValueError(f"dtype must be numpy.float64 or numpy.float32, not {dtype!r}.")
    graph = graph_of(model, unix_time=unix_time)
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError("Exporting to ONNX needs the package onnx. Install riskmin with its extra 'onnx'.") from error
    from riskmin.export._onnx_model import onnx_model

    return onnx_model(graph, np.dtype(dtype))
