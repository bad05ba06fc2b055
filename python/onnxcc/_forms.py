"""Python values to and from the ports of the generated code. compiler/ops/form.h describes the layouts.

A tensor whose shape depends on the data, a tensor of strings, a sequence and an optional each take several
ports, its parts. Within a container, each part has one more leading axis.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxcc._elements import as_array, dtype_of

Sizes = dict[str, int]
Parts = list[NDArray[Any]]

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.not_,
    "eq": operator.eq,
    "lt": operator.lt,
    "le": operator.le,
    "neg": operator.neg,
    "abs": abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "sqrt": np.sqrt,
    "cast": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
}
_ROUNDED: dict[str, Callable[[Any], Any]] = {"f32": np.float32, "f64": float, "bool": bool}


def evaluate(formula: Any, sizes: Mapping[str, int]) -> Any:
    """Computes a dimension, which the report gives as a number, a run-time size or a tree of operations."""
    if not isinstance(formula, dict):
        return formula
    if "size" in formula:
        return sizes[formula["size"]]
    operands = [evaluate(operand, sizes) for operand in formula["operands"]]
    rounded = _ROUNDED.get(formula["type"], int)
    if formula["op"] != "div":
        return rounded(_OPERATIONS[formula["op"]](*operands))
    a, b = operands
    if not b:
        return 0
    return a // b if formula["type"] == "index" else rounded(a / b)


class Form:
    """How one value lies in its ports. A dimension of None depends on the data, and only has a bound."""

    def __init__(self, report: Mapping[str, Any]) -> None:
        self.kind: str = report["kind"]
        self.capacity: int = report["capacity"]
        self.element = Form(report["element"]) if "element" in report else None
        self.elem_type: int = report.get("elem_type", 0)
        self.dims: list[Any] = report.get("dims", [])
        self.bounds: list[int] = report.get("bounds", [])
        self.varies = None in self.dims
        self.is_plain = self.kind == "tensor" and not self.varies

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(int(evaluate(dim, sizes)) for dim in self.dims)

    def learn(self, shape: Sequence[int], sizes: Sizes) -> bool:
        """Notes in `sizes` those that a value of this shape decides. Returns whether it fits."""
        if len(shape) != len(self.dims):
            return False
        for size, dim, bound in zip(shape, self.dims, self.bounds, strict=True):
            if isinstance(dim, dict) and "size" in dim:
                sizes.setdefault(dim["size"], size)
            fits = size <= bound if dim is None else size == evaluate(dim, sizes)
            if not fits:
                return False
        return True

    def checked(self, value: Any, name: str, sizes: Sizes) -> Any:
        """`value` as arrays and lists of them. An optional becomes a list too."""
        if self.element:
            optional = [] if value is None else [value]
            items = list(value) if self.kind == "sequence" else optional
            if len(items) > self.capacity:
                raise ValueError(f"input '{name}' has room for {self.capacity} elements, not {len(items)}")
            return [self.element.checked(item, name, sizes) for item in items]
        array = np.asarray(value, object) if self.kind == "strings" else as_array(value, self.elem_type, name)
        if not self.learn(array.shape, sizes):
            raise ValueError(
                f"input '{name}' is of shape {self._spelled(sizes)}, not of shape {list(array.shape)}"
            )
        return array

    def _spelled(self, sizes: Sizes) -> str:
        """The shape, as far as the inputs so far decide it."""
        words = []
        for dim, bound in zip(self.dims, self.bounds, strict=True):
            try:
                words.append(f"at most {bound}" if dim is None else str(evaluate(dim, sizes)))
            except KeyError as open_size:
                words.append(open_size.args[0])
        return f"[{', '.join(words)}]"

    def blank(self, sizes: Sizes) -> Parts:
        """An array of zeros for each port."""
        if self.element:
            rows = [np.zeros((self.capacity, *part.shape), part.dtype) for part in self.element.blank(sizes)]
            return [np.zeros((), np.int64), *rows]
        if self.kind == "nothing":
            return []
        shape = (math.prod(self.bounds),) if self.varies else self.shape(sizes)
        elements = np.zeros(
            (*shape, self.capacity) if self.kind == "strings" else shape, dtype_of(self.elem_type)
        )
        return [elements, np.zeros(len(self.dims), np.int64)] if self.varies else [elements]

    def store(self, value: Any, parts: Parts, name: str) -> None:
        """Writes a result of `checked` into the arrays that `blank` gave."""
        if self.element:
            parts[0][...] = len(value)
            for k, item in enumerate(value):
                self.element.store(item, [part[k, ...] for part in parts[1:]], name)
            return
        if self.varies:
            parts[1][:] = value.shape
        if self.kind == "tensor":
            parts[0].reshape(-1)[: value.size] = value.reshape(-1)
            return
        for row, text in zip(parts[0].reshape(-1, self.capacity), value.flat, strict=False):
            if not isinstance(text, str | bytes):
                raise TypeError(f"input '{name}' takes strings, not {type(text).__name__}")
            encoded = text.encode() if isinstance(text, str) else text
            if len(encoded) > self.capacity or 0 in encoded:
                raise ValueError(
                    f"a string of input '{name}' has a zero byte, or more than {self.capacity} bytes"
                )
            row[: len(encoded)] = np.frombuffer(encoded, np.uint8)

    def load(self, parts: Parts, sizes: Sizes) -> Any:
        """The value that the generated code left in `parts`."""
        if self.element:
            items = [
                self.element.load([part[k, ...] for part in parts[1:]], sizes) for k in range(int(parts[0]))
            ]
            if self.kind == "sequence":
                return items
            return items[0] if items else None
        # A tensor of a lower rank than its form ends its shape with -1.
        shape = tuple(int(dim) for dim in parts[1] if dim >= 0) if self.varies else self.shape(sizes)
        count = math.prod(shape)
        if self.kind == "tensor":
            return parts[0].reshape(-1)[:count].reshape(shape).copy()
        rows = (
            parts[0].reshape(-1, self.capacity)[:count] if self.capacity else np.zeros((count, 0), np.uint8)
        )
        texts = [row.tobytes().split(b"\0")[0].decode(errors="surrogateescape") for row in rows]
        return np.array(texts, object).reshape(shape)
