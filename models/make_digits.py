"""Trains a small CNN on scikit-learn's 8x8 digits, and writes it in float and in int8 with golden data."""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from numpy.typing import NDArray
from onnxruntime import quantization
from sklearn.datasets import load_digits

Array = NDArray[Any]
Weights = dict[str, Array]

HERE = Path(__file__).parent
TRAINING_IMAGES = 1500  # The other 297 are held out.
DATA_SETS = 3
SHAPES = {"conv1": (8, 1, 3, 3), "conv2": (16, 8, 3, 3), "dense": (10, 256)}
NETWORK = """
<ir_version: 8, opset_import: ["": 17], producer_name: "make_digits.py">
digits (float[1, 1, 8, 8] image) => (float[1, 10] probabilities) {
    conv1 = Conv<pads = [1, 1, 1, 1]>(image, conv1_weight, conv1_bias)
    relu1 = Relu(conv1)
    conv2 = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(relu1, conv2_weight, conv2_bias)
    relu2 = Relu(conv2)
    features = Flatten(relu2)
    dense = Gemm<transB = 1>(features, dense_weight, dense_bias)
    probabilities = Softmax(dense)
}
"""


def windows(x: Array, stride: int) -> Array:
    """The 3x3 neighbourhoods of a padded batch, as [image, channel, row, column, 3, 3]."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]


def conv_relu(x: Array, w: Weights, layer: str, stride: int) -> Array:
    sums = np.einsum("nchwij,ocij->nohw", windows(x, stride), w[f"{layer}_weight"], optimize=True)
    return np.maximum(sums + w[f"{layer}_bias"][:, None, None], 0)


def gradients(w: Weights, images: Array, labels: Array) -> Weights:
    """Of the mean cross-entropy."""
    relu1 = conv_relu(images, w, "conv1", 1)
    relu2 = conv_relu(relu1, w, "conv2", 2)
    features = relu2.reshape(len(images), -1)
    logits = features @ w["dense_weight"].T + w["dense_bias"]
    odds = np.exp(logits - logits.max(1, keepdims=True))

    d_logits = (odds / odds.sum(1, keepdims=True) - np.eye(10)[labels]) / len(images)
    d_conv2 = (d_logits @ w["dense_weight"]).reshape(relu2.shape) * (relu2 > 0)
    spread = np.zeros((len(images), 16, 8, 8))
    spread[:, :, ::2, ::2] = d_conv2
    flipped = w["conv2_weight"][:, :, ::-1, ::-1]
    d_conv1 = np.einsum("nohwij,ocij->nchw", windows(spread, 1), flipped, optimize=True) * (relu1 > 0)
    return {
        "dense_weight": d_logits.T @ features,
        "dense_bias": d_logits.sum(0),
        "conv2_weight": np.einsum("nchwij,nohw->ocij", windows(relu1, 2), d_conv2, optimize=True),
        "conv2_bias": d_conv2.sum((0, 2, 3)),
        "conv1_weight": np.einsum("nchwij,nohw->ocij", windows(images, 1), d_conv1, optimize=True),
        "conv1_bias": d_conv1.sum((0, 2, 3)),
    }


def train(images: Array, labels: Array) -> Weights:
    random = np.random.default_rng(0)
    w: Weights = {}
    for layer, shape in SHAPES.items():
        w[f"{layer}_weight"] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        w[f"{layer}_bias"] = np.zeros(shape[0])
    velocity = {name: np.zeros_like(value) for name, value in w.items()}
    for rate in np.linspace(0.05, 0, 1500):
        batch = random.integers(len(images), size=32)
        noisy = images[batch] + random.normal(0, 0.15, images[batch].shape)
        for name, gradient in gradients(w, noisy, labels[batch]).items():
            velocity[name] = 0.9 * velocity[name] + gradient + 1e-3 * w[name]
            w[name] -= rate * velocity[name]
    return w


def save_float(w: Weights, path: Path) -> None:
    model = onnx.parser.parse_model(NETWORK)
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(w[name].astype(np.float32), name) for name in w
    )
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


class Calibration:
    def __init__(self, images: Array) -> None:
        self.feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def save_golden_data(path: Path, images: Array, labels: Array) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    outputs = [session.run(None, {"image": image[None]})[0] for image in images]
    for k in range(DATA_SETS):
        folder = path.parent / f"test_data_set_{k}"
        folder.mkdir(exist_ok=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(images[k][None], "image"), folder / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(outputs[k], "probabilities"), folder / "output_0.pb")
    right = int((np.concatenate(outputs).argmax(1) == labels).sum())
    print(f"{path.parent.name}: {right} of {len(labels)} held-out images are right")


def main() -> None:
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    f32, int8 = (HERE / name / "model.onnx" for name in ("digits_f32", "digits_int8"))
    f32.parent.mkdir(exist_ok=True)
    int8.parent.mkdir(exist_ok=True)
    save_float(train(images[:TRAINING_IMAGES], digits.target[:TRAINING_IMAGES]), f32)
    quantization.quantize_static(f32, int8, Calibration(images[:200]), per_channel=True)
    for path in (f32, int8):
        save_golden_data(path, images[TRAINING_IMAGES:], digits.target[TRAINING_IMAGES:])


if __name__ == "__main__":
    main()
