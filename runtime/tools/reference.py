"""Runs ONNX Runtime for `onnxcc verify --reference onnxruntime`.

The arguments are the model, a scratch folder, and then triples: `input NAME RAW_FILE:DIMS`,
`strings NAME FILE` and `output NAME PB_FILE`.
"""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

# ONNX Runtime reads this when it is loaded. Otherwise it would report on the model to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

try:
    import numpy as np
    import onnx
    import onnxruntime
except ImportError as error:
    sys.exit(f"{error}\n  install it with: {sys.executable} -m pip install onnx onnxruntime")

# ONNX Runtime's shape inference reads small tensors, but only from the model itself.
LARGEST_INLINE_BYTES = 1024
CHUNK_BYTES = 1 << 24
PAGE_BYTES = 4096


def read_input(text: str, declared: onnx.TypeProto.Tensor) -> Any:
    path, dims = text.rsplit(":", 1)
    tensor = onnx.TensorProto(data_type=declared.elem_type, raw_data=Path(path).read_bytes())
    tensor.dims.extend(int(dim) for dim in dims.split(",") if dim)
    return onnx.numpy_helper.to_array(tensor)


def read_strings(path: str) -> Any:
    return np.load(path) if path.endswith(".npy") else onnx.numpy_helper.to_array(onnx.load_tensor(path))


def external_tensors(message: Any) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        if onnx.external_data_helper.uses_external_data(message):
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from external_tensors(item)


def byte_size(tensor: onnx.TensorProto) -> int:
    """Follows from the shape, since the length of external data is optional."""
    packed_bits = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2}
    bits = packed_bits.get(onnx.TensorProto.DataType.Name(tensor.data_type))
    if bits is None:
        bits = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return (math.prod(tensor.dims) * bits + 7) // 8


def move_external_data(tensor: onnx.TensorProto, folder: Path, weights: BinaryIO) -> None:
    """Copies the tensor's data from `folder` to `weights`, or into the tensor if it is small.

    The model cannot hold more than 2 GB itself. Nor can the data stay where it is: onnxcc has checked the
    locations, and unlike ONNX Runtime it takes the links of a Hugging Face cache.
    """
    where = {entry.key: entry.value for entry in tensor.external_data}
    size = byte_size(tensor)
    tensor.ClearField("external_data")
    with (folder / where["location"]).open("rb") as file:
        file.seek(int(where.get("offset", 0)))
        if size <= LARGEST_INLINE_BYTES:
            tensor.raw_data = file.read(size)
            tensor.ClearField("data_location")
            return
        weights.write(bytes(-weights.tell() % PAGE_BYTES))
        for key, value in (
            ("location", Path(weights.name).name),
            ("offset", weights.tell()),
            ("length", size),
        ):
            tensor.external_data.add(key=key, value=str(value))
        for start in range(0, size, CHUNK_BYTES):
            weights.write(file.read(min(CHUNK_BYTES, size - start)))


def as_tensor(value: Any) -> onnx.TensorProto:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):  # A ZipMap.
        value = np.array([list(row.values()) for row in value], np.float32)
    if not isinstance(value, np.ndarray):
        sys.exit("an output is a sequence or an optional; give its golden data instead")
    return onnx.numpy_helper.from_array(value)


def main(path: str, scratch: str, *words: str) -> None:
    triples = list(zip(words[0::3], words[1::3], words[2::3], strict=True))
    model = onnx.load(path, load_external_data=False)
    with Path(scratch, "weights").open("wb") as weights:
        for tensor in external_tensors(model):
            move_external_data(tensor, Path(path).parent, weights)
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    feeds = {name: read_input(text, declared[name]) for role, name, text in triples if role == "input"}
    feeds |= {name: read_strings(text) for role, name, text in triples if role == "strings"}
    outputs = {name: text for role, name, text in triples if role == "output"}
    present = {value.name for value in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name not in present)

    copy = Path(scratch, "model.onnx")
    copy.write_bytes(model.SerializeToString())

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(copy), options, ["CPUExecutionProvider"])
    for file, value in zip(outputs.values(), session.run(list(outputs), feeds), strict=True):
        onnx.save_tensor(as_tensor(value), file)


if __name__ == "__main__":
    sys.tracebacklimit = 0
    main(*sys.argv[1:])
