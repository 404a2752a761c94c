"""Gives kernels short vectors, as wide as the processor's registers, and arithmetic on them.

The first parameter of each intrinsic is Numba's own.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import float32, int32, intp, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any  # exists only inside kernels
_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
_INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of numbers."""

    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


class Emitter:
    """Emits the instructions of one operation."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def address(self, array_type: Any, array: Any, offset: Any) -> Any:
        assert array_type.layout == "C"
        data = self.context.make_array(array_type)(self.context, self.builder, array).data
        return self.builder.gep(data, [offset])

    def pointer(self, array_type: Any, array: Any, offset: Any, lanes: int = LANES) -> Any:
        vector = self.context.get_value_type(VectorType(array_type.dtype, lanes))
        return self.builder.bitcast(self.address(array_type, array, offset), vector.as_pointer())

    def convert(self, value: Any, source: Any, target: VectorType) -> Any:
        """Put a scalar in every lane, or bring a vector to another precision."""
        builder, wanted = self.builder, self.context.get_value_type(target)
        if not isinstance(source, VectorType):
            scalar = self.context.cast(builder, value, source, target.dtype)
            first = builder.insert_element(wanted(ir.Undefined), scalar, _INDEX(0))
            return self.shuffle(first, first, [0] * target.lanes)
        if source.dtype == target.dtype:
            return value
        if isinstance(source.dtype, types.Integer):
            return builder.sitofp(value, wanted)
        return (builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc)(
            value, wanted
        )

    def shuffle(self, left: Any, right: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(lanes))(lanes))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def _lower(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(Emitter(context, builder), *arguments)


def _find_widest(*kinds: Any) -> VectorType:
    return max((kind for kind in kinds if isinstance(kind, VectorType)), key=lambda kind: kind.dtype.bitwidth)


def _define(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    """Define a binary operation.

    A scalar takes the vector's precision, and of two vectors the wider counts.
    """

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return (
                VectorType(types.boolean, _find_widest(left, right).lanes)
                if compares
                else _find_widest(left, right)
            )
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, common = Emitter(context, builder), _find_widest(*signature.args)
        return emit(builder, *map(code.convert, arguments, signature.args, [common] * 2))

    type_callable(function)(lambda _: typer)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(lower)


def maximum(left: Vector, right: Vector) -> Vector:
    """Take the greater of each lane. Only kernels can call it."""
    raise TypeError("vectors exist only inside kernels")


_FUSE = ["contract"]  # a product and a sum become one instruction
for _operator in (operator.add, operator.iadd):
    _define(_operator, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def intrinsic(function: Any) -> Any:
    return _intrinsic(function)


def _make_loader(lanes: int) -> Any:
    def load(_: Any, array: Any, offset: Any) -> Any:
        def emit(code: Emitter, values: Any, at: Any) -> Any:
            return code.builder.load(code.pointer(array, values, at, lanes), align=1)

        return _lower(VectorType(array.dtype, lanes)(array, intp), emit)

    return intrinsic(load)


load, load_pair = _make_loader(LANES), _make_loader(2 * LANES)  # a pair fills two registers


@intrinsic
def element(_: Any, array: Any, offset: Any) -> Any:
    """Load one number, without the test for a negative index that brackets would make."""

    def emit(code: Emitter, values: Any, at: Any) -> Any:
        return code.builder.load(code.address(array, values, at))

    return _lower(array.dtype(array, intp), emit)


@intrinsic
def add(_: Any, array: Any, offset: Any, amount: Any) -> Any:
    """Add to one number of an array, which is found as by `element`."""

    def emit(code: Emitter, values: Any, at: Any, value: Any) -> Any:
        address = code.address(array, values, at)
        code.builder.store(code.builder.fadd(code.builder.load(address), value), address)

    return _lower(types.void(array, intp, array.dtype), emit)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store a vector at a flat offset, in the array's precision."""

    def emit(code: Emitter, values: Any, at: Any, value: Any) -> Any:
        converted = code.convert(value, vector, VectorType(array.dtype, vector.lanes))
        code.builder.store(converted, code.pointer(array, values, at, vector.lanes), align=1)

    return _lower(types.void(array, intp, vector), emit)


@intrinsic
def transpose(
    _: Any, source: Any, starts: Any, first: Any, shift: Any, target: Any, offset: Any, stride: Any
) -> Any:
    """Transpose a square of LANES numbers a side, into float32.

    Row `i` begins at `starts[first + i] + shift` in `source`; column `j` goes to `offset + j * stride`.
    """

    def emit(
        code: Emitter, values: Any, begins: Any, index: Any, moved: Any, out: Any, at: Any, step: Any
    ) -> Any:
        builder, rows = code.builder, []
        for row in range(LANES):
            begin = builder.load(code.address(starts, begins, builder.add(index, index.type(row))))
            loaded = builder.load(code.pointer(source, values, builder.add(begin, moved)), align=1)
            rows.append(code.convert(loaded, VectorType(source.dtype), VectorType(float32)))
        # Interleaving the first half of the rows with the second, log2(LANES) times, transposes them.
        half = LANES // 2
        low = [lane // 2 + LANES * (lane % 2) for lane in range(LANES)]
        orders = low, [lane + half for lane in low]
        for _ in range(half.bit_length()):
            rows = [code.shuffle(rows[n], rows[n + half], order) for n in range(half) for order in orders]
        for column, vector in enumerate(rows):
            position = builder.add(at, builder.mul(step, step.type(column)))
            builder.store(vector, code.pointer(target, out, position), align=1)

    assert starts.dtype == intp and target.dtype == float32
    return _lower(types.void(source, starts, intp, intp, target, intp, intp), emit)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Choose lane by lane, as `np.where` does."""
    result = _find_widest(chosen, other)

    def emit(code: Emitter, lanes: Any, first: Any, second: Any) -> Any:
        return code.builder.select(
            lanes, code.convert(first, chosen, result), code.convert(second, other, result)
        )

    return _lower(result(mask, chosen, other), emit)


@intrinsic
def single(_: Any, value: Any) -> Any:
    """Bring a vector to single precision, or put a scalar in every lane of one."""
    result = VectorType(float32, getattr(value, "lanes", LANES))
    return _lower(result(value), lambda code, given: code.convert(given, value, result))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Turn a comparison's lanes into the bits of a number."""

    def emit(code: Emitter, lanes: Any) -> Any:
        return code.builder.zext(code.builder.bitcast(lanes, ir.IntType(mask.lanes)), ir.IntType(64))

    return _lower(types.int64(mask), emit)


def _llvm_function(name: str) -> Any:
    def typed(_: Any, vector: Any) -> Any:
        full_name = f"llvm.{name}.v{vector.lanes}f{vector.dtype.bitwidth}"
        return _lower(vector(vector), lambda code, value: code.call(full_name, value.type, value))

    return intrinsic(typed)


sqrt, rint, absolute = map(_llvm_function, ("sqrt", "rint", "fabs"))


@intrinsic
def ldexp(_: Any, vector: Any, whole: Any) -> Any:
    """Multiply single-precision numbers by whole powers of two, by adding to their exponents' bits."""

    def emit(code: Emitter, value: Any, power: Any) -> Any:
        builder, integers = code.builder, code.context.get_value_type(VectorType(int32, vector.lanes))
        step = builder.shl(builder.fptosi(power, integers), integers([23] * vector.lanes))
        return builder.bitcast(builder.add(builder.bitcast(value, integers), step), value.type)

    return _lower(vector(vector, vector), emit)


@intrinsic
def exponent(_: Any, vector: Any) -> Any:
    """Compute the binary logarithm, rounded down, of positive numbers in single precision."""

    def emit(code: Emitter, value: Any) -> Any:
        builder, integers = code.builder, code.context.get_value_type(VectorType(int32, vector.lanes))
        biased = builder.lshr(builder.bitcast(value, integers), integers([23] * vector.lanes))
        return builder.sitofp(builder.sub(biased, integers([127] * vector.lanes)), value.type)

    return _lower(vector(vector), emit)


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """Mark an array as read-only, as stored frames are, so that a kernel that takes both is compiled once."""

    def emit(code: Emitter, values: Any) -> Any:
        code.context.nrt.incref(code.builder, array, values)
        return values

    return _lower(array.copy(readonly=True)(array), emit)
