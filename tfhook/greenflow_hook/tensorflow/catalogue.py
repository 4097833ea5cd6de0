"""Sorts op types into priced, free and uncounted, and reads their definitions."""

import functools
from collections.abc import Iterable
from enum import Enum
from typing import Any

from greenflow_hook.tensorflow import formulas
from greenflow_hook.tensorflow.private import dtypes, op_def_registry, types_pb2

# A complex number is booked at the precision of its parts.
PRECISIONS = {
    types_pb2.DT_DOUBLE: "fp64",
    types_pb2.DT_FLOAT: "fp32",
    types_pb2.DT_HALF: "fp16",
    types_pb2.DT_BFLOAT16: "bf16",
    types_pb2.DT_COMPLEX128: "fp64",
    types_pb2.DT_COMPLEX64: "fp32",
    **{number: "fp8" for name, number in types_pb2.DataType.items() if "FLOAT8" in name and "_REF" not in name},
}
COMPLEX = {types_pb2.DT_COMPLEX64, types_pb2.DT_COMPLEX128}
QUANTISED = {dtype.as_datatype_enum for dtype in dtypes.QUANTIZED_DTYPES}
HANDLES = {types_pb2.DT_RESOURCE, types_pb2.DT_VARIANT}

CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
LOOPS = {"While", "StatelessWhile"}


class Kind(Enum):
    PRICED = "priced"
    FREE = "free"
    UNCOUNTED = "uncounted"
    UNKNOWN = "unknown"  # reported as uncounted too


@functools.cache
def definition(op: str) -> Any:
    """The OpDef. Raises KeyError for a name that is not a registered op."""
    found = op_def_registry.get(op)
    if found is None:
        raise KeyError(op)
    return found


@functools.cache
def kind(op: str) -> Kind:
    """A free op may still run a function, as those of tf.data do. See `function_attrs`."""
    if op in formulas.RULES:
        return Kind.PRICED
    if formulas.listed_uncounted(op):
        return Kind.UNCOUNTED
    if formulas.listed_free(op):
        return Kind.FREE
    if function_attrs(op):
        return Kind.UNCOUNTED  # graph analysis follows calls, branches and loops before it asks
    return Kind.UNKNOWN if _may_touch_floats(definition(op)) else Kind.FREE


@functools.cache
def function_attrs(op: str) -> tuple[str, ...]:
    return tuple(attr.name for attr in definition(op).attr if "func" in attr.type)


@functools.cache
def scratch_operands(op: str) -> tuple[frozenset[int], frozenset[int]]:
    """The inputs and the outputs that are a kernel's working space, whose size differs between devices."""

    def positions(arguments: Iterable[Any]) -> frozenset[int]:
        return frozenset(index for index, argument in enumerate(arguments) if "reserve" in argument.name)

    return positions(definition(op).input_arg), positions(definition(op).output_arg)


def default_attr(op: str, name: str) -> Any:
    """None if this op has no such attribute, or no default for it."""
    return next((decode(attr.default_value) for attr in definition(op).attr if attr.name == name), None)


def decode(value: Any) -> Any:
    """An AttrValue as a hashable Python value. A function becomes its name."""
    field = value.WhichOneof("value")
    if field == "list":
        items = value.list
        return (*items.i, *items.type, *(function.name for function in items.func))
    if field == "s":
        return value.s.decode(errors="replace")
    if field == "func":
        return value.func.name
    return getattr(value, field) if field else None


def _may_touch_floats(op_def: Any) -> bool:
    allowed = {attr.name: attr.allowed_values.list.type for attr in op_def.attr}
    for argument in (*op_def.input_arg, *op_def.output_arg):
        types = [argument.type] if argument.type else allowed[argument.type_attr or argument.type_list_attr]
        if not types or any(dtype in PRECISIONS or dtype in QUANTISED or dtype in HANDLES for dtype in types):
            return True
    return False
