"""Runs ONNX Runtime for `onnxcc verify --reference onnxruntime`.

The arguments are the model and then triples: `input NAME RAW_FILE:DIMS`, `strings NAME FILE`
and `output NAME PB_FILE`.
"""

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


def read_strings(path: str) -> Any:
    return np.load(path) if path.endswith(".npy") else onnx.numpy_helper.to_array(onnx.load_tensor(path))


def load_external_data(message: Any, folder: Path) -> None:
    """onnxcc has checked the locations, and unlike `onnx.load` it takes the links of a Hugging Face cache."""
    if not isinstance(message, onnx.TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for item in [value] if hasattr(value, "ListFields") else value:
                    load_external_data(item, folder)
    elif onnx.external_data_helper.uses_external_data(message):
        where = onnx.external_data_helper.ExternalDataInfo(message)
        with (folder / where.location).open("rb") as file:
            file.seek(where.offset or 0)
            message.raw_data = file.read(where.length or -1)
        message.ClearField("external_data")
        message.ClearField("data_location")


def as_tensor(value: Any) -> onnx.TensorProto:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):  # A ZipMap.
        value = np.array([list(row.values()) for row in value], np.float32)
    if not isinstance(value, np.ndarray):
        sys.exit("an output is a sequence or an optional; give its golden data instead")
    return onnx.numpy_helper.from_array(value)


def main(path: str, *words: str) -> None:
    triples = list(zip(words[0::3], words[1::3], words[2::3], strict=True))
    model = onnx.load(path, load_external_data=False)
    load_external_data(model, Path(path).parent)
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    feeds = {name: read_input(text, declared[name]) for role, name, text in triples if role == "input"}
    feeds |= {name: read_strings(text) for role, name, text in triples if role == "strings"}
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
