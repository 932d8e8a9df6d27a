"""Processor instructions that numba does not expose. They can be called only from kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as numba_intrinsic

intrinsic: Any = numba_intrinsic  # Its annotations wrongly require callers to pass the typing context.

PREFETCH_DISTANCE = 32  # The number of loop iterations that a prefetch needs to complete.


@intrinsic
def prefetch(_typing_context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]` into the CPU cache. An `index` that is out of bounds is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # For reading, into every cache level, as data.
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), [address, *flags])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate_code


@intrinsic
def count_bits(_typing_context: Any, value: Any) -> Any:
    """Return the number of set bits of the unsigned integer `value`."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code
