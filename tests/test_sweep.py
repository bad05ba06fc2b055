"""A pass through all of onnxcc that spends next to no time in a C compiler.

`./dev sanitize` runs it on a build of onnxcc with the sanitizers. Other tests judge the generated code; these
only ask that each command ends well and leaves its result.
"""

from pathlib import Path

import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, onnxcc, report, saved, verdict
from tests.decoders import tiny
from tests.firmware.small_models import QUANTISABLE, TCN
from tests.memory.networks import Network
from tests.product import (
    CORPUS,
    CORPUS_CASES,
    CORTEX_M_TOOLS,
    ROOT,
    TABLE,
    TONE,
    TONE_DATA,
    TONE_STATES,
    Need,
    compile_model,
    in_corpus,
)

EXAMPLES = ROOT / "examples"
CALIBRATION = f"--calibration={EXAMPLES}/quantize/calibration.npz"
SMALL_TFLITE = [file for file in sorted(CORPUS.glob("tflite/*/model.tflite")) if file.stat().st_size < 42_000]
# The models that have no options of their own take these in turn.
SETTINGS = [
    ["--target=x86-avx512"],
    ["--target=cortex-m4", "--optimize=ram", "--io=arena"],
    ["--target=arm-neon", "--threads=2"],
    ["--target=cortex-m55"],
    ["--target=generic", "--optimize=size"],
    ["--target=wasm-simd", "--weights=file"],
    ["--target=x86-avx2", "--optimize=ram"],
]
COMPILATIONS = {
    "every x86": [DIGITS, "--target=x86", "--weight-type=f16", "--activation-type=f16"],
    "budgets": [DIGITS_INT8, "--target=cortex-m4", "--max-ram=900", "--max-flash=8K"],
    "pools": [DIGITS, "--target=cortex-m7", "--pool=sram=64K:2", "--pool=dtcm=1500:1"],
    "avr": [DIGITS_INT8, "--target=avr", "--package", "--rust"],
    "rows": [DIGITS_INT8, "--target=riscv32", "--input=image,type=u8,std=16,rows=2"],
    "int4": [DIGITS, "--target=cortex-m0", "--quantize=int4", CALIBRATION, "--save-quantized=qdq.onnx"],
    "replaceable": [DIGITS_INT8, "--target=x86-avx512", "--replaceable=conv2_weight_quantized"],
    "outside code": [DIGITS, "--backend=cblas", "--backend=onnx,match=Conv+Relu,layout=nhwc"],
    "tuning": [DIGITS, "--target=generic", "--tuning", ROOT / "tests/tuning/digits-v1.tuning"],
    "state": [TONE, *TONE_STATES, "--selftest", TONE_DATA],
    "gradients": [EXAMPLES / "finetune/model.onnx", "--grad=loss", "--wrt=conv2_weight,last"],
    "table": [TABLE, "--dim=batch<=4"],
}


def settings(turn: int) -> list[str]:
    return SETTINGS[turn % len(SETTINGS)]


def expect_compiles(folder: Path, *words: str | Path) -> None:
    onnxcc("compile", *words, "-o", "out/net", cwd=folder)
    (source,) = (folder / "out").rglob("net.c")
    assert "net_run" in source.read_text()


@pytest.mark.parametrize("name", COMPILATIONS)
def test_our_models(name: str, tmp_path: Path) -> None:
    expect_compiles(tmp_path, *COMPILATIONS[name], "--verify-passes")


@pytest.mark.parametrize("seed", range(len(SETTINGS)))
def test_seeded_networks(seed: int, tmp_path: Path) -> None:
    model = Network(seed, quantized=seed % 2 == 1).random(blocks=2)
    expect_compiles(tmp_path, saved(model, tmp_path), *settings(seed))


@pytest.mark.parametrize(("name", "scheme"), [("gru", "int16"), ("transformer", "int8")])
def test_quantisation(name: str, scheme: str, tmp_path: Path) -> None:
    network = QUANTISABLE[name]
    options = network.calibrated(tmp_path, scheme, samples=4)
    expect_compiles(tmp_path, network.save(tmp_path), *options, "--target=cortex-m4")


def test_a_stream(tmp_path: Path) -> None:
    expect_compiles(tmp_path, TCN.save(tmp_path), "--stream=x:2=2")


@pytest.mark.parametrize("make", [tiny.by_concat, tiny.by_group_query_attention])
def test_caches(make, tmp_path: Path) -> None:
    expect_compiles(tmp_path, saved(make(), tmp_path), *tiny.STATE, "--dim=new<=20", "--dim=past<=1024")


@pytest.mark.parametrize("budget", ["1M", "10"])
def test_the_html_report(budget: str, tmp_path: Path) -> None:
    found = report("inspect", DIGITS_INT8, f"--max-ram={budget}", "--html", tmp_path / "page.html")
    assert found["compiles"] == (budget == "1M")
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_verify_of_each_tensor(need: Need) -> None:
    need("tcc")
    assert verdict(DIGITS.parent, "--target=generic", "--cc=tcc", "--per-node")["per_node"]["first"] is None


def test_cycles_from_a_trace(need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    assert report("bench", DIGITS_INT8, "--target=cortex-m4")["cycles"] > 0


@pytest.mark.parametrize("model", [DIGITS_INT8, TABLE], ids=["digits", "table"])
def test_a_truncated_model_is_refused(model: Path, tmp_path: Path) -> None:
    whole = model.read_bytes()
    for length in range(1, len(whole), len(whole) // 5):
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        onnxcc("compile", "model.onnx", cwd=tmp_path, status=3)


@pytest.mark.parametrize("folder", CORPUS_CASES, ids=lambda folder: folder.name)
def test_corpus_cases(folder: Path, need: Need) -> None:
    need("tcc")
    assert verdict(folder, *settings(CORPUS_CASES.index(folder)), "--cc=tcc")["ok"]


@pytest.mark.parametrize("name", ["sk_gradient_boosting", "sk_random_forest", "sk_svc", "sensor_gru_lstm"])
def test_corpus_models(name: str, tmp_path: Path) -> None:
    assert "net_run" in compile_model(in_corpus(name).parent, tmp_path / "net").read_text()


@pytest.mark.parametrize("file", SMALL_TFLITE, ids=lambda file: file.parent.name)
def test_corpus_tflite(file: Path, tmp_path: Path) -> None:
    expect_compiles(tmp_path, file, *settings(SMALL_TFLITE.index(file)))
