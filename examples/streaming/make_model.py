"""Writes model.onnx, a detector of a 1 kHz tone in audio at 8 kHz, and golden.npz, four frames of a stream.

The model has two states: the samples that its filters still need, and a level that decays.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

HERE = Path(__file__).parent
NETWORK = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_model.py">
tone (float[1, 1, 16] samples, float[1, 1, 31] history, float[1, 1, 1] level)
    => (float[1, 1, 1] probability, float[1, 1, 31] next_history, float[1, 1, 1] next_level)
    <int64[1] start = {16}, int64[1] end = {47}, int64[1] time = {2},
     float decay = {0.5}, float gain = {40}, float threshold = {0.125}>
{
    window = Concat<axis = 2>(history, samples)
    next_history = Slice(window, start, end, time)
    filtered = Conv(window, filters)
    power = Mul(filtered, filtered)
    energy = ReduceMean<axes = [1, 2]>(power)
    faded = Mul(level, decay)
    next_level = Add(faded, energy)
    margin = Sub(next_level, threshold)
    logit = Mul(margin, gain)
    probability = Sigmoid(logit)
}
"""

phase = np.arange(32) * 2 * np.pi / 8
filters = np.array([[np.cos(phase)], [np.sin(phase)]], np.float32) / 16
model = onnx.parser.parse_model(NETWORK)
model.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
onnx.checker.check_model(model, full_check=True)
onnx.save(model, HERE / "model.onnx")

session = onnxruntime.InferenceSession(model.SerializeToString())
frames = (0.4 * np.sin(np.arange(64) * 2 * np.pi / 8)).astype(np.float32).reshape(4, 1, 1, 16)
history, level = np.zeros((1, 1, 31), np.float32), np.zeros((1, 1, 1), np.float32)
probabilities = []
for frame in frames:
    probability, history, level = session.run(None, {"samples": frame, "history": history, "level": level})
    probabilities.append(probability)
np.savez(HERE / "golden.npz", samples=frames, probability=probabilities)
