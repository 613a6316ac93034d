"""A fitted model as ONNX or as plain C, which predicts with neither Python nor riskmin."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin.export._c import to_c
    from riskmin.export._onnx import to_onnx

__all__ = ["to_c", "to_onnx"]
