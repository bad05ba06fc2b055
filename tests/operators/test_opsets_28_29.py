"""What opsets 28 and 29 added, beyond the backend tests. The oracle is ONNX's reference implementation."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.importer.graphs import agree, compile_in, floats, parse
from tests.operators.oracle import Case, Const, ints

pytestmark = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs onnx 1.24")

# The elements and bytes of a block.
GGUF_FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18)},
    **{"iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)},
}


def agrees(case: Case, options: str = "") -> None:
    with np.errstate(all="ignore"):
        agree(case.model(), *case.feeds(), options=options, oracle=ReferenceEvaluator)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_blocks(name: str) -> None:
    elements, size = GGUF_FORMATS[name]
    x = np.random.default_rng(size).integers(0, 256, 24 * size, np.uint8)
    x[: 4 * size : size] = [0, 1, 127, 255]  # The special scales of MXFP4 and NVFP4.
    agrees(Case("DequantizePacked", 29, [x], {"format": f"gguf:{name}", "shape": [12, 2 * elements]}))


def test_a_codebook_format_is_refused(tmp_path: Path) -> None:
    node = 'y = DequantizePacked<format = "gguf:iq2_xxs", shape = [256]>(x)'
    status, said = compile_in(tmp_path, parse(f"g (uint8[66] x) => (float[256] y) {{ {node} }}", opset=29))
    assert status == 4 and "'gguf:iq2_xxs' is not supported" in said and "gguf:q2_k" in said


@pytest.mark.parametrize("word", ["UINT8", "UINT32"])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (128, 1), (256, 4), (5, 3), (3, 39)])
def test_packing(radix: int, group: int, word: str) -> None:
    grouping = f"axis = 0, radix = {radix}, group_size = {group}"
    model = parse(
        f"""g (uint8[N,2] x, int64 count) => ({word.lower()}[?,2] p, uint8[?,2] y) {{
        p = Pack<{grouping}, output_type = {getattr(onnx.TensorProto, word)}>(x)
        y = Unpack<{grouping}>(p, count) }}""",
        opset=29,
    )
    codes = np.random.default_rng(radix).integers(0, radix, (83, 2), np.uint8)
    feeds = [{"x": codes[:count], "count": count} for count in (1, 40, 83)]
    agree(model, *feeds, options="--dim N<=83", oracle=ReferenceEvaluator)


@pytest.mark.parametrize("code", [27, 28])
def test_floats_of_six_bits(code: int) -> None:
    """They cross the signature in both directions, and are stored as weights in either field."""
    dtype = helper.tensor_dtype_to_np_dtype(code)
    every = (np.arange(67, dtype=np.uint8) % 64).view(dtype)
    x = np.concatenate([np.arange(-301, 300) / 16, [1e9, -np.inf]], dtype=np.float32)
    agrees(Case("Cast", 28, [x], {"to": code}))
    agrees(Case("QuantizeLinear", 28, [x, Const(np.array(0.25, np.float32))], {"output_dtype": code}))
    agrees(Case("Cast", 28, [every], {"to": onnx.TensorProto.FLOAT}))
    stored = Case("DequantizeLinear", 28, [Const(every), np.array(3, np.float32)])
    agrees(stored)
    model = stored.model()
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].int32_data.extend(every.view(np.uint8).tolist())
    agree(model, *stored.feeds(), oracle=ReferenceEvaluator)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float16, np.float32])
def test_a_scattered_mean_does_not_overflow(dtype: Any) -> None:
    limits: Any = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else np.finfo(dtype)
    data = np.array([limits.max, limits.min, 7, 1], dtype)
    updates = np.array([limits.max, limits.max - 1, limits.max, limits.min, 4], dtype)
    agrees(Case("ScatterElements", 29, [data, ints([0, 0, -4, 1, 2]), updates], {"reduction": "mean"}))


@pytest.mark.parametrize(("shape", "transposed"), [([5], 1), ([2, 3, 5], 0), ([2, 3, 5, 4], 1)])
def test_gemm_of_any_rank(shape: list[int], transposed: int) -> None:
    inputs = [floats(*shape), Const(floats(6, 5)), Const(floats(6))]
    agrees(Case("Gemm", 29, inputs, {"transA": transposed, "transB": 1, "alpha": 0.5, "beta": 2.0}))


def test_experts_for_a_bounded_number_of_tokens() -> None:
    groups = np.array([[0, 2], [1, 1], [2, 0]])
    inputs = [floats(3, 20), Const(floats(3, 20, 24)), groups, Const(floats(3, 24))]
    agrees(Case("GroupedMatMul", 29, inputs, varying=[(0, 0), (2, 0)]), "--dim N<=8")


def test_linear_attention_keeps_a_wider_state() -> None:
    half = floats(1, 3, 8).astype(np.float16)
    attributes = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}
    agrees(Case("LinearAttention", 29, [half, half, half, floats(1, 2, 4, 4)], attributes, outputs=3))
