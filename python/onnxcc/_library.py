"""The generated code as a shared library in this process. Its calls follow the report's `signature`.

A call takes one of two paths. If every input is a contiguous array of the right type and every output a plain
tensor, their memory goes straight to the C, and all that follows from their shapes is cached. Any other call
converts each value to the bytes of its ports and back, through `_forms`.
"""

import ctypes
import math
import mmap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onnxcc._command import UNSUPPORTED, Error
from onnxcc._elements import as_array, dtype_of, from_raw, is_packed, raw_size, to_raw
from onnxcc._forms import Form, Sizes
from onnxcc._memory import Bytes, address, aligned, allocator, buffer, view_of
from onnxcc._ports import Port, ports_of
from onnxcc._values import in_order

MAX_CACHED_SHAPES = 4096

RowReader = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32, ctypes.c_void_p)


def _row_reader(image: Bytes, port: Port, axis: int) -> Any:
    """The C function that hands the rows of a whole image to a run."""
    planes, height = math.prod(map(int, port.shape[:axis])), int(port.shape[axis])
    rows = np.ascontiguousarray(image.reshape(planes, height, -1).swapaxes(0, 1))

    def read(_context: int, first: int, count: int, to: int) -> int:
        ctypes.memmove(to, rows[first].ctypes.data, count * rows[0].nbytes)
        return 0

    return RowReader(read)


class Value:
    """An input or an output of the model, and the ports that carry it."""

    def __init__(self, report: Mapping[str, Any]) -> None:
        self.name: str = report["name"]
        self.port: int = report["port"]
        self.form = Form(report["form"])
        self.keys: list[str] = report.get("keys", [])

    def checked(self, item: Any, sizes: Sizes) -> Any:
        """A dictionary becomes the row that the model's DictVectorizer would make of it."""
        if self.keys and isinstance(item, Mapping):
            given = {str(key): value for key, value in item.items()}
            item = [[given.get(key, "" if self.form.kind == "strings" else 0) for key in self.keys]]
        return self.form.checked(item, self.name, sizes)


def _without_states(values: Sequence[Mapping[str, Any]], ports: Sequence[Port]) -> list[Value]:
    return [Value(value) for value in values if not ports[value["port"]].state]


class _Workspace(NamedTuple):
    """The memory that one run needs for itself, so that threads can run side by side."""

    arenas: list[Bytes]
    leading_arguments: list[Any]  # Those of the run function that come before the sizes.


class Library:
    """Call it with the inputs, in order or by name, for the list of outputs.

    It holds the weights file, the prepared weights and the state. Threads may share one that has no state.
    """

    def __init__(
        self, report: Mapping[str, Any], library: ctypes.CDLL, weights: bytes | mmap.mmap | None
    ) -> None:
        self._report, self._library = report, library
        signature = self._signature = report["signature"]
        self._ports = {role: ports_of(report, role) for role in ("inputs", "outputs", "replaceable")}
        self._inputs = _without_states(signature["input_values"], self._ports["inputs"])
        self._outputs = _without_states(signature["output_values"], self._ports["outputs"])
        self._names = [value.name for value in self._inputs]

        self._weights = aligned(weights or b"")
        self._prepared = buffer(report["prepared_bytes"])
        self._state = buffer(report["state_bytes"])
        self._state.fill(0)  # The pages of a large cache are then there before the first call.
        self._length_names = [report["sizes"][k] for k in signature["lengths"]]
        # The state starts with the length of each cache.
        self._lengths = self._state[: 4 * len(self._length_names)].view(np.int32)
        self._fixed_arguments = {
            "weights": [address(self._weights)],
            "weights_bytes": [ctypes.c_size_t(self._weights.size)],
            "prepared": [address(self._prepared)],
            "state": [address(self._state)],
        }
        # Workspaces are used again, because each fresh page would cost a fault.
        self._idle_workspaces: list[_Workspace] = []
        self._run = library[signature["run"]["name"]]
        self._plans: dict[Any, Any] = {}
        self._plain_types = self._find_plain_types()
        self.reset()
        self.prepare({})

    @property
    def lengths(self) -> dict[str, int]:
        """How many positions the caches hold, by the name of their dimension."""
        return dict(zip(self._length_names, self._lengths.tolist(), strict=True))

    def reset(self) -> None:
        """Starts a new stream, whose random operators draw as with the seed 0."""
        if self._signature["reset"]:
            self._call("reset")

    def seed(self, seed: int) -> None:
        """Restarts the generator of the random operators from a 64-bit seed. Other state stays as it is."""
        if not 0 <= seed < 2**64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        if self._signature["seed"]:
            self._call("seed", seed=[ctypes.c_uint64(seed)])

    def prepare(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replaces weights by name. Those that are left out get their value in the model."""
        ports = self._ports["replaceable"]
        if unknown := set(weights) - {port.name for port in ports}:
            raise ValueError(f"not compiled as replaceable: {', '.join(sorted(unknown))}")
        if not ports:
            return
        given = {port.name: self._weight(port, weights[port.name]) for port in ports if port.name in weights}
        pointers = []
        for port, getter in zip(ports, self._signature["initial"], strict=True):
            initial = ctypes.CFUNCTYPE(ctypes.c_void_p)((getter["name"], self._library))
            pointers.append(address(given[port.name]) if port.name in given else ctypes.c_void_p(initial()))
        workspace = self._take_workspace()
        code = self._call("prepare", workspace.arenas, replaceable=pointers)
        self._idle_workspaces.append(workspace)
        self._check(code)

    def __call__(self, /, *values: Any, **named: Any) -> list[Any]:
        if named and values:
            raise TypeError("give the inputs either in order or by name")
        given = in_order(self._names, named) if named else values
        types = self._plain_types
        if types is None or len(given) != len(types):
            return self._call_with_any_values(given)

        # What follows is all that a call costs beyond the C, so it makes no call that it can avoid.
        pointers, shapes = [], []
        for array, dtype in zip(given, types, strict=False):
            if type(array) is not np.ndarray or array.dtype is not dtype:
                return self._call_with_any_values(given)
            flags = array.flags
            if not (flags.c_contiguous and flags.aligned):
                return self._call_with_any_values(given)
            pointers.append(view_of(array) if flags.writeable else address(array))
            shapes.append(array.shape)
        key = (self._lengths.tobytes(), *shapes) if self._length_names else tuple(shapes)
        sizes, results = self._plans.get(key) or self._plan(key, given)
        outputs = [allocate(shape, dtype) for allocate, shape, dtype in results]
        workspace = self._take_workspace()
        code = self._run(*workspace.leading_arguments, *sizes, *pointers, *map(view_of, outputs))
        self._idle_workspaces.append(workspace)
        if code:
            self._check(code)
        return outputs

    def _find_plain_types(self) -> list[np.dtype[Any]] | None:
        """The types of the inputs if the model can take the direct path, and else None."""
        for side, values in (("inputs", self._inputs), ("outputs", self._outputs)):
            for value in values:
                is_parameter = self._signature[side][value.port]["place"] == "parameter"
                is_array = value.form.is_plain and dtype_of(value.form.elem_type).isbuiltin == 1
                if not (is_parameter and is_array):
                    return None
        return [dtype_of(value.form.elem_type) for value in self._inputs]

    def _plan(self, key: Any, given: Sequence[Any]) -> Any:
        """The sizes of a run on plain arrays of these shapes, and how to make its outputs."""
        sizes = self._checked(given)[1]
        parameters = self._signature["run"]["parameters"]
        passed = [sizes[self._report["sizes"][p["index"]]] for p in parameters if p["role"] == "size"]
        results = [(value.form.shape(sizes), dtype_of(value.form.elem_type)) for value in self._outputs]
        if len(self._plans) >= MAX_CACHED_SHAPES:
            self._plans.clear()
        plan = self._plans[key] = (
            passed,
            [(allocator(shape, dtype), shape, dtype) for shape, dtype in results],
        )
        return plan

    def _checked(self, given: Sequence[Any]) -> tuple[list[Any], Sizes]:
        """Converts and checks the inputs, and returns them with the run-time sizes that they imply."""
        sizes = self.lengths
        values = [
            value.checked(item, sizes)
            for value, item in zip(self._inputs, in_order(self._names, given), strict=True)
        ]
        for name, (least, most) in zip(self._report["sizes"], self._signature["size_ranges"], strict=True):
            # A size that no input shows is that of an absent optional, or of a state alone.
            if not least <= sizes.setdefault(name, least) <= most:
                errors = self._signature["errors"]
                self._check(next(code for macro, code in errors.items() if macro.endswith("_SIZE")))
        return values, sizes

    def _call_with_any_values(self, given: Sequence[Any]) -> list[Any]:
        values, sizes = self._checked(given)
        inputs = {}
        for value, item in zip(self._inputs, values, strict=True):
            parts = [item] if value.form.is_plain else value.form.blank(sizes)
            if not value.form.is_plain:
                value.form.store(item, parts, value.name)
            for k, part in enumerate(parts, value.port):
                inputs[k] = to_raw(self._ports["inputs"][k].elem_type, part)
        blanks = [value.form.blank(sizes) for value in self._outputs]
        outputs = {}
        for value, parts in zip(self._outputs, blanks, strict=True):
            for k, part in enumerate(parts, value.port):
                elem_type = self._ports["outputs"][k].elem_type
                outputs[k] = (
                    buffer(raw_size(elem_type, part.shape))
                    if is_packed(elem_type)
                    else to_raw(elem_type, part)
                )
        self._run_on_ports([sizes[name] for name in self._report["sizes"]], inputs, outputs)
        results = []
        for value, parts in zip(self._outputs, blanks, strict=True):
            filled = [
                from_raw(self._ports["outputs"][k].elem_type, part.shape, outputs[k])
                for k, part in enumerate(parts, value.port)
            ]
            results.append(filled[0] if value.form.is_plain else value.form.load(filled, sizes))
        return results

    def _run_on_ports(
        self, sizes: Sequence[int], inputs: Mapping[int, Bytes], outputs: Mapping[int, Bytes]
    ) -> None:
        """`inputs` and `outputs` are by their ports' numbers."""
        readers = {
            k: _row_reader(inputs[k], self._ports["inputs"][k], where["axis"])
            for k, where in enumerate(self._signature["inputs"])
            if where["place"] == "rows"
        }
        workspace = self._take_workspace()
        arenas = workspace.arenas
        for raw, place in self._in_arenas("inputs", inputs, arenas):
            place[:] = raw
        code = self._call(
            "run",
            arenas,
            size=[ctypes.c_int32(size) for size in sizes],
            input={k: address(raw) for k, raw in inputs.items()},
            row_reader=readers,
            context=dict.fromkeys(readers),
            output={k: address(raw) for k, raw in outputs.items()},
        )
        for raw, place in self._in_arenas("outputs", outputs, arenas):
            raw[:] = place
        self._idle_workspaces.append(workspace)
        self._check(code)

    def _in_arenas(
        self, side: str, ports: Mapping[int, Bytes], arenas: Sequence[Bytes]
    ) -> list[tuple[Bytes, Bytes]]:
        """Those of `ports` that lie in an arena, each with its place there."""
        places = [(raw, self._signature[side][k]) for k, raw in ports.items()]
        return [
            (raw, arenas[at["arena"]][at["offset"] :][: raw.size])
            for raw, at in places
            if at["place"] == "arena"
        ]

    def _take_workspace(self) -> _Workspace:
        try:
            return self._idle_workspaces.pop()
        except IndexError:
            arenas = [buffer(pool["arena_bytes"]) for pool in self._report["pools"] or [self._report]]
        by_role: dict[str, Any] = {**self._fixed_arguments, "arena": [address(arena) for arena in arenas]}
        parameters = self._signature["run"]["parameters"]
        return _Workspace(
            arenas, [by_role[p["role"]][p["index"]] for p in parameters if p["role"] in by_role]
        )

    def _call(self, name: str, arenas: Sequence[Bytes] = (), **by_role: Any) -> int:
        """Calls a function of the signature. Each keyword is a role, and gives its arguments by index."""
        by_role |= self._fixed_arguments
        by_role["arena"] = [address(arena) for arena in arenas]
        function = self._signature[name]
        arguments = [by_role[parameter["role"]][parameter["index"]] for parameter in function["parameters"]]
        return int(self._library[function["name"]](*arguments))

    def _check(self, code: int) -> None:
        if code:
            names = {value: name for name, value in self._signature["errors"].items()}
            raise Error(f"the generated code returned {names.get(code, code)}", UNSUPPORTED)

    @staticmethod
    def _weight(port: Port, value: ArrayLike) -> Bytes:
        array = as_array(value, port.elem_type, port.name)
        if list(array.shape) != port.shape:
            raise ValueError(f"input '{port.name}' is {port.type}, not of shape {list(array.shape)}")
        return to_raw(port.elem_type, array)
