"""Explicit vector arithmetic for compiled code.

A `SimdVector` is a run of float32, float64 or int32 lanes that fills a whole number of vector registers. Such vectors
support `+ - * /` with each other and with scalars, and the functions below. LLVM maps them to whatever the CPU
has, so the code is portable. Nothing is reordered: a lane's result does not depend on its neighbours or its position.

`load` and `store` address a C-contiguous array by flat position and do not check bounds.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike

from riskmin._runtime.jit import jit
from riskmin._runtime.types import Array

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# Narrower CPUs use two registers for each of these.
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32

_CACHE_LINE = 64


@functools.cache
def lanes(dtype: Any, registers: int) -> int:
    """The number of values in a vector."""
    return registers * REGISTER_BYTES // np.dtype(dtype).itemsize


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line: a load across two lines costs double."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, _misalignment(raw))


@jit(nogil=False)
def _misalignment(raw: Array) -> np.intp:
    return -np.intp(raw.ctypes.data) % _CACHE_LINE  # from Python, asking for an address takes microseconds


class SimdVector(types.Type):
    """Numba's type for a vector."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"SimdVector({dtype} x {count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: SimdVector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _vector_type(array: Any, registers: Any) -> SimdVector:
    return SimdVector(array.dtype, lanes(array.dtype.name, registers.literal_value))


def _first_vector(*arguments: Any) -> SimdVector | None:
    return next((argument for argument in arguments if isinstance(argument, SimdVector)), None)


def _shuffle(builder: Any, operand: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(operand, operand, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: SimdVector) -> Any:
    if isinstance(kind, SimdVector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, vector.dtype), ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * vector.count)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with scalar arguments copied to every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    return generate


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda left, right: _first_vector(left, right))

    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return getattr(builder, instruction.removeprefix("f") if is_integer else instruction)(left, right)

    generate = _lanewise(emit)
    for operands in ((SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector)):
        lower_builtin(symbol, *operands)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    if signature.args[0].layout != "C":
        raise TypeError("Flat positions need a C-contiguous array.")
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [position]), context.get_value_type(kind).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, position: Any, registers: Any) -> Any:
    """The vector that starts at `array.flat[position]`. `registers` must be a constant."""
    vector = _vector_type(array, registers)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector), align=1)

    return vector(array, position, registers), generate


@intrinsic
def item(typing: Any, array: Any, position: Any) -> Any:
    """`array.flat[position]`, without the test for a negative position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, array.dtype))

    return array.dtype(array, position), generate


@intrinsic
def put(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """`array.flat[position] = value`, without the test for a negative position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        converted = context.cast(builder, values[2], value, array.dtype)
        builder.store(converted, _address(context, builder, signature, values, array.dtype))

    return types.void(array, position, value), generate


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start fetching the cache line of `array.flat[position]`, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, types.uint8)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        # For reading, into the L2 cache, as data.
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])

    return types.void(array, position), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write a vector from `array.flat[position]` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=1)

    return (types.void(array, position, vector), generate) if array.dtype == vector.dtype else None


@intrinsic
def accumulate(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    """Add a vector of either precision to a float64 array, from `array.flat[position]` on."""
    wide = SimdVector(types.float64, vector.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, wide)
        addend = values[2] if vector == wide else builder.fpext(values[2], context.get_value_type(wide))
        builder.store(builder.fadd(builder.load(address, align=1), addend), address, align=1)

    return (types.void(array, position, vector), generate) if array.dtype == wide.dtype else None


@intrinsic(prefer_literal=True)
def fill(typing: Any, array: Any, value: Any, registers: Any) -> Any:
    """A vector of `array`'s precision with `value` in every lane."""
    vector = _vector_type(array, registers)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], value, vector)

    return vector(array, value, registers), generate


@intrinsic(prefer_literal=True)
def width(typing: Any, array: Any, registers: Any) -> Any:
    """The number of `lanes`, as a constant in compiled code."""
    count = _vector_type(array, registers).count
    return types.intp(array, registers), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def ramp(typing: Any, vector: Any) -> Any:
    """The lane numbers 0, 1, 2, ... in a vector of the same kind."""
    values = [float(lane) for lane in range(vector.count)]
    return vector(vector), lambda context, *_: ir.Constant(context.get_value_type(vector), values)


def _call(operation: str, builder: Any, *vectors: Any) -> Any:
    """Call one of LLVM's intrinsics, on operands of one type."""
    kind = vectors[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    name = f"llvm.{operation}.{suffix}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


_fma = functools.partial(_call, "fmuladd")


def _if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_greater(builder, a, b, a, b)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it. If c is a scalar, all three must have its type."""
    if not isinstance(c, SimdVector):
        return c(c, c, c), lambda context, builder, signature, values: _fma(builder, *values)
    return c(a, b, c), _lanewise(_fma)


@intrinsic
def add_products(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """A step of a dot product. It is `fma` on floats. An int32 lane holds two int16, and gets both their products."""

    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        count = 2 * c.type.count
        halves, whole = (ir.VectorType(ir.IntType(size), count) for size in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(operand, halves), whole) for operand in (a, b)))
        even, odd = (_shuffle(builder, products, list(range(start, count, 2))) for start in (0, 1))
        return builder.add(c, builder.add(even, odd))

    return c(a, b, c), _lanewise(emit if c.dtype == types.int32 else _fma)


@intrinsic
def convert(typing: Any, array: Any, position: Any, like: Any) -> Any:
    """The integers from `array.flat[position]` on, as a vector of floats of the same kind as `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, SimdVector(array.dtype, like.count))
        return builder.sitofp(builder.load(address, align=1), context.get_value_type(like))

    return like(array, position, like), generate


@intrinsic
def absolute(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "fabs"))


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "sqrt"))


@intrinsic
def rint(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "rint"))


@intrinsic
def rough_reciprocal(typing: Any, vector: Any) -> Any:
    """1 / x to within 5%, for normal x > 0: the bits of x are nearly its logarithm. A division takes far longer."""
    size = vector.dtype.bitwidth

    def emit(builder: Any, x: Any) -> Any:
        bits = ir.VectorType(ir.IntType(size), vector.count)
        twice_one = ir.Constant(bits, [0x7EF311C7 if size == 32 else 0x7FDE623822FC16E6] * vector.count)
        return builder.bitcast(builder.sub(twice_one, builder.bitcast(x, bits)), x.type)

    return vector(vector), _lanewise(emit)


@intrinsic
def product_error(typing: Any, a: Any, b: Any) -> Any:
    """The exact rounding error of a * b, for vectors or for two float64 scalars."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _first_vector(a, b)
        if vector is not None:
            values = [_broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]
        kind = values[0].type
        name = "llvm.fma.f64" if vector is None else f"llvm.fma.v{kind.count}{kind.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, [*values, builder.fneg(builder.fmul(*values))])

    return (_first_vector(a, b) or types.float64)(a, b), generate


@intrinsic
def if_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest."""
    vector: Any = _first_vector(a, b)
    return vector(a, b, then, otherwise), _lanewise(_if_greater)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where either is NaN."""
    return a(a, b), _lanewise(_maximum)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where either is NaN."""
    return a(a, b), _lanewise(lambda builder, a, b: _if_greater(builder, b, a, a, b))


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for combining all the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operand = values[0]
        while operand.type.count > 1:
            half = operand.type.count // 2
            low, high = (_shuffle(builder, operand, list(range(start, start + half))) for start in (0, half))
            operand = combine(builder, low, high)
        return builder.extract_element(operand, ir.IntType(32)(0))

    return generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), _reduction(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane."""
    return vector.dtype(vector), _reduction(_maximum)


def _exp2_series(degree: int) -> list[float]:
    """The c with 2^r = 1 + r (c[0] + c[1] r + ...) on |r| <= 1/2, by Chebyshev economisation of Taylor's series."""
    series = np.array([math.log(2) ** power / math.factorial(power) for power in range(1, degree + 3)])
    while len(series) > degree:
        chebyshev = Chebyshev.basis(len(series) - 1, domain=[-0.5, 0.5]).convert(kind=Polynomial).coef
        series = (series - series[-1] / chebyshev[-1] * chebyshev)[:-1]
    return series.tolist()


# By width in bits: mantissa bits, the series, and the least exponent. That is well above the subnormal range,
# which is slow on many CPUs, and which products would otherwise reach.
_EXP2 = {32: (23, _exp2_series(5), -60.0), 64: (52, _exp2_series(11), -960.0)}


def _constant(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def _split_exponent(builder: Any, x: Any, size: int) -> tuple[Any, Any, Callable[[Any], Any]]:
    """With n the integer nearest to x, and r = x - n: r, (2^r - 1) / r, and a function that multiplies by 2^n."""
    mantissa, series, _ = _EXP2[size]
    # Adding this rounds x to an integer, which then sits in the low bits of the mantissa.
    rounder = _constant(x, 1.5 * 2.0**mantissa)
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    quotient = _constant(x, series[-1])
    for coefficient in series[-2::-1]:
        quotient = _fma(builder, quotient, fraction, _constant(x, coefficient))
    bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(size), x.type.count))
    exponent = builder.shl(bits, _constant(bits, mantissa))

    def times_power(value: Any) -> Any:
        return builder.bitcast(builder.add(builder.bitcast(value, bits.type), exponent), x.type)

    return fraction, quotient, times_power


@intrinsic
def exp2(typing: Any, vector: Any) -> Any:
    """2^x to about one unit in the last place, for x up to 100.

    Very negative x and NaN give 0 in float64. In float32 they give 2^-60, which saves a tenth of the time.
    """
    size = vector.dtype.bitwidth

    def emit(builder: Any, x: Any) -> Any:
        least = _constant(x, _EXP2[size][2])
        # Taking 1023 from the exponent of 1.0 leaves the bits of 0.
        exponent = _if_greater(builder, x, least, x, least if size == 32 else _constant(x, -1023.0))
        fraction, quotient, times_power = _split_exponent(builder, exponent, size)
        return times_power(_fma(builder, quotient, fraction, _constant(x, 1.0)))

    return vector(vector), _lanewise(emit)


@intrinsic
def tanh(typing: Any, vector: Any) -> Any:
    """The hyperbolic tangent to a few units in the last place, from t = exp(-2 |x|) - 1, which is found directly."""

    def emit(builder: Any, x: Any) -> Any:
        one = _constant(x, 1.0)
        exponent = builder.fmul(_call("fabs", builder, x), _constant(x, -2 / math.log(2)))
        exponent = _maximum(builder, _constant(x, -60.0), exponent)
        fraction, quotient, times_power = _split_exponent(builder, exponent, vector.dtype.bitwidth)
        power = times_power(one)
        t = _fma(builder, builder.fmul(quotient, fraction), power, builder.fsub(power, one))
        return _call("copysign", builder, builder.fdiv(t, builder.fadd(t, _constant(x, 2.0))), x)

    return vector(vector), _lanewise(emit)
