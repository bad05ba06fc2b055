"""The generated code as a shared library in this process. Its calls follow the report's `signature`."""

import ctypes
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxcc._build import build_library
from onnxcc._command import Error
from onnxcc._compile import Compiled, Port
from onnxcc._elements import as_array, from_raw, raw_size, to_raw
from onnxcc._values import in_order

ALIGNMENT = 64
UNSUPPORTED = 4

Bytes = NDArray[np.uint8]
RowReader = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32, ctypes.c_void_p)


def _buffer(size: int) -> Bytes:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def _address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _row_reader(image: Bytes, port: Port, axis: int) -> Any:
    """The C function that hands the rows of a whole image to a run."""
    planes, height = math.prod(map(int, port.shape[:axis])), int(port.shape[axis])
    rows = np.ascontiguousarray(image.reshape(planes, height, -1).swapaxes(0, 1))

    def read(_context: int, first: int, count: int, to: int) -> int:
        ctypes.memmove(to, rows[first].ctypes.data, count * rows[0].nbytes)
        return 0

    return RowReader(read)


class Library:
    """Call it with the inputs, in order or by name, for the list of outputs.

    It holds the weights file, the prepared weights and the state. Threads may share one that has no state.
    """

    def __init__(self, compiled: Compiled, cc: str | None = None) -> None:
        self._compiled = compiled
        self._signature = compiled.report["signature"]
        self._sizes: list[str] = compiled.report["sizes"]
        for port in compiled.inputs + compiled.outputs:
            if any(isinstance(dim, str) and dim not in self._sizes for dim in port.shape):
                raise Error(
                    f"'{port.name}' is {port.type}: fix its dimensions, or use onnxcc.run", UNSUPPORTED
                )

        self._library = build_library(compiled, cc)
        self._weights = _buffer(len(compiled.weights or b""))
        self._weights[:] = np.frombuffer(compiled.weights or b"", np.uint8)
        self._prepared = _buffer(compiled.report["prepared_bytes"])
        self._state = _buffer(compiled.report["state_bytes"])
        self._fixed_arguments = {
            "weights": [_address(self._weights)],
            "weights_bytes": [ctypes.c_size_t(self._weights.size)],
            "prepared": [_address(self._prepared)],
            "state": [_address(self._state)],
        }
        self._idle_arenas: list[list[Bytes]] = []
        self.reset()
        self.prepare({})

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
        ports = self._compiled.replaceable
        if unknown := set(weights) - {port.name for port in ports}:
            raise ValueError(f"not compiled as replaceable: {', '.join(sorted(unknown))}")
        if not ports:
            return
        given = {
            port.name: self._input(port, weights[port.name], {}) for port in ports if port.name in weights
        }
        pointers = []
        for port, getter in zip(ports, self._signature["initial"], strict=True):
            initial = ctypes.CFUNCTYPE(ctypes.c_void_p)((getter["name"], self._library))
            pointers.append(_address(given[port.name]) if port.name in given else ctypes.c_void_p(initial()))
        with self._arenas() as arenas:
            self._check(self._call("prepare", arenas, replaceable=pointers))

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> list[NDArray[Any]]:
        if values and named:
            raise TypeError("give the inputs either in order or by name")
        ports = {k: port for k, port in enumerate(self._compiled.inputs) if not port.state}
        results = {k: port for k, port in enumerate(self._compiled.outputs) if not port.state}
        sizes: dict[int | str, int] = {}
        given = in_order([port.name for port in ports.values()], named or values)
        inputs = {k: self._input(ports[k], value, sizes) for k, value in zip(ports, given, strict=True)}
        shapes = {k: [int(sizes.get(dim, dim)) for dim in port.shape] for k, port in results.items()}
        outputs = {k: _buffer(raw_size(port.elem_type, shapes[k])) for k, port in results.items()}
        self._run([sizes[name] for name in self._sizes], inputs, outputs)
        return [from_raw(port.elem_type, shapes[k], outputs[k]) for k, port in results.items()]

    def _run(self, sizes: Sequence[int], inputs: Mapping[int, Bytes], outputs: Mapping[int, Bytes]) -> None:
        """`inputs` and `outputs` are by their ports' numbers."""
        readers = {
            k: _row_reader(inputs[k], self._compiled.inputs[k], where["axis"])
            for k, where in enumerate(self._signature["inputs"])
            if where["place"] == "rows"
        }
        with self._arenas() as arenas:
            for raw, place in self._in_arenas("inputs", inputs, arenas):
                # An input past its bound is cut short here, and the run refuses its size.
                place[:] = raw[: place.size]
            code = self._call(
                "run",
                arenas,
                size=[ctypes.c_int32(size) for size in sizes],
                input={k: _address(raw) for k, raw in inputs.items()},
                row_reader=readers,
                context=dict.fromkeys(readers),
                output={k: _address(raw) for k, raw in outputs.items()},
            )
            self._check(code)
            for raw, place in self._in_arenas("outputs", outputs, arenas):
                raw[:] = place

    def _in_arenas(
        self, side: str, ports: Mapping[int, Bytes], arenas: Sequence[Bytes]
    ) -> Iterator[tuple[Bytes, Bytes]]:
        """Those of `ports` that lie in an arena, each with its place there."""
        for k, raw in ports.items():
            where = self._signature[side][k]
            if where["place"] == "arena":
                yield raw, arenas[where["arena"]][where["offset"] :][: raw.size]

    @contextmanager
    def _arenas(self) -> Iterator[list[Bytes]]:
        """Arenas that no other thread is using. They are kept, since fresh pages cost a fault each."""
        try:
            arenas = self._idle_arenas.pop()
        except IndexError:
            report = self._compiled.report
            arenas = [_buffer(pool["arena_bytes"]) for pool in report["pools"] or [report]]
        try:
            yield arenas
        finally:
            self._idle_arenas.append(arenas)

    def _call(self, name: str, arenas: Sequence[Bytes] = (), **by_role: Any) -> int:
        """Calls a function of the signature. Each keyword is a role, and gives its arguments by index."""
        by_role |= self._fixed_arguments
        by_role["arena"] = [_address(arena) for arena in arenas]
        function = self._signature[name]
        arguments = [by_role[parameter["role"]][parameter["index"]] for parameter in function["parameters"]]
        return int(self._library[function["name"]](*arguments))

    def _check(self, code: int) -> None:
        if code:
            names = {value: name for name, value in self._signature["errors"].items()}
            raise Error(f"the generated code returned {names.get(code, code)}", UNSUPPORTED)

    @staticmethod
    def _input(port: Port, value: ArrayLike, sizes: dict[int | str, int]) -> Bytes:
        """The elements as C takes them. Notes in `sizes` the dimensions that `value` decides."""
        array = as_array(value, port.elem_type, port.name)
        if array.ndim != len(port.shape) or any(
            size != (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
            for dim, size in zip(port.shape, array.shape, strict=True)
        ):
            raise ValueError(f"input '{port.name}' is {port.type}, not of shape {list(array.shape)}")
        return to_raw(port.elem_type, array)
