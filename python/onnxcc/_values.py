"""ONNX values between Python and the files and JSON of `onnxcc run`."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnxcc._command import ask
from onnxcc._elements import as_array, from_raw, to_raw


def as_list(inputs: Any) -> Sequence[Any] | Mapping[str, Any]:
    """One array is the only input, not a list of its rows."""
    return [inputs] if isinstance(inputs, np.ndarray) else inputs


def in_order(names: Sequence[str], values: Sequence[Any] | Mapping[str, Any]) -> list[Any]:
    """Takes one value for each of `names`, by position or by name."""
    if len(values) != len(names) or (isinstance(values, Mapping) and set(values) != set(names)):
        raise TypeError(f"the model takes the inputs {list(names)}")
    return [values[name] for name in names] if isinstance(values, Mapping) else list(values)


def _to_tensor(value: Any, elem_type: int, name: str) -> onnx.TensorProto:
    array = as_array(value, elem_type, name)
    if elem_type == onnx.TensorProto.STRING:
        return onnx.numpy_helper.from_array(array, name)
    raw = to_raw(elem_type, array).tobytes()
    return onnx.TensorProto(name=name, data_type=elem_type, dims=array.shape, raw_data=raw)


def _to_proto(value: Any, declared: onnx.TypeProto, name: str) -> Any:
    if declared.HasField("sequence_type"):
        items = [_to_proto(item, declared.sequence_type.elem_type, name) for item in value]
        return onnx.SequenceProto(name=name, elem_type=onnx.SequenceProto.TENSOR, tensor_values=items)
    if not declared.HasField("optional_type"):
        return _to_tensor(value, declared.tensor_type.elem_type, name)
    if value is None:
        return onnx.OptionalProto(name=name)
    item = _to_proto(value, declared.optional_type.elem_type, name)
    if isinstance(item, onnx.SequenceProto):
        return onnx.OptionalProto(name=name, elem_type=onnx.OptionalProto.SEQUENCE, sequence_value=item)
    return onnx.OptionalProto(name=name, elem_type=onnx.OptionalProto.TENSOR, tensor_value=item)


def _declared_inputs(model: Path) -> dict[str, onnx.TypeProto]:
    try:
        graph = onnx.load(model, load_external_data=False).graph
    except Exception:
        # Unless the file is TFLite, this raises an Error that says what it is.
        ports = ask("inspect", model, [])["inputs"]
        return {
            port["name"]: onnx.helper.make_tensor_type_proto(port["elem_type"], None)
            for port in ports
            if not port.get("state")
        }
    weights = {tensor.name for tensor in graph.initializer}
    return {value.name: value.type for value in graph.input if value.name not in weights}


def write_inputs(model: Path, inputs: Sequence[Any] | Mapping[str, Any], folder: Path) -> Path:
    """Writes `inputs` as the .pb files of a new data set `folder`, and returns that."""
    declared = _declared_inputs(model)
    folder.mkdir()
    for k, (name, value) in enumerate(zip(declared, in_order(list(declared), inputs), strict=True)):
        (folder / f"input_{k}.pb").write_bytes(_to_proto(value, declared[name], name).SerializeToString())
    return folder


def from_json(value: dict[str, Any]) -> Any:
    """Decodes an output of `onnxcc run --json`."""
    if "sequence" in value:
        return [from_json(item) for item in value["sequence"]]
    if "optional" in value:
        return from_json(value["optional"][0]) if value["optional"] else None
    if "strings" in value:
        return np.array(value["strings"], dtype=object).reshape(value["shape"])
    raw = np.frombuffer(base64.b64decode(value["raw_data"]), np.uint8).copy()
    return from_raw(value["elem_type"], value["shape"], raw)
