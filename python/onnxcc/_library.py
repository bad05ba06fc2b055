"""The generated code as a shared library in this process."""

import ctypes
import math
import os
import re
import shlex
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from onnxcc._command import Error, call
from onnxcc._compile import Compiled, Port
from onnxcc._values import as_array, from_raw, in_order

ALIGNMENT = 64
UNSUPPORTED, TOOL_FAILED = 4, 6


def _buffer(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


def _is_packed(port: Port) -> bool:
    return re.match(r"[iuf][24]\D", port.type) is not None


class Library:
    """Call it with the inputs, in order or by name, for the list of outputs. Threads may share it."""

    def __init__(self, compiled: Compiled, cc: str | None = None) -> None:
        self._compiled = compiled
        self._sizes: list[str] = compiled.report["sizes"]
        for port in compiled.inputs + compiled.outputs:
            if any(isinstance(dim, str) and dim not in self._sizes for dim in port.shape):
                raise Error(
                    f"'{port.name}' is {port.type}: fix its dimensions, or use onnxcc.run", UNSUPPORTED
                )
        if "_OUTPUT0_OFFSET" in compiled.header:
            raise Error("code that was compiled with --io arena cannot be loaded", UNSUPPORTED)
        if compiled.report["pools"]:
            raise Error("code that was compiled with --pool cannot be loaded", UNSUPPORTED)

        command = shlex.split(cc or f"{os.environ.get('CC', 'cc')} -O2 {compiled.report['c_flags']}")
        with tempfile.TemporaryDirectory() as folder:
            compiled.save(folder)
            library = Path(folder, "model.so")
            try:
                call([*command, "-shared", "-fPIC", Path(folder, f"{compiled.name}.c"), "-lm", "-o", library])
            except (Error, OSError) as error:
                raise Error(f"{command[0]} failed: {error}", TOOL_FAILED) from None
            self._run = ctypes.CDLL(str(library))[compiled.report["prefix"] + "_run"]

    def __call__(self, /, *values: ArrayLike, **named: ArrayLike) -> list[NDArray[Any]]:
        if values and named:
            raise TypeError("give the inputs either in order or by name")
        ports = self._compiled.inputs
        sizes: dict[int | str, int] = {}
        given = in_order([port.name for port in ports], named or values)
        inputs = [self._input(port, value, sizes) for port, value in zip(ports, given, strict=True)]
        shapes = [[int(sizes.get(dim, dim)) for dim in port.shape] for port in self._compiled.outputs]
        outputs = [
            np.empty(shape, onnx.helper.tensor_dtype_to_np_dtype(port.elem_type))
            for port, shape in zip(self._compiled.outputs, shapes, strict=True)
        ]
        arena = _buffer(self._compiled.arena_bytes)
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (arena, *inputs, *outputs)]
        if code := self._run(
            pointers[0], *(ctypes.c_int32(sizes[name]) for name in self._sizes), *pointers[1:]
        ):
            name = re.search(rf"(\w+_ERR_\w+)\W+{code}\b", self._compiled.header)
            raise Error(f"the generated code returned {name[1] if name else code}", UNSUPPORTED)
        return [
            self._output(port, array) for port, array in zip(self._compiled.outputs, outputs, strict=True)
        ]

    @staticmethod
    def _input(port: Port, value: ArrayLike, sizes: dict[int | str, int]) -> NDArray[Any]:
        """The elements as C takes them. Notes in `sizes` the dimensions that `value` decides."""
        array = as_array(value, port.elem_type, port.name)
        if array.ndim != len(port.shape) or any(
            size != (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
            for dim, size in zip(port.shape, array.shape, strict=True)
        ):
            raise ValueError(f"input '{port.name}' is {port.type}, not of shape {list(array.shape)}")
        if _is_packed(port):
            return np.frombuffer(onnx.numpy_helper.from_array(array).raw_data, np.uint8)
        return np.require(array, requirements=["C", "A"])

    @staticmethod
    def _output(port: Port, array: NDArray[Any]) -> NDArray[Any]:
        if not _is_packed(port):
            return array
        size = math.ceil(array.size * int(port.type[1]) / 8)
        return from_raw(port.elem_type, array.shape, array.tobytes()[:size])
