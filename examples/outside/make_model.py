"""Writes model.onnx: the digit classifier behind an operator of our own, which removes faint marks."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

HERE = Path(__file__).parent

model = onnx.load(HERE / "../../models/digits_f32/model.onnx")
model.graph.node[0].input[0] = "clean"
model.graph.node.insert(0, helper.make_node("Denoise", ["image"], ["clean"], domain="com.acme", floor=0.2))
model.graph.value_info.append(helper.make_tensor_value_info("clean", TensorProto.FLOAT, [1, 1, 8, 8]))
model.opset_import.append(helper.make_opsetid("com.acme", 1))
onnx.checker.check_model(model)
onnx.save(model, HERE / "model.onnx")
