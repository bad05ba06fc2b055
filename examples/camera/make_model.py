"""Writes model.onnx, which says in which third of a picture something red lies.

Like most exports from PyTorch, it takes normalised floats, with a plane for each colour.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

NETWORK = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_model.py">
finder (float[1, 3, 120, 160] image) => (float[1, 3] probabilities)
{
    colours = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(image, opponents)
    strong = Relu(colours)
    blobs = Conv<strides = [2, 2]>(strong, blur)
    thirds = MaxPool<kernel_shape = [29, 13], strides = [1, 13]>(blobs)
    scores = Flatten(thirds)
    probabilities = Softmax(scores)
}
"""

# Red against green, red against blue, and their opposites, each over 3x3 pixels.
opponents = np.array([[1, -1, 0], [1, 0, -1], [-1, 1, 0], [-1, 0, 1]])[:, :, None, None] * np.ones((3, 3)) / 9
blur = np.array([1, 1, -1, -1])[None, :, None, None] * np.ones((3, 3)) / 9
model = onnx.parser.parse_model(NETWORK)
for name, weights in ("opponents", opponents), ("blur", blur):
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, Path(__file__).parent / "model.onnx")
