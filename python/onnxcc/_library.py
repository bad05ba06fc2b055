"""The generated code as a shared library in this process."""

import ctypes
import re
from collections.abc import Mapping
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


def _buffer(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def _address(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


class Library:
    """Call it with the inputs, in order or by name, for the list of outputs.

    It holds the weights file, the prepared weights and the state. Threads may share one that has no state.
    """

    def __init__(self, compiled: Compiled, cc: str | None = None) -> None:
        self._compiled = compiled
        self._sizes: list[str] = compiled.report["sizes"]
        for port in compiled.inputs + compiled.outputs:
            if any(isinstance(dim, str) and dim not in self._sizes for dim in port.shape):
                raise Error(
                    f"'{port.name}' is {port.type}: fix its dimensions, or use onnxcc.run", UNSUPPORTED
                )
        if re.search(r"^#define \w+PUT\d+_OFFSET", compiled.header, re.M):
            raise Error("code that was compiled with --io arena cannot be loaded", UNSUPPORTED)
        if compiled.report["pools"]:
            raise Error("code that was compiled with --pool cannot be loaded", UNSUPPORTED)

        self._library = build_library(compiled, cc)
        self._weights = _buffer(len(compiled.weights or b""))
        self._weights[:] = np.frombuffer(compiled.weights or b"", np.uint8)
        self._prepared = _buffer(compiled.report["prepared_bytes"])
        self._state = _buffer(compiled.report["state_bytes"])
        self._has_state = any(port.state for port in compiled.inputs)
        self.reset()
        if compiled.replaceable:
            self.prepare({})

    def reset(self) -> None:
        """Starts a new stream, whose random operators draw as with the seed 0."""
        if self._has_state:
            self._library[self._compiled.report["prefix"] + "_reset"](_address(self._state))

    def seed(self, seed: int) -> None:
        """Restarts the generator of the random operators from a 64-bit seed. Other state stays as it is."""
        if not 0 <= seed < 2**64:
            raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
        if function := getattr(self._library, self._compiled.report["prefix"] + "_seed", None):
            function(_address(self._state), ctypes.c_uint64(seed))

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
        getters = re.findall(r"^const \w+ \*(\w+)\(void\);", self._compiled.header, re.M)
        for port, getter in zip(ports, getters, strict=True):
            initial = ctypes.CFUNCTYPE(ctypes.c_void_p)((getter, self._library))
            pointers.append(_address(given[port.name]) if port.name in given else ctypes.c_void_p(initial()))
        self._call("_prepare", pointers)

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> list[NDArray[Any]]:
        if values and named:
            raise TypeError("give the inputs either in order or by name")
        ports = [port for port in self._compiled.inputs if not port.state]
        results = [port for port in self._compiled.outputs if not port.state]
        sizes: dict[int | str, int] = {}
        given = in_order([port.name for port in ports], named or values)
        inputs = [self._input(port, value, sizes) for port, value in zip(ports, given, strict=True)]
        shapes = [[int(sizes.get(dim, dim)) for dim in port.shape] for port in results]
        outputs = [_buffer(raw_size(port.elem_type, s)) for port, s in zip(results, shapes, strict=True)]
        arguments: list[Any] = [_address(self._state)] if self._has_state else []
        arguments += [ctypes.c_int32(sizes[name]) for name in self._sizes]
        self._call("_run", [*arguments, *map(_address, inputs + outputs)])
        return [
            from_raw(port.elem_type, s, raw) for port, s, raw in zip(results, shapes, outputs, strict=True)
        ]

    def _call(self, function: str, own: list[Any]) -> None:
        """Calls NAME_run or NAME_prepare, which start with the same parameters."""
        arena = _buffer(self._compiled.arena_bytes)
        arguments: list[Any] = [_address(arena)]
        if self._compiled.weights is not None:
            arguments += [_address(self._weights), ctypes.c_size_t(self._weights.size)]
        if self._compiled.replaceable:
            arguments.append(_address(self._prepared))
        if code := self._library[self._compiled.report["prefix"] + function](*arguments, *own):
            name = re.search(rf"(\w+_ERR_\w+)\W+{code}\b", self._compiled.header)
            raise Error(f"the generated code returned {name[1] if name else code}", UNSUPPORTED)

    @staticmethod
    def _input(port: Port, value: ArrayLike, sizes: dict[int | str, int]) -> NDArray[Any]:
        """The elements as C takes them. Notes in `sizes` the dimensions that `value` decides."""
        array = as_array(value, port.elem_type, port.name)
        if array.ndim != len(port.shape) or any(
            size != (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
            for dim, size in zip(port.shape, array.shape, strict=True)
        ):
            raise ValueError(f"input '{port.name}' is {port.type}, not of shape {list(array.shape)}")
        return to_raw(port.elem_type, array)
