"""Writes model.onnx, which says whether a window of audio at 8 kHz is mostly a whistle at 2 kHz."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

NETWORK = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_model.py">
whistle (float[1, 1, 2048] samples) => (float[1, 1] probability)
{
    bands = Conv<strides = [32]>(samples, filters)
    power = Mul(bands, bands)
    smooth = Conv<dilations = [2], group = 4>(power, smoothing)
    energy = GlobalAveragePool(smooth)
    features = Flatten(energy)
    logit = Gemm(features, weights, bias)
    probability = Sigmoid(logit)
}
"""

phases = [2 * np.pi * hertz / 8000 * np.arange(64) for hertz in (250, 2000)]
initializers = {
    "filters": np.array([[wave(phase)] for phase in phases for wave in (np.cos, np.sin)]) / 32,
    "smoothing": np.full((4, 1, 3), 1 / 3),
    "weights": np.array([[-4], [-4], [20], [20]]),
    "bias": np.array([-9]),
}
model = onnx.parser.parse_model(NETWORK)
for name, values in initializers.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, Path(__file__).parent / "model.onnx")
