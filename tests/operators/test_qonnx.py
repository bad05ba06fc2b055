"""QONNX's quantisers. ONNX Runtime does not have them, so the expected values come from their definitions."""

import decimal
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.importer.graphs import compile_in, floats
from tests.operators.oracle import Array, Case, Const
from tests.product import verify

QONNX = "qonnx.custom_op.general"
QUARTERS = np.arange(-40, 40, dtype=np.float32).reshape(2, 40) / 4  # With ties, and beyond the levels.
ROUNDINGS = {
    "ROUND": decimal.ROUND_HALF_EVEN,
    "half_even": decimal.ROUND_HALF_EVEN,
    "CEIL": decimal.ROUND_CEILING,
    "floor": decimal.ROUND_FLOOR,
    "UP": decimal.ROUND_UP,
    "DOWN": decimal.ROUND_DOWN,
    "HALF_UP": decimal.ROUND_HALF_UP,
    "HALF_DOWN": decimal.ROUND_HALF_DOWN,
}


def rounded(x: Array, mode: str = "ROUND") -> Array:
    whole = [float(decimal.Decimal(float(e)).to_integral_value(ROUNDINGS[mode])) for e in x.flat]
    return np.array(whole, np.float32).reshape(x.shape)


def node(op: str, x: Array, *settings: Any, domain: str = QONNX, **attributes: Any) -> onnx.ModelProto:
    stored = [Const(np.array(setting, np.float32)) for setting in settings]
    return Case(op, 1, [x, *stored], attributes, domain=domain).model()


def expect(folder: Path, model: onnx.ModelProto, x: Array, y: Array) -> None:
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "data.npz", x0=x, y0=y.astype(np.float32))
    verify(folder, "--target=generic", "--cc=cc -O0", "--rtol=0", "--atol=0")


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_rounding_modes(mode: str, tmp_path: Path) -> None:
    model = node("Quant", QUARTERS, 1, 1, 4, signed=1, narrow=0, rounding_mode=mode)
    expect(tmp_path, model, QUARTERS, rounded(np.clip(QUARTERS + 1, -8, 7), mode) - 1)


@pytest.mark.parametrize(
    ("bits", "signed", "narrow", "least", "greatest"),
    [
        (3, 1, 1, -3, 3),
        (2, 1, 1, -1, 1),
        (8, 0, 0, 0, 255),
        (3, 0, 1, 0, 6),
        (1, 0, 0, 0, 1),
        (9, 1, 0, -256, 255),
    ],
)
def test_levels(bits: int, signed: int, narrow: int, least: int, greatest: int, tmp_path: Path) -> None:
    scale, zero = np.array([[0.5], [1 / 64]]), np.array([[9], [0]])
    model = node("IntQuant", QUARTERS, scale, zero, bits, signed=signed, narrow=narrow)
    expect(
        tmp_path, model, QUARTERS, (rounded(np.clip(QUARTERS / scale + zero, least, greatest)) - zero) * scale
    )


def test_a_fractional_zero_point_and_a_width_for_each_row(tmp_path: Path) -> None:
    x = np.stack([QUARTERS.ravel()] * 2)
    model = node("Quant", x, 2, 0.5, [[1], [3]], signed=1, narrow=0)
    levels = np.stack([np.where(x[0] >= -1, 1, -1), rounded(np.clip(x[1] / 2 + 0.5, -4, 3))])
    expect(tmp_path, model, x, (levels - 0.5) * 2)


@pytest.mark.parametrize("domain", [QONNX, "finn.custom_op.general", "onnx.brevitas"])
def test_bipolar(domain: str, tmp_path: Path) -> None:
    model = node("BipolarQuant", QUARTERS, 0.75, domain=domain)
    expect(tmp_path, model, QUARTERS, np.where(QUARTERS >= 0, 0.75, -0.75))


def test_truncation(tmp_path: Path) -> None:
    model = node("Trunc", QUARTERS, 0.25, 2, 8, 6, rounding_mode="FLOOR")
    expect(tmp_path, model, QUARTERS, (np.floor(QUARTERS + 0.5) - 2) / 4)


def test_truncation_to_a_scale(tmp_path: Path) -> None:
    model = node("Trunc", QUARTERS, 0.25, 2, 8, 1, 4, rounding_mode="ROUND", narrow=1)
    expect(tmp_path, model, QUARTERS, rounded(np.clip(QUARTERS + 0.5, -7, 7)) - 0.5)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn])
def test_floats(dtype: Any, tmp_path: Path) -> None:
    info = ml_dtypes.finfo(dtype)
    limit = float(info.max)
    x = np.concatenate(
        [QUARTERS.ravel() * 2.0**k for k in (-16, -8, 0, 8, 16)] + [[np.inf]], dtype=np.float32
    )
    model = node("FloatQuant", x, 2, info.nexp, info.nmant, 1 - info.minexp, limit, saturation=1)
    expect(tmp_path, model, x, np.clip(x / 2, -limit, limit).astype(dtype).astype(np.float32) * 2)


@pytest.mark.parametrize(("has_inf", "beyond"), [(1, np.inf), (0, np.nan)])
def test_floats_that_overflow(has_inf: int, beyond: float, tmp_path: Path) -> None:
    x = np.array([2.9, -2.1, 7.9, 8, -6.5], np.float32)
    model = node(
        "FloatQuant", x, 1, 2, 1, 1, 99, saturation=0, has_inf=has_inf, has_nan=1, rounding_mode="FLOOR"
    )
    expect(tmp_path, model, x, np.array([2, -3, 6, beyond, -beyond]))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_thresholds(layout: str, tmp_path: Path) -> None:
    x, thresholds = QUARTERS.reshape(1, 4, 5, 4), np.arange(-12, 12, 2).reshape(3, 4).T
    model = node(
        "MultiThreshold", x, thresholds, out_dtype="INT3", out_scale=2.0, out_bias=-3.0, data_layout=layout
    )
    by_channel = thresholds if layout == "NHWC" else thresholds[:, None, None]
    expect(tmp_path, model, x, (x[..., None] >= by_channel).sum(-1) * 2 - 3)


def test_a_layer_keeps_its_weights_in_bytes(tmp_path: Path) -> None:
    """The domain is not imported, as after QONNX's own clean-up."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
        g (float[2,40] x0) => (float[2,64] y0)
        <float half = {{0.5}}, float zero = {{0}}, float four = {{4}}> {{
        a = {QONNX}.Quant<signed=1, narrow=0>(x0, half, zero, four)
        b = {QONNX}.Quant<signed=1, narrow=1>(w, half, zero, four)
        product = MatMul(a, b)
        y0 = {QONNX}.Quant<signed=0, narrow=0>(product, four, zero, four) }}""")
    w = floats(40, 64)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    product = rounded(np.clip(QUARTERS * 2, -8, 7)) @ rounded(np.clip(w * 2, -7, 7)) / 4
    expect(tmp_path, model, QUARTERS, rounded(np.clip(product / 4, 0, 15)) * 4)
    assert compile_in(tmp_path, model, "--target=cortex-m4")[0] == 0
    assert "static const float" not in (tmp_path / "m.c").read_text()
