"""--input, against ONNX Runtime on the normalised tensor."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report, saved
from tests.firmware.small_models import CNN, TCN, Network, decibels, ints, load, outputs, reference
from tests.layers import noise, with_weights
from tests.operators.oracle import Array
from tests.product import CORTEX_M_TOOLS, Need, build_program, run

MEAN, STD = np.array([123.675, 116.28, 103.53], np.float32), np.array([58.4, 57.1, 57.4], np.float32)
CAMERA = "x,type=u8,layout=nhwc,mean=123.675/116.28/103.53,std=58.4/57.1/57.4"


def convolving(attributes: str, height: int = 48) -> Network:
    return Network(
        (1, 3, height, 20),
        f"""a = Conv<strides = [2, 2]{attributes}>(x, w1, b)  r = Relu(a)
            c = Conv(r, w2)  y = GlobalMaxPool(c)""",
        {"w1": (4, 3, 3, 3), "b": (4,), "w2": (6, 4, 3, 3)},
    )


PADDED, VALID = convolving(", pads = [1, 1, 1, 1]"), convolving("")
DENSE = Network((1, 3, 48, 20), "f = Flatten(x)  y = MatMul(f, w)", {"w": (2880, 6)})


def pictures(network: Network, count: int = 3, seed: int = 0) -> Array:
    _, channels, height, width = network.shape
    return np.random.default_rng(seed).integers(0, 256, (count, 1, height, width, channels), np.uint8)


def normalised(pixels: Array, mean: Array | float = MEAN, std: Array | float = STD) -> Array:
    return np.moveaxis((pixels - np.float32(mean)) / np.float32(std), -1, 2).copy()


@pytest.mark.parametrize("network", [PADDED, VALID], ids=["padded", "valid"])
@pytest.mark.parametrize(
    ("mean", "keys"), [(MEAN, "123.675/116.28/103.53"), (128, "128")], ids=["each", "one"]
)
def test_the_first_layer_reads_the_bytes(network: Network, mean: Array, keys: str, tmp_path: Path) -> None:
    model, pixels = network.save(tmp_path), pictures(network)
    options = ["--input", f"x,type=u8,layout=nhwc,mean={keys},std=58.4/57.1/57.4"]
    assert decibels(outputs(load(model, options), pixels), reference(model, normalised(pixels, mean))) > 100
    first = report("inspect", model, *options)["kernels"][0]
    assert first["macs"] > 0 and first["shapes"].startswith("u8[")


def test_a_model_with_its_channels_last_keeps_its_layout(tmp_path: Path) -> None:
    network = Network(
        (1, 8, 8, 3), "t = Transpose<perm = [0, 3, 1, 2]>(x)  y = Conv(t, w)", {"w": (4, 3, 3, 3)}
    )
    model, pixels = network.save(tmp_path), np.arange(192, dtype=np.uint8).reshape(1, 1, 8, 8, 3)
    expected = reference(model, (pixels - MEAN) / STD)
    assert decibels(outputs(load(model, ["--input", CAMERA]), pixels), expected) > 100
    planes = load(model, ["--input", CAMERA.replace("nhwc", "nchw")])
    assert decibels(outputs(planes, np.moveaxis(pixels, -1, 2)), expected) > 100


@pytest.mark.parametrize(
    "network",
    [
        Network((1, 8, 8), "t = Transpose<perm = [0, 2, 1]>(x)  y = Conv(t, w)", {"w": (4, 8, 3)}),
        Network((1, 5, 9), "n = LayerNormalization(x, gain)  y = MatMul(n, w)", {"gain": (9,), "w": (9, 2)}),
        Network((1, 8, 8), "u = Unsqueeze(x, axis)  y = Conv(u, w)", {"axis": ints(1), "w": (4, 1, 3, 3)}),
    ],
    ids=["transposed", "dense", "grey"],
)
def test_the_first_layer_shows_that_the_channels_are_last_already(network: Network, tmp_path: Path) -> None:
    model, samples = network.save(tmp_path), network.samples(2)
    assert (
        decibels(outputs(load(model, ["--input", "x,layout=nhwc"]), samples), reference(model, samples)) > 100
    )


def test_channels_that_nothing_shows_are_not_guessed_in_silence(tmp_path: Path) -> None:
    options = ["--input", "x,layout=nhwc", "-o", tmp_path / "n"]
    (note,) = report("compile", DENSE.save(tmp_path), *options)["notes"]
    assert "channels" in note
    onnxcc("compile", Network((1, 4, 4), "y = Relu(x)").save(tmp_path), *options, status=4)


def test_pixels_that_were_saved_as_floats_are_refused(tmp_path: Path) -> None:
    np.savez(tmp_path / "data.npz", x=normalised(pictures(VALID), 0, 1))
    options = ["--input", "x,type=u8,std=255", "--quantize", "int8", "--calibration", tmp_path / "data.npz"]
    assert (
        "save it as u8"
        in onnxcc("compile", VALID.save(tmp_path), *options, "-o", tmp_path / "n", status=3).stderr
    )


def test_rows_pass_through_layers_of_few_channels(tmp_path: Path) -> None:
    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w1)  s = Add(a, x)
              c = Conv<pads = [1, 1, 1, 1]>(s, w1)  y = Add(c, x)"""
    network = Network((1, 3, 30, 9), body, {"w1": (3, 3, 3, 3)})
    model, samples = network.save(tmp_path), network.samples(2)
    assert decibels(outputs(load(model, ["--input", "x,rows=1"]), samples), reference(model, samples)) > 100


def test_the_rows_of_a_grey_image_pass_a_pointwise_layer(tmp_path: Path) -> None:
    body = "a = Conv(x, w1)  r = Relu(a)  y = ConvTranspose(r, w2)"
    network = Network((1, 1, 11, 5), body, {"w1": (12, 1, 1, 1), "w2": (12, 4, 3, 3)})
    model, samples = network.save(tmp_path), network.samples(2)
    assert decibels(outputs(load(model, ["--input", "x,rows=5"]), samples), reference(model, samples)) > 100


def test_a_dense_layer_of_one_output_sums_a_signal_by_rows(tmp_path: Path) -> None:
    network = Network((1, 1, 64), "f = Flatten(x)  y = MatMul(f, w)", {"w": (64, 1)})
    onnxcc("verify", network.save(tmp_path), "--input=x,rows=4", "--target=x86")


def test_rows_are_not_transposed_for_the_sums_of_narrow_weights(tmp_path: Path) -> None:
    network = Network((1, 2, 6), "y = ConvTranspose<strides = [3]>(x, w)", {"w": (2, 8, 1)})
    np.savez(tmp_path / "samples.npz", x=network.samples(8))
    options = [
        "--input=x,rows=1",
        "--optimize=size",
        "--quantize=int4",
        f"--calibration={tmp_path}/samples.npz",
    ]
    onnxcc("compile", network.save(tmp_path), *options, "--target=x86", "-o", tmp_path / "n")


def test_two_images_arrive_by_rows(tmp_path: Path) -> None:
    model = with_weights(
        """(float[1,3,20,9] left, float[1,3,30,7] right) => (float[1,4,1,1] y, float[1,4,28,5] z) {
            a = Conv(left, w)  y = GlobalMaxPool(a)  z = Conv(right, w) }""",
        w=noise(4, 3, 3, 3),
    )
    onnxcc("verify", saved(model, tmp_path), "--input=left,rows=2", "--input=right,rows=4")


def test_unsigned_bytes_become_a_zero_point(tmp_path: Path) -> None:
    network = Network(
        (1, 3, 8, 8),
        """real = DequantizeLinear(x, scale, zero)  weights = DequantizeLinear(w, scale)
           y = Conv<pads = [1, 1, 1, 1]>(real, weights)""",
        {
            "scale": np.array(0.01, np.float32),
            "zero": np.array(-5, np.int8),
            "w": np.random.default_rng(0).integers(-127, 127, (4, 3, 3, 3), np.int8),
        },
        "int8",
    )
    model, pixels = network.save(tmp_path), pictures(network)
    options = ["--input", "x,type=u8,layout=nhwc,mean=128"]
    expected = reference(model, normalised(pixels, 128, 1).astype(np.int8))
    assert decibels(outputs(load(model, options), pixels), expected) > 100
    assert report("inspect", model, *options, "--target", "cortex-m4")["kernels"][0]["macs"] > 0
    assert (
        "mean=128" in onnxcc("compile", model, "--input", "x,type=u8", "-o", tmp_path / "n", status=2).stderr
    )


@pytest.mark.parametrize("network", [PADDED, VALID, DENSE], ids=["padded", "valid", "dense"])
@pytest.mark.parametrize("rows", ["", ",rows=4"])
def test_a_quantised_camera_model(network: Network, rows: str, tmp_path: Path) -> None:
    model, pixels = network.save(tmp_path), pictures(network, seed=1)
    np.savez(tmp_path / "camera.npz", x=pictures(network, 20))
    np.savez(tmp_path / "floats.npz", x=normalised(pictures(network, 20)))
    results = [
        outputs(
            load(model, ["--input", CAMERA + rows, "--quantize", "int8", "--require-integer", *data]), pixels
        )
        for data in (["--calibration", str(tmp_path / name)] for name in ("camera.npz", "floats.npz"))
    ]
    assert decibels(results[0], reference(model, normalised(pixels))) > 30
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    "options",
    [["rows=1"], ["rows=5", "--io", "arena"], ["rows=2", "--optimize", "ram"], ["rows=3", "--threads", "2"]],
    ids=" ".join,
)
@pytest.mark.parametrize("form", [CAMERA, "x"], ids=["camera", "planes"])
def test_rows_give_the_same_outputs(form: str, options: list[str], tmp_path: Path) -> None:
    model, pixels = VALID.save(tmp_path), pictures(VALID)
    function = load(model, ["--input", form, "--input", f"x,{options[0]}", *options[1:]])
    actual = outputs(function, pixels if form == CAMERA else normalised(pixels))
    assert decibels(actual, reference(model, normalised(pixels))) > 100


def test_the_rows_of_a_signal_are_its_frames(tmp_path: Path) -> None:
    model, samples = TCN.save(tmp_path), TCN.samples(2)
    assert decibels(outputs(load(model, ["--input", "x,rows=4"]), samples), reference(model, samples)) > 100


def test_the_image_is_never_whole(tmp_path: Path) -> None:
    model = convolving(", pads = [1, 1, 1, 1]", height=400).save(tmp_path)
    options = ["--input", CAMERA + ",rows=2", "--io", "arena", "--optimize", "ram"]
    assert report("inspect", model, *options)["arena_bytes"] < 400 * 20 * 3 / 8
    pools = ["--pool", "fast=1K", "--pool", "slow=8K:3"]
    onnxcc("verify", model, "--input", CAMERA + ",rows=2", *pools)


def test_every_row_is_asked_for_once_and_in_order(tmp_path: Path) -> None:
    """The strided convolution does not read the last row."""
    onnxcc("compile", VALID.save(tmp_path), "-o", tmp_path / "net", "--input", CAMERA + ",rows=1")
    main = """
        #include <string.h>
        #include "net.h"
        static int next_row(void *context, int32_t first, int32_t count, uint8_t *rows) {
          int *seen = (int *)context;
          memset(rows, first, (size_t)count * NET_INPUT0_ROW_BYTES);
          *seen += count;
          return first + count != *seen || count != NET_INPUT0_ROWS_PER_READ;
        }
        int main(void) {
          static net_arena_t arena;
          float y[NET_OUTPUT0_COUNT];
          int seen = 0;
          if (net_run(&arena, next_row, &seen, y) != 0 || seen != NET_INPUT0_ROWS) return 1;
          return net_run(&arena, next_row, &seen, y) != NET_ERR_CALL;
        }"""
    run(build_program(tmp_path, main))


@pytest.mark.parametrize("network", [CNN, DENSE], ids=["cnn", "dense"])
def test_rows_on_a_board(network: Network, tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    np.savez(tmp_path / "camera.npz", x=pictures(network, 20))
    np.savez(tmp_path / "one.npz", x=pictures(network, 1))
    options = ["--input", CAMERA + ",rows=1", "--quantize", "int8", "--calibration", tmp_path / "camera.npz"]
    data = ["--data", tmp_path / "one.npz", "--selftest", tmp_path / "one.npz"]
    verdict = report(
        "verify", network.save(tmp_path), *options, *data, "--target", "cortex-m4", "--io", "arena"
    )
    assert verdict["board"]["ram_bytes"] < verdict["board"]["arena_bytes"] + 700


@pytest.mark.parametrize("model", [DIGITS, DIGITS_INT8])
def test_golden_data_is_converted(model: Path) -> None:
    exact = report("verify", model, "--input", "image,type=u8,std=16,rows=2")
    assert {data["reference"] for data in exact["sets"]} == {"golden"}
    rounded = report("verify", model, "--input", "image,type=u8,std=255")
    assert {data["reference"] for data in rounded["sets"]} == {"evaluator"}


@pytest.mark.parametrize(
    ("form", "status", "cause"),
    [
        ("picture,type=u8", 2, "no input 'picture'"),
        ("x,mean=1/2", 2, "3 channels"),
        ("x,std=0", 2, "divided by 0"),
        ("x,rows=0", 2, "0"),
        ("x,layout=hwc", 2, "nhwc"),
        ("x,rows=1", 4, "'where_node'"),
    ],
)
def test_forms_that_are_refused(form: str, status: int, cause: str, tmp_path: Path) -> None:
    network = Network((1, 3, 8, 8), "y, where = TopK(x, k)", {"k": ints(2)})
    error = onnxcc(
        "compile", network.save(tmp_path), "-o", tmp_path / "n", "--input", form, status=status
    ).stderr
    assert cause in error
