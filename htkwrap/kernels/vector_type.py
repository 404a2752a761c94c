"""Short vectors for kernels, as wide as the processor's registers.

Numba's own vectoriser stops at 256 bits and keeps no sums in registers. Here a vector is a value like a
number: it has + - * / and >, with another vector or with a scalar, and LLVM maps it onto any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any  # exists only inside kernels
_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
_INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


class Code:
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

    def converted(self, value: Any, source: Any, target: VectorType) -> Any:
        """A scalar in every lane, or a vector in another precision."""
        builder, wanted = self.builder, self.context.get_value_type(target)
        if not isinstance(source, VectorType):
            scalar = self.context.cast(builder, value, source, target.dtype)
            first = builder.insert_element(wanted(ir.Undefined), scalar, _INDEX(0))
            return self.shuffled(first, first, [0] * target.lanes)
        if source.dtype == target.dtype:
            return value
        if isinstance(source.dtype, types.Integer):
            return builder.sitofp(value, wanted)
        return (builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc)(
            value, wanted
        )

    def shuffled(self, left: Any, right: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(lanes))(lanes))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def lowered(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(Code(context, builder), *arguments)


def widest(*kinds: Any) -> VectorType:
    return max((kind for kind in kinds if isinstance(kind, VectorType)), key=lambda kind: kind.dtype.bitwidth)


def _define(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    """A binary operation. A scalar takes the vector's precision, and of two vectors the wider counts."""

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) or isinstance(right, VectorType):
            return VectorType(types.boolean, widest(left, right).lanes) if compares else widest(left, right)
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, common = Code(context, builder), widest(*signature.args)
        return emit(builder, *map(code.converted, arguments, signature.args, [common] * 2))

    type_callable(function)(lambda _: typer)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *kinds)(lower)


def maximum(left: Vector, right: Vector) -> Vector:
    """Lane by lane. Only kernels can call it."""
    raise TypeError("vectors exist only inside kernels")


_FUSE = ["contract"]  # a product and a sum become one instruction
for _operator in (operator.add, operator.iadd):
    _define(_operator, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), compares=True)
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
