"""Cycles on a Cortex-M: the two estimates, and the choices that save them."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report
from tests.operators.oracle import Array, write_case
from tests.product import CORTEX_M_TOOLS, Need, verify

M4 = "--target=cortex-m4"


@pytest.fixture(autouse=True)
def board(need: Need) -> None:
    need(*CORTEX_M_TOOLS)


def product(folder: Path, x: Array, weights: Array) -> Path:
    """A MatMulInteger, whose golden output is exact."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT32, None)],
        [numpy_helper.from_array(weights.astype(np.int8), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    write_case(folder / "product", model, [{"x": x}])
    exact = x.astype(np.int32) @ weights.astype(np.int32)
    onnx.save_tensor(numpy_helper.from_array(exact), folder / "product/test_data_set_0/output_0.pb")
    return folder / "product/model.onnx"


def random_product(folder: Path, rows: int, depth: int, columns: int) -> Path:
    generator = np.random.default_rng(0)
    x = generator.integers(0, 256, (rows, depth), np.uint8)
    return product(folder, x, generator.integers(-127, 128, (depth, columns)))


def schedule(model: Path, *options: str) -> str:
    return str(report("inspect", model, M4, *options)["kernels"][0]["schedule"])


@pytest.mark.parametrize("model", [DIGITS, DIGITS_INT8], ids=["f32", "int8"])
@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "cortex-m4"])
def test_the_trace_and_the_cost_model_agree(core: str, model: Path) -> None:
    found = report("bench", model, "--target", core, "--mhz", "80")
    assert found["instructions"] < found["core_cycles"] <= found["cycles"] < 2.5 * found["instructions"]
    assert 0.97 < sum(kernel["cycles"] for kernel in found["kernels"]) / found["cycles"] <= 1
    assert found["milliseconds"] == pytest.approx(found["cycles"] / 80e3, 1e-4)
    assert report("inspect", model, "--target", core)["estimated_cycles"] == found["estimated_cycles"]
    assert found["estimated_cycles"] == pytest.approx(found["cycles"], 0.3)


def test_a_self_test_does_not_count() -> None:
    plain = report("bench", DIGITS_INT8, M4)["cycles"]
    tested = report("bench", DIGITS_INT8, M4, "--selftest", DIGITS_INT8.parent)["cycles"]
    assert tested == pytest.approx(plain, 0.05)


@pytest.mark.parametrize(
    "options",
    [["--target=host"], ["--target=cortex-m7"], [M4, "--cc=arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb"]],
)
def test_other_cores_have_no_cycles(options: list[str]) -> None:
    assert "cycles" not in report("bench", DIGITS_INT8, "--seconds=0", *options)
    assert "M0, M3 or M4" in onnxcc("bench", DIGITS_INT8, "--mhz=400", *options, status=2).stderr


@pytest.mark.parametrize("flags", ["-O2", "-Os", "-O3"])
def test_a_large_product_takes_little_more_than_a_cycle_for_each_mac(flags: str, tmp_path: Path) -> None:
    found = report("bench", random_product(tmp_path, 96, 128, 32), M4, f"--cc=arm-none-eabi-gcc {flags}")
    assert found["core_cycles"] < 1.25 * found["macs"]


@pytest.mark.parametrize("value", [np.uint8(255), np.int8(-128)])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("depth", "folds"), [(258, True), (260, False)])
def test_columns_fold_only_while_their_sums_fit(
    depth: int, folds: bool, sign: int, value: np.integer, tmp_path: Path
) -> None:
    weights = np.full((depth, 4), 127 * sign) * [1, 1, -1, 1]
    model = product(tmp_path, np.full((6, depth), value), weights)
    assert ("folded" in schedule(model)) == folds
    verify(model.parent, M4)


def test_a_weight_of_minus_128_does_not_fold(tmp_path: Path) -> None:
    model = product(tmp_path, np.full((6, 8), 200, np.uint8), np.tile([-1, -128], (8, 2)))
    assert "dot_" in schedule(model)
    assert "folded" not in schedule(model)
    verify(model.parent, M4)


def test_weights_are_staged_only_in_ram_that_may_be_spent(tmp_path: Path) -> None:
    model = random_product(tmp_path, 96, 64, 32)
    staged, plain = report("bench", model, M4), report("bench", model, M4, "--disable-pass=staging")
    assert "weights staged" in staged["kernels"][0]["schedule"]
    assert staged["arena_bytes"] == plain["arena_bytes"] + 64 * 32
    assert staged["cycles"] < 0.93 * plain["cycles"]
    verify(model.parent, M4)
    for option in (f"--max-ram={staged['arena_bytes'] - 1}", "--optimize=ram", "--optimize=size"):
        assert "staged" not in schedule(model, option)
    assert "staged" in schedule(model, f"--max-ram={staged['arena_bytes']}")


def test_a_hard_budget_gets_the_smallest_im2col_buffer(tmp_path: Path) -> None:
    model = random_product(tmp_path, 96, 125, 64)
    options = ["--target=cortex-m55", "--disable-pass=chains"]
    assert report("inspect", model, *options, "--optimize=ram")["arena_bytes"] > 64
    assert report("verify", model, *options, "--max-ram=64")["board"]["arena_bytes"] <= 64


def test_dual_macs_in_plain_c_hold_in_either_byte_order(need: Need) -> None:
    need("s390x-linux-gnu-gcc", "qemu-s390x")
    verify(DIGITS_INT8.parent, M4, "--cc=s390x-linux-gnu-gcc -static", "--run=qemu-s390x")


def test_a_copy_must_pay_at_the_least_size(tmp_path: Path) -> None:
    model = random_product(tmp_path, 96, 64, 32)
    bounded = onnx.load(model)
    bounded.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(bounded, model)
    assert "staged" not in schedule(model, "--dim=n<=96")
    assert "staged" in schedule(model, "--dim=48<=n<=96")


def test_weights_that_are_read_once_stay_in_flash(tmp_path: Path) -> None:
    assert "staged" not in schedule(random_product(tmp_path, 1, 64, 32))


def test_floats_are_not_fused_whatever_the_flags() -> None:
    strict = report("bench", DIGITS, M4)["cycles"]
    fusing = report("bench", DIGITS, M4, "--cc=arm-none-eabi-gcc -ffp-contract=fast")["cycles"]
    assert fusing == pytest.approx(strict, 0.02)
