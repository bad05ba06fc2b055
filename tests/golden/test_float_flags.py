"""The runtime's minimum and maximum compare in assembly, among the C compiler's own comparisons."""

import numpy as np
import onnx
import pytest

from tests.cli.commands import parse_model
from tests.product import ONNXCC, run

MIXED = """(float[64] x, float[64] w) => (float[64] y) {
    positive = Relu(x) larger = Max(positive, w) less = Less(x, w) product = Mul(x, w)
    y = Where(less, larger, product) }"""


@pytest.mark.parametrize("cc", ["arm-none-eabi-gcc -O2", "arm-none-eabi-gcc -O3", "clang -O2"])
def test_a_maximum_leaves_a_pending_comparison_alone(cc, tmp_path, need):
    need(cc.split()[0], "arm-none-eabi-gcc", "qemu-system-arm")
    x, w = np.random.default_rng(0).standard_normal((2, 64), np.float32)
    model, data = tmp_path / "model.onnx", tmp_path / "data.npz"
    onnx.save(parse_model(MIXED), model)
    np.savez(data, x=x, w=w, y=np.where(x < w, np.maximum(np.maximum(x, 0), w), x * w))
    run(ONNXCC, "verify", model, "--data", data, "--target=cortex-m4", f"--cc={cc}")
