"""Writes .tflite files with LiteRT's own schema, and runs them in LiteRT, which is the oracle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import onnxcc

TYPES = {
    "f32": "FLOAT32", "f16": "FLOAT16", "i4": "INT4", "i8": "INT8", "u8": "UINT8", "i16": "INT16",
    "i32": "INT32", "u32": "UINT32", "i64": "INT64", "bool": "BOOL", "handle": "RESOURCE", "c64": "COMPLEX64",
}  # fmt: skip
NUMPY = {
    "f32": "f4", "f16": "f2", "i4": "i1", "i8": "i1", "u8": "u1", "i16": "i2", "i32": "i4", "u32": "u4",
    "i64": "i8", "bool": "?",
}  # fmt: skip


@dataclass(frozen=True)
class Kind:
    """An element type, with its quantisation."""

    name: str
    scale: float | Sequence[float] | None = None
    zero: int = 0
    axis: int = 0


F32, I32, I64, BOOL, HANDLE = (Kind(name) for name in ("f32", "i32", "i64", "bool", "handle"))


@dataclass(frozen=True)
class Tensor:
    number: int
    shape: tuple[int, ...]
    kind: Kind


class Graph:
    def __init__(self, model: "Model") -> None:
        self.model, self.number = model, len(model.table.subgraphs)
        self.table = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        model.table.subgraphs.append(self.table)

    def tensor(self, shape, kind=F32, **fields) -> Tensor:
        number = len(self.table.tensors)
        fields = {"name": f"t{number}", "type": getattr(schema.TensorType, TYPES[kind.name])} | fields
        table = schema.TensorT(shape=list(shape), **fields)
        if kind.scale is not None:
            scales = np.atleast_1d(kind.scale).tolist()
            table.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[kind.zero] * len(scales), quantizedDimension=kind.axis
            )
        self.table.tensors.append(table)
        return Tensor(number, tuple(shape), kind)

    def input(self, shape, kind=F32, values=None, **fields) -> Tensor:
        """`values` is the range from which its test data is drawn."""
        tensor = self.tensor(shape, kind, **fields)
        self.table.inputs.append(tensor.number)
        if self.number == 0:
            self.model.inputs.append((tensor, values))
        return tensor

    def constant(self, values, kind=I32) -> Tensor:
        array = np.asarray(values, NUMPY[kind.name])
        raw = array.reshape(-1).view(np.uint8)
        if kind.name == "i4":
            nibbles = np.append(raw & 15, np.uint8(0))
            raw = nibbles[:-1:2] | nibbles[1::2] << 4
        self.model.table.buffers.append(schema.BufferT(data=raw))
        return self.tensor(array.shape, kind, buffer=len(self.model.table.buffers) - 1)

    def weights(self, shape, kind=F32, values=None) -> Tensor:
        return self.constant(self.model.draw(shape, kind, values or WEIGHT_RANGES.get(kind.name)), kind)

    def op(self, name, inputs, outputs=(), options=None, version=1, custom=None, **fields) -> list[Tensor]:
        """An input that is no Tensor is an i32 constant, or None. An output is a Tensor or (shape, kind)."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        codes = self.model.table.operatorCodes
        codes.append(schema.OperatorCodeT(min(code, 127), name, version, code))
        results = [out if isinstance(out, Tensor) else self.tensor(*out) for out in outputs]
        numbers = [
            -1 if x is None else (x if isinstance(x, Tensor) else self.constant(x)).number for x in inputs
        ]
        table = schema.OperatorT(len(codes) - 1, numbers, [result.number for result in results], **fields)
        if options is not None:
            member = type(options).__name__.removesuffix("T")
            if hasattr(schema.BuiltinOptions, member):
                table.builtinOptionsType, table.builtinOptions = (
                    getattr(schema.BuiltinOptions, member),
                    options,
                )
            else:
                table.builtinOptions2Type, table.builtinOptions2 = (
                    getattr(schema.BuiltinOptions2, member),
                    options,
                )
        if custom is not None:
            table.customOptions = list(custom)
        self.table.operators.append(table)
        return results

    def one(self, name, inputs, shape=(), kind=F32, options=None, **more) -> Tensor:
        return self.op(name, inputs, [(shape, kind)], options, **more)[0]

    def output(self, *tensors: Tensor) -> None:
        self.table.outputs += [tensor.number for tensor in tensors]


WEIGHT_RANGES = {"f32": (-0.5, 0.5), "f16": (-0.5, 0.5), "i4": (-7, 7), "i8": (-127, 127)}


class Model:
    def __init__(self) -> None:
        self.table = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.inputs = []
        self.random = np.random.default_rng(0)
        self.main = Graph(self)

    def draw(self, shape, kind, values=None) -> np.ndarray:
        dtype = np.dtype(NUMPY[kind.name])
        if dtype.kind == "f":
            return np.asarray(self.random.uniform(*(values or (-3, 3)), shape), dtype)
        whole = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = values or (whole if dtype.itemsize <= 2 else (-20, 20))
        return np.asarray(self.random.integers(low, high, shape, endpoint=True)).astype(dtype)

    def frames(self, count: int) -> list[list[np.ndarray]]:
        return [[self.draw(x.shape, x.kind, values) for x, values in self.inputs] for _ in range(count)]

    def bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.table.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder: Path) -> Path:
        path = folder / "model.tflite"
        path.write_bytes(self.bytes())
        return path


def litert(model: Model, frames) -> list[list[np.ndarray]]:
    """The outputs of consecutive runs. Where the file leaves out the shape of a result, LiteRT infers it."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model.bytes(), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    results = []
    for frame in frames:
        for port, value in zip(interpreter.get_input_details(), frame, strict=True):
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        results.append([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    return results


def check(model: Model, steps: int = 1, options: Sequence[str] = (), count: int = 5) -> onnxcc.Compiled:
    """Quantised outputs may be `steps` away from LiteRT's."""
    compiled = onnxcc.compile(model.bytes(), options=["--verify-passes", *options])
    run, frames = compiled.load("cc -O1"), model.frames(count)
    ports = [port for port in compiled.outputs if not port.state]
    for frame, expected in zip(frames, litert(model, frames), strict=True):
        for port, got, want in zip(ports, run(*frame), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), port.name
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=2e-5, err_msg=port.name)
            else:
                allowed = steps if port.scale else 0
                np.testing.assert_allclose(got.astype(int), want.astype(int), atol=allowed, err_msg=port.name)
    return compiled
