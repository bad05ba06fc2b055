"""Runs ONNX Runtime for `onnxcc verify --reference onnxruntime`.

The arguments are the model and then triples: `input NAME RAW_FILE:DIMS`, `const NAME FILE_OR_NUMBERS`
and `output NAME PB_FILE`.
"""

import re
import sys
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import onnx
    import onnxruntime
except ImportError as error:
    sys.exit(f"{error}\n  install it with: {sys.executable} -m pip install onnx onnxruntime")


def read_input(text: str, declared: onnx.TypeProto.Tensor) -> Any:
    path, dims = text.rsplit(":", 1)
    tensor = onnx.TensorProto(data_type=declared.elem_type, raw_data=Path(path).read_bytes())
    tensor.dims.extend(int(dim) for dim in dims.split(",") if dim)
    return onnx.numpy_helper.to_array(tensor)


def read_constant(text: str, declared: onnx.TypeProto.Tensor) -> Any:
    if text.endswith(".pb"):
        return onnx.numpy_helper.to_array(onnx.load_tensor(text))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    if text.endswith(".npy"):
        return np.load(text).astype(dtype)
    words = re.findall(r"[^\s,\[\]]+", text.replace("true", "1").replace("false", "0"))
    numbers = np.array([float(word) for word in words]).astype(dtype)
    shape = [dim.dim_value or -1 for dim in declared.shape.dim]
    return np.full([abs(dim) for dim in shape], numbers[0]) if numbers.size == 1 else numbers.reshape(shape)


def as_tensor(value: Any) -> onnx.TensorProto:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):  # A ZipMap.
        value = np.array([list(row.values()) for row in value], np.float32)
    if not isinstance(value, np.ndarray):
        sys.exit("an output is a sequence or an optional; give its golden data instead")
    return onnx.numpy_helper.from_array(value)


def main(path: str, *words: str) -> None:
    triples = list(zip(words[0::3], words[1::3], words[2::3], strict=True))
    model = onnx.load(path)
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    readers = {"input": read_input, "const": read_constant}
    feeds = {name: readers[role](text, declared[name]) for role, name, text in triples if role in readers}
    outputs = {name: text for role, name, text in triples if role == "output"}
    present = {value.name for value in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name not in present)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    for file, value in zip(outputs.values(), session.run(list(outputs), feeds), strict=True):
        onnx.save_tensor(as_tensor(value), file)


if __name__ == "__main__":
    sys.tracebacklimit = 0
    main(*sys.argv[1:])
