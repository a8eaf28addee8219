"""Short vectors for Numba kernels, which the processor works on whole (SIMD).

``load(array, at, 8)`` gives eight lanes. ``+ - * / & < == !=`` and ``max`` go lane by lane, with a
number on either side standing for all lanes. LLVM fits them to whatever registers a processor has,
so the same kernel runs everywhere. Nothing checks bounds.

Numba's cache does not watch this file: after a change here, delete the cached kernels.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types

_extend: Any = extending
_intrinsic: Callable[..., Any] = _extend.intrinsic(prefer_literal=True)
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    """The Numba type of ``count`` numbers, or truth values, of one ``dtype``."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{count} x {dtype}")


@_extend.register_model(Lanes)
class _Model(_extend.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, lanes: Any, kinds: Any, arguments: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, arguments[0]).data
    at = context.cast(builder, arguments[1], kinds[1], types.intp)
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(lanes).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(lanes), None)
    number = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(blank, number, _INDEX(0))
    return _pick(builder, first, blank, [0] * lanes.count)


def _pick(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))([*places]))


@_intrinsic
def load(typing_context: Any, array: Any, at: Any, count: Any) -> Any:
    """Read a constant ``count`` of lanes from position ``at`` of a C array, taken as flat."""
    lanes = Lanes(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, lanes, signature.args, arguments), align=1)

    return lanes(array, at, count), generate


@_intrinsic
def store(typing_context: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write lanes from position ``at`` of a C array of their dtype, taken as flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, lanes, signature.args, arguments)
        builder.store(arguments[2], address, align=1)

    return (types.void(array, at, lanes), generate) if lanes.dtype == array.dtype else None


@_intrinsic
def lane_of_each(typing_context: Any, several: Any, lane: Any) -> Any:
    """Take one constant lane from each of a tuple of lanes, which holds 2, 4, 8 or more."""
    one = several.dtype

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [builder.extract_value(arguments[0], i) for i in range(several.count)]
        while len(parts) > 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_pick(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        places = range(lane.literal_value, one.count * several.count, one.count)
        return _pick(builder, parts[0], parts[1], places)

    return Lanes(one.dtype, several.count)(several, lane), generate


@_intrinsic
def largest(typing_context: Any, lanes: Any) -> Any:
    """The largest of 2, 4, 8 or more lanes, none of which is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _folded(builder, arguments[0], partial(_larger, builder, lanes.dtype))

    return lanes.dtype(lanes), generate


@_intrinsic
def total(typing_context: Any, lanes: Any) -> Any:
    """The sum of 2, 4, 8 or more lanes of bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = builder.zext(arguments[0], ir.VectorType(_INDEX, lanes.count))
        return builder.zext(_folded(builder, wide, builder.add), ir.IntType(64))

    return types.int64(lanes), generate


def _folded(builder: Any, lanes: Any, join: Callable[..., Any]) -> Any:
    while half := lanes.type.count // 2:
        lanes = join(*(_pick(builder, lanes, lanes, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(lanes, _INDEX(0))


@_intrinsic
def filled(typing_context: Any, number: Any, count: Any) -> Any:
    """A constant ``count`` of lanes that all hold one number."""
    lanes = Lanes(types.unliteral(number), count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], number, lanes)

    return lanes(number, count), generate


@_intrinsic
def prefetch(typing_context: Any, array: Any, at: Any) -> Any:
    """Ask for position ``at`` of a C array to be brought into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, types.uint8, signature.args, arguments)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[_INDEX] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, at), generate


@_intrinsic
def as_floats(typing_context: Any, lanes: Any) -> Any:
    """Turn lanes of unsigned whole numbers into float64."""
    floats = Lanes(types.float64, lanes.count)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.uitofp(arguments[0], context.get_value_type(floats))

    return floats(lanes), generate


@_intrinsic
def where(typing_context: Any, truths: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane. ``if_true`` may be a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = _spread(context, builder, arguments[1], if_true, if_false)
        return builder.select(arguments[0], chosen, arguments[2])

    return if_false(truths, if_true, if_false), generate


@_intrinsic
def as_bits(typing_context: Any, truths: Any) -> Any:
    """Pack up to 64 truth values into an integer, the first lane in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        packed = builder.bitcast(arguments[0], ir.IntType(truths.count))
        return builder.zext(packed, ir.IntType(64))

    return types.int64(truths), generate


@_intrinsic
def count_bits(typing_context: Any, bits: Any) -> Any:
    """Count the set bits of an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


def _define(function: Any, instruct: Callable[..., Any], compares: bool = False) -> None:
    """Let a function of two numbers take lanes. ``instruct`` gets a builder, the dtype and both."""

    def lanes_of(kinds: Any) -> Any:
        found = {kind for kind in kinds if not isinstance(kind, types.Number)}
        return one if len(found) == 1 and isinstance(one := found.pop(), Lanes) else None

    def typer(left: Any, right: Any = None) -> Any:
        lanes = lanes_of([left, right])
        return Lanes(types.boolean, lanes.count) if lanes and compares else lanes

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = lanes_of(signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        both = [_spread(context, builder, value, kind, lanes) for value, kind in pairs]
        return instruct(builder, lanes.dtype, *both)

    _extend.type_callable(function)(lambda context: typer)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        _extend.lower_builtin(function, *kinds)(generate)


def _calculate(name: str, builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    return getattr(builder, "f" * isinstance(dtype, types.Float) + name)(left, right)


def _compare(sign: str, builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    """Whole numbers count as unsigned, and every comparison with NaN is false."""
    compare = builder.fcmp_ordered if isinstance(dtype, types.Float) else builder.icmp_unsigned
    return compare(sign, left, right)


def _larger(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare("<", builder, dtype, left, right), right, left)


for _name in "add", "sub", "mul", "and_":
    _define(getattr(operator, _name), partial(_calculate, _name))
for _name, _sign in ("lt", "<"), ("eq", "=="), ("ne", "!="):
    _define(getattr(operator, _name), partial(_compare, _sign), compares=True)
_define(operator.truediv, partial(_calculate, "div"))
_define(max, _larger)
