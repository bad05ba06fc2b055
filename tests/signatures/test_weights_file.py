"""`--weights file`, and the section of inline weights."""

import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.layers import noise, with_weights
from tests.product import CORTEX_M_TOOLS, SANITIZED, Need, build_program, run

SCALE = "(float[5] x) => (float[5] y) { y = Mul(x, w) }"
VERSION_1 = Path(__file__).with_name("version1.weights")


def scaling(factors: list[float]) -> onnxcc.Compiled:
    model = with_weights(SCALE, w=np.array(factors, np.float32))
    return onnxcc.compile(model, name="net", target="generic", options=["--weights=file"])


def test_a_file_of_version_1_keeps_opening(tmp_path: Path) -> None:
    scaling([1, 2, 3, 4, 5]).save(tmp_path)
    (tmp_path / "net.weights").write_bytes(VERSION_1.read_bytes())
    assert onnxcc.load(tmp_path)(np.full(5, 2.0))[0].tolist() == [2, 4, 6, 8, 10]


def test_the_format_is_as_documented() -> None:
    file = scaling([1, 2, 3, 4, 5]).weights or b""
    magic, version, size, fingerprint = struct.unpack_from("<8sQQQ", file)
    assert (magic, version, size) == (b"ONNXCCW\n", 1, len(file))
    assert struct.unpack_from("<5f4xQ", file, 32) == (1, 2, 3, 4, 5, fingerprint)


def test_the_source_holds_no_weights_and_large_tensors_are_aligned() -> None:
    compiled = onnxcc.compile(DIGITS, options=["--weights=file"])
    offsets = [
        int(offset) for offset in re.findall(r"file_\w+_weight\w* = .*weights \+ (\d+)", compiled.source)
    ]
    assert len(offsets) == 3 and all(offset % 64 == 0 for offset in offsets)
    assert "static const union" not in compiled.source


def test_a_wrong_file_is_refused(tmp_path: Path) -> None:
    compiled = scaling([1, 2, 3, 4, 5])
    right = compiled.weights or b""
    compiled.save(tmp_path)
    main = """
        #include <stdlib.h>
        int main(int count, char **words) {
          const size_t bytes = (size_t)atoi(words[2]), shift = count > 3;
          char *block = malloc(bytes + shift);
          FILE *file = fopen(words[1], "rb");
          float x[5] = {0}, y[5];
          if (fread(block + shift, 1, bytes, file) != bytes) return 1;
          if (net_run(0, 0, 64, x, y) != NET_ERR_WEIGHTS) return 1;
          printf("%d", net_run(0, block + shift, bytes, x, y));
          free(block);
          return fclose(file);
        }"""
    program = build_program(tmp_path, main, cc=SANITIZED)

    def status(file: bytes, *misaligned: str) -> int:
        (tmp_path / "given").write_bytes(file)
        return int(run(program, tmp_path / "given", str(len(file)), *misaligned))

    assert status(right) == status(right + b"\xff" * 100) == 0
    wrong = [
        right[:1],
        right[:-1],
        right[:40].ljust(len(right), b"\xff"),  # Flash that was not written to the end.
        right[:8] + b"\2" + right[9:],
        scaling([1, 2, 3, 4, 6]).weights or b"",
    ]
    assert [status(file) for file in wrong] + [status(right, "misaligned")] == [4] * 6


def test_external_data_and_packed_types(tmp_path: Path) -> None:
    graph = """(float[2,33] x) => (float[2,7] y) <float scale = {0.25}> {
        nibbles = Cast<to = 22>(codes)
        w = DequantizeLinear(nibbles, scale)
        product = MatMul(x, w)
        y = Add(product, bias)
    }"""
    model = with_weights(graph, codes=np.arange(33 * 7, dtype=np.int8).reshape(33, 7) % 15 - 7, bias=noise(7))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=16)
    commands.onnxcc(
        "verify", tmp_path / "model.onnx", "--weights=file", "--target=generic", "--cc", SANITIZED
    )


def test_in_place_on_a_board(need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    board = commands.report("verify", DIGITS_INT8, "--target=cortex-m4", "--weights=file")["board"]
    assert board["flash_bytes"] > board["weights_file_bytes"] > board["weight_bytes"] > board["ram_bytes"]


def test_a_macro_places_inline_weights(tmp_path: Path) -> None:
    report = commands.report("compile", DIGITS, "--target=generic", "-o", tmp_path / "net")
    macro = '-DNET_WEIGHTS_SECTION=__attribute__((section(".model")))'
    run("cc", macro, "-c", tmp_path / "net.c", "-o", tmp_path / "net.o")
    (size,) = re.findall(r"^\.model +(\d+)", run("size", "-A", tmp_path / "net.o"), re.M)
    assert int(size) == pytest.approx(report["weight_bytes"], rel=0.02)
