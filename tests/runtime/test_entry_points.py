"""Calls from Python to compiled code: their arguments, their results and their errors."""

import sys
import threading
from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from riskmin._runtime import stopwatch
from riskmin._runtime.jit import jit
from riskmin._runtime.native.signatures import declared_signatures, parts
from riskmin._runtime.simd import aligned, put
from riskmin._runtime.types import (
    Array,
    ArrayOf,
    Float32,
    ReadOnly,
    RealMatrix,
    RealVector,
    SparseIndices,
    Strided,
    Vector,
)

RECORD = np.dtype([("size", "f8"), ("is_counted", "?")])


class Terms(NamedTuple):
    x: ReadOnly[RealVector]
    scale: float
    is_negated: bool


class Totals(NamedTuple):
    total: float
    count: int
    is_single: bool


@jit
def scale_into(terms: Terms, start: int, out: RealVector) -> Totals:
    total = 0.0
    for i in range(start, len(out)):
        out[i] = terms.x[i] * (-terms.scale if terms.is_negated else terms.scale)
        total += out[i]
    return Totals(total, len(out) - start, out.itemsize == 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_precision_runs_its_own_code(dtype):
    out = np.zeros(3, dtype)
    for scale, is_negated, start in [(2.0, True, 1), (2, 1, np.int32(1)), (np.float32(2), np.True_, np.int64(1))]:
        found = scale_into(Terms(np.arange(3, dtype=dtype), scale, is_negated), start, out)
        assert repr(found) == repr(Totals(-6.0, 2, dtype is np.float32))
        assert_array_equal(out, [0, -2, -4])


@pytest.mark.parametrize(
    "x",
    [
        np.repeat([1.0, 2.0, 3.0], 2)[::2],
        np.array([3.0, 2.0, 1.0])[::-1],
        np.array([1.0, 2.0, 3.0], np.dtype(float).newbyteorder()),
        np.array([1, 2, 3], np.int32),
        np.frombuffer(b"\0" + np.array([1.0, 2.0, 3.0]).tobytes(), offset=1),
    ],
    ids=["strided", "reversed", "swapped", "integers", "misaligned"],
)
def test_an_input_in_another_form_is_converted(x):
    out = np.zeros(3)
    for _ in range(2):
        assert scale_into(Terms(x, 1.0, False), 0, out).total == 6
        assert_array_equal(out, [1, 2, 3])


def test_an_output_that_cannot_be_written_is_an_error():
    read_only = np.zeros(3)
    read_only.flags.writeable = False
    for out in (read_only, np.zeros(6)[::2], np.zeros(3, np.float32)):
        with pytest.raises(ValueError, match=r"An output of .*scale_into"):
            scale_into(Terms(np.ones(3), 1.0, False), 0, out)
        assert not out.any()


def test_arguments_of_other_types_never_reach_the_code():
    terms = Terms(np.ones(3), 1.0, False)
    out = np.zeros(3)
    scale_into(terms, 3, out)
    wrong_terms = [None, list(terms), terms[:2], terms._replace(x=[1.0] * 3), terms._replace(x=np.ones((3, 1)))]
    wrong_terms += [terms._replace(x=np.ones(3, complex)), terms._replace(scale="1")]
    for arguments in [(terms, 0), (terms, 0, out, out), (terms, 0.5, out), *((each, 0, out) for each in wrong_terms)]:
        with pytest.raises(TypeError, match="scale_into"):
            scale_into(*arguments)
    with pytest.raises(OverflowError, match="64 bits"):
        scale_into(terms, 2**63, out)
    assert not out.any()


def test_a_call_keeps_no_references():
    arguments = (Terms(np.ones(3), 1e300, False), 0, np.zeros(3))
    scale_into(*arguments)
    watched = [*arguments[0][:2], arguments[0], arguments[2], Totals, NotImplemented]
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(100):
        result = scale_into(*arguments)
    fresh = Totals(result.total + 0.0, 3, False)
    assert (sys.getrefcount(result), sys.getrefcount(result.total)) == (
        sys.getrefcount(fresh),
        sys.getrefcount(fresh.total),
    )
    del result, fresh
    assert [sys.getrefcount(each) for each in watched] == before


def test_records_strides_and_exceptions():
    @jit(nogil=False)
    def weigh(records: Annotated[Array, ArrayOf(RECORD)], x: Strided[Vector], step: int) -> tuple[float, int]:
        total = 0.0
        for i in range(0, len(x), step):
            total += records[i].size * x[i] if records[i].is_counted else 0.0
            x[i] = 0.0
        return total, len(x)

    records = np.array([(2.0, True), (3.0, False), (5.0, True)], RECORD.descr)
    x = np.arange(6.0)
    assert weigh(records, x[::-2], 1) == (15.0, 3)
    assert_array_equal(x, [0, 0, 2, 0, 4, 0])
    with pytest.raises(RuntimeError, match="weigh raised an exception"):
        weigh(records, x[:3], 0)


def test_code_that_could_not_run_safely_does_not_compile():
    @jit
    def writes(x: ReadOnly[Vector]) -> None:
        put(x, 0, 1.0)

    @jit
    def needs_numba(x: float) -> float:
        return np.nextafter(x, 0.0)

    with pytest.raises(Exception, match="No implementation of function"):
        writes(np.zeros(1))
    with pytest.raises(TypeError, match="numba_nextafter"):
        needs_numba(1.0)


def test_the_signatures_are_the_combinations_of_the_choices():
    def function(x: RealVector, indices: SparseIndices, X: RealMatrix, single: Float32[Terms]) -> None:
        pass

    def vague(x: Array) -> None:
        pass

    found = [
        [part.dtype.str[1:] for part in parts(signature.arguments) if hasattr(part, "ndim")]
        for signature in declared_signatures(function)
    ]
    assert found == [[real, index, real, "f4"] for real in ("f4", "f8") for index in ("i4", "i8")]
    with pytest.raises(TypeError, match="cannot be compiled for"):
        declared_signatures(vague)


def test_aligned_arrays_start_on_a_cache_line():
    arrays = [aligned((size,), np.float32) for size in range(1, 40)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}


def test_compiling_time_counts_overlaps_once_and_the_compilation_in_progress(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic=lambda: clock.now))
    compiling = stopwatch.Stopwatch()
    entered = threading.Event()
    finish = threading.Event()

    def compile_slowly():
        with compiling.running():
            entered.set()
            finish.wait()

    thread = threading.Thread(target=compile_slowly, daemon=True)
    clock.now = 10.0
    thread.start()
    entered.wait()
    clock.now = 11.0
    with compiling.running():
        clock.now = 13.0
        finish.set()
        thread.join()
        assert compiling.seconds() == 3
        clock.now = 14.0
    clock.now = 50.0
    assert compiling.seconds() == 4


def test_only_the_first_call_counts_as_compiling():
    @jit
    def double(x: float) -> float:
        return 2 * x

    before = stopwatch.compiling.seconds()
    double(1.0)
    after = stopwatch.compiling.seconds()
    double(2.0)
    assert before < after == stopwatch.compiling.seconds()
