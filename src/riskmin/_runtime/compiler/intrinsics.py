"""The IR of the primitives that `simd.py` declares."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from riskmin._runtime import simd


def implements(primitive: Callable[..., Any], *, prefer_literal: bool = False) -> Callable[[Any], None]:
    """Make a definition, in the form that Numba's `intrinsic` takes, the meaning of a primitive."""

    def register(definition: Callable[..., Any]) -> None:
        defined = intrinsic(prefer_literal=prefer_literal)(definition)
        cpu_target.typing_context.refresh()
        infer_global(primitive, cpu_target.typing_context.resolve_value_type(defined))

    return register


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
    return SimdVector(array.dtype, simd.lanes(array.dtype.name, registers.literal_value))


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


def address_of(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    if signature.args[0].layout != "C":
        raise TypeError("Flat positions need a C-contiguous array.")
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [position]), context.get_value_type(kind).as_pointer())


@implements(simd.load, prefer_literal=True)
def _load(typing: Any, array: Any, position: Any, registers: Any) -> Any:
    vector = _vector_type(array, registers)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values, vector), align=1)

    return vector(array, position, registers), generate


@implements(simd.item)
def _item(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address_of(context, builder, signature, values, array.dtype))

    return array.dtype(array, position), generate


@implements(simd.lowest_bit)
def _lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.Constant(ir.IntType(1), 1))

    return bits(bits), generate


@implements(simd.put)
def _put(typing: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        converted = context.cast(builder, values[2], value, array.dtype)
        builder.store(converted, address_of(context, builder, signature, values, array.dtype))

    return (types.void(array, position, value), generate) if array.mutable else None


@implements(simd.prefetch)
def _prefetch(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, types.uint8)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        # For reading, into the L2 cache, as data.
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])

    return types.void(array, position), generate


@implements(simd.store)
def _store(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], address_of(context, builder, signature, values, vector), align=1)

    return (types.void(array, position, vector), generate) if array.mutable and array.dtype == vector.dtype else None


@implements(simd.accumulate)
def _accumulate(typing: Any, array: Any, position: Any, vector: Any) -> Any:
    wide = SimdVector(types.float64, vector.count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, wide)
        addend = values[2] if vector == wide else builder.fpext(values[2], context.get_value_type(wide))
        builder.store(builder.fadd(builder.load(address, align=1), addend), address, align=1)

    return (types.void(array, position, vector), generate) if array.mutable and array.dtype == wide.dtype else None


@implements(simd.fill, prefer_literal=True)
def _fill(typing: Any, array: Any, value: Any, registers: Any) -> Any:
    vector = _vector_type(array, registers)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], value, vector)

    return vector(array, value, registers), generate


@implements(simd.width, prefer_literal=True)
def _width(typing: Any, array: Any, registers: Any) -> Any:
    count = _vector_type(array, registers).count
    return types.intp(array, registers), lambda context, *_: context.get_constant(types.intp, count)


@implements(simd.ramp)
def _ramp(typing: Any, vector: Any) -> Any:
    values = [float(lane) for lane in range(vector.count)]
    return vector(vector), lambda context, *_: ir.Constant(context.get_value_type(vector), values)


def _call(operation: str, builder: Any, *vectors: Any) -> Any:
    """Call one of LLVM's intrinsics, on operands of one type."""
    kind = vectors[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    name = f"llvm.{operation}.{suffix}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


_multiply_add = functools.partial(_call, "fmuladd")


def _select(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return _select(builder, a, b, a, b)


@implements(simd.fma)
def _fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    if not isinstance(c, SimdVector):
        return c(c, c, c), lambda context, builder, signature, values: _multiply_add(builder, *values)
    return c(a, b, c), _lanewise(_multiply_add)


@implements(simd.add_products)
def _add_products(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, c: Any) -> Any:
        count = 2 * c.type.count
        halves, whole = (ir.VectorType(ir.IntType(size), count) for size in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(operand, halves), whole) for operand in (a, b)))
        even, odd = (_shuffle(builder, products, list(range(start, count, 2))) for start in (0, 1))
        return builder.add(c, builder.add(even, odd))

    return c(a, b, c), _lanewise(emit if c.dtype == types.int32 else _multiply_add)


@implements(simd.convert)
def _convert(typing: Any, array: Any, position: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, signature, values, SimdVector(array.dtype, like.count))
        return builder.sitofp(builder.load(address, align=1), context.get_value_type(like))

    return like(array, position, like), generate


@implements(simd.absolute)
def _absolute(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "fabs"))


@implements(simd.sqrt)
def _sqrt(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "sqrt"))


@implements(simd.rint)
def _rint(typing: Any, vector: Any) -> Any:
    return vector(vector), _lanewise(functools.partial(_call, "rint"))


@implements(simd.rough_reciprocal)
def _rough_reciprocal(typing: Any, vector: Any) -> Any:
    size = vector.dtype.bitwidth

    def emit(builder: Any, x: Any) -> Any:
        bits = ir.VectorType(ir.IntType(size), vector.count)
        twice_one = ir.Constant(bits, [0x7EF311C7 if size == 32 else 0x7FDE623822FC16E6] * vector.count)
        return builder.bitcast(builder.sub(twice_one, builder.bitcast(x, bits)), x.type)

    return vector(vector), _lanewise(emit)


@implements(simd.product_error)
def _product_error(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _first_vector(a, b)
        if vector is not None:
            values = [_broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]
        kind = values[0].type
        name = "llvm.fma.f64" if vector is None else f"llvm.fma.v{kind.count}{kind.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, [*values, builder.fneg(builder.fmul(*values))])

    return (_first_vector(a, b) or types.float64)(a, b), generate


@implements(simd.if_greater)
def _if_greater(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    vector: Any = _first_vector(a, b)
    return vector(a, b, then, otherwise), _lanewise(_select)


@implements(simd.maximum)
def _maximum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(_larger)


@implements(simd.minimum)
def _minimum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(lambda builder, a, b: _select(builder, b, a, a, b))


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


@implements(simd.total)
def _total(typing: Any, vector: Any) -> Any:
    return vector.dtype(vector), _reduction(lambda builder, a, b: builder.fadd(a, b))


@implements(simd.largest)
def _largest(typing: Any, vector: Any) -> Any:
    return vector.dtype(vector), _reduction(_larger)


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
        quotient = _multiply_add(builder, quotient, fraction, _constant(x, coefficient))
    bits = builder.bitcast(shifted, ir.VectorType(ir.IntType(size), x.type.count))
    exponent = builder.shl(bits, _constant(bits, mantissa))

    def times_power(value: Any) -> Any:
        return builder.bitcast(builder.add(builder.bitcast(value, bits.type), exponent), x.type)

    return fraction, quotient, times_power


@implements(simd.exp2)
def _exp2(typing: Any, vector: Any) -> Any:
    size = vector.dtype.bitwidth

    def emit(builder: Any, x: Any) -> Any:
        least = _constant(x, _EXP2[size][2])
        # Taking 1023 from the exponent of 1.0 leaves the bits of 0.
        exponent = _select(builder, x, least, x, least if size == 32 else _constant(x, -1023.0))
        fraction, quotient, times_power = _split_exponent(builder, exponent, size)
        return times_power(_multiply_add(builder, quotient, fraction, _constant(x, 1.0)))

    return vector(vector), _lanewise(emit)


@implements(simd.tanh)
def _tanh(typing: Any, vector: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        one = _constant(x, 1.0)
        exponent = builder.fmul(_call("fabs", builder, x), _constant(x, -2 / math.log(2)))
        exponent = _larger(builder, _constant(x, -60.0), exponent)
        fraction, quotient, times_power = _split_exponent(builder, exponent, vector.dtype.bitwidth)
        power = times_power(one)
        t = _multiply_add(builder, builder.fmul(quotient, fraction), power, builder.fsub(power, one))
        return _call("copysign", builder, builder.fdiv(t, builder.fadd(t, _constant(x, 2.0))), x)

    return vector(vector), _lanewise(emit)
