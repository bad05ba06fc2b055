"""Usage, `compile`, `inspect` and `ops`."""

import os
import pty
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from tests.cli.commands import DIGITS, onnxcc, parse_model, report, write_model
from tests.product import ONNXCC, ROOT


def test_help_and_version() -> None:
    assert re.fullmatch(r"onnxcc \d+\.\d+\.\d+\n", onnxcc("--version").stdout)
    for command in ("compile", "verify", "inspect", "bench", "run", "ops"):
        assert f"  onnxcc {command}" in onnxcc(command, "--help").stdout.split("Examples:")[1]


def test_the_manual_names_every_option() -> None:
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    commands = re.findall(r"^  ([a-z]+)  ", onnxcc("--help").stdout, re.M)
    options = {o for c in commands for o in re.findall(r"--[a-z-]+", onnxcc(c, "--help").stdout)}
    assert "--target" in options
    assert not [option for option in options if option not in manual]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command"),
        (["compil"], "did you mean 'compile'"),
        (["compile"], "MODEL is missing"),
        (["compile", "--targt", "generic", DIGITS], "did you mean '--target'"),
        (["compile", DIGITS, "--target", "cortex_m4"], "did you mean 'cortex-m4'"),
        (["compile", DIGITS, "--outputs", "featurs"], "did you mean 'features'"),
        (["compile", DIGITS, "--shape", "imag=1x1x8x8"], "did you mean 'image'"),
        (["compile", DIGITS, "--disable-pass", "fuze"], "did you mean 'fuse'"),
        (["compile", DIGITS, "--shape", "image=1xfour"], "--shape: 'four'"),
        (["compile", DIGITS, "--dim", "batch"], "NAME=VALUE"),
        (["compile", DIGITS, "-O3"], "0 to 2"),
        (["verify", DIGITS, "--atol", "nan"], "--atol"),
    ],
)
def test_wrong_usage(words: list[str | Path], message: str, tmp_path: Path) -> None:
    assert message in onnxcc(*words, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "stem"),
    [
        ([], "net"),
        (["-o", "out/"], "out/net"),
        (["-o", "a.c"], "a"),
        (["-o", 'it\'s "é"/v1.2'], 'it\'s "é"/v1.2'),
    ],
)
def test_compile_names_the_pair(words: list[str], stem: str, tmp_path: Path) -> None:
    shutil.copy(DIGITS, tmp_path / "net.onnx")
    summary = onnxcc("compile", "net.onnx", *words, cwd=tmp_path).stdout
    assert (tmp_path / f"{stem}.c").exists() and (tmp_path / f"{stem}.h").exists()
    for fact in (
        "image: f32[1, 1, 8, 8]",
        "probabilities: f32[1, 10]",
        "C flags",
        "MACs",
        "arena",
        "weights",
    ):
        assert fact in summary


def test_a_failed_write_leaves_the_earlier_pair(tmp_path: Path) -> None:
    earlier = {"m.c": "source", "m.h": "header"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert (
        "cannot write" in onnxcc("compile", DIGITS, "-o", tmp_path / "m", status=3, preexec_fn=limit).stderr
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_a_whole_pair(stop: signal.Signals, tmp_path: Path) -> None:
    """The signal is sent as soon as the first new file appears."""
    onnxcc("compile", DIGITS, "-o", tmp_path / "m")
    later = {path.name: path.read_text() for path in tmp_path.iterdir()}
    earlier = {"m.c": "source", "m.h": "header"}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    with subprocess.Popen([ONNXCC, "compile", DIGITS, "-o", tmp_path / "m", "--quiet"]) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) == len(earlier):
            pass
        process.send_signal(stop)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} in (earlier, later)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_no_temporary_folder(stop: signal.Signals, tmp_path: Path) -> None:
    """The program that should start the built model sends the signal instead."""
    sender = shlex.join([sys.executable, "-c", f"import os; os.kill(os.getppid(), {stop.value})"])
    onnxcc(
        *["verify", DIGITS, "--target=generic", "--run", sender],
        status=-stop,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    )
    assert not list(tmp_path.iterdir())


def test_no_path_passes_through_a_shell(tmp_path: Path) -> None:
    odd = tmp_path / '-it\'s "é" $(touch made) `touch made`; *'
    shutil.copytree(DIGITS.parent, odd)
    for extra in ([], ["--keep", str(odd / "kept")]):
        onnxcc(
            "verify",
            odd / "model.onnx",
            "--target=generic",
            *extra,
            cwd=odd,
            env=os.environ | {"TMPDIR": str(odd)},
        )
    assert not list(tmp_path.rglob("made"))


def test_colour_and_progress_only_on_a_terminal(tmp_path: Path) -> None:
    words: list[str | Path] = ["compile", tmp_path / "missing.onnx"]
    assert "\x1b" not in onnxcc(*words, status=3).stderr
    reader, terminal = pty.openpty()
    subprocess.run([ONNXCC, *words], stderr=terminal, env={"TERM": "xterm"})
    shown = os.read(reader, 4096)
    assert b"reading the model" in shown and b"\x1b[1;31merror:" in shown


def test_inspect_accounts_for_the_model() -> None:
    found = report("inspect", DIGITS)
    assert found["compiles"] and found["inputs"][0]["shape"] == [1, 1, 8, 8]
    assert {"Conv", "Relu", "Gemm", "Softmax"} <= {n["type"] for k in found["kernels"] for n in k["nodes"]}
    assert found["macs"] > 0
    assert 0 < max(kernel["live_bytes"] for kernel in found["kernels"]) <= found["arena_bytes"]
    assert all(b["offset"] + b["bytes"] <= found["arena_bytes"] for b in found["buffers"])


def test_inspect_lists_every_blocker(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[1,frames] x) => (float[1,2] y) { y = com.acme.Frob(x) }")
    found = report("inspect", model, "--html", tmp_path / "page.html")
    assert not found["compiles"] and found["inputs"] == [{"name": "x", "type": "f32[1, frames]"}]
    assert any("--dim frames=" in blocker["fix"] for blocker in found["blockers"])
    assert any("Frob" in blocker["problem"] for blocker in found["blockers"])
    assert "Frob" in (tmp_path / "page.html").read_text()


def test_names_stay_text(tmp_path: Path) -> None:
    model = parse_model("(float[4,4] x) => (float[4,4] y) { a = MatMul(x, x) y = MatMul(a, a) }")
    name = "\"'><script>\x1b[2J"
    model.graph.node[0].name = model.graph.node[1].output[0] = model.graph.output[0].name = name
    onnx.save(model, tmp_path / "m.onnx")
    assert "\x1b" not in onnxcc("inspect", tmp_path / "m.onnx", "--html", tmp_path / "page.html").stdout
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page and "&lt;script&gt;" in page and "<script" not in page


def test_the_operator_page_is_current() -> None:
    page = (ROOT / "docs/operators.md").read_text()
    assert onnxcc("ops", "--markdown").stdout == page, "run: onnxcc ops --markdown > docs/operators.md"


def test_no_output_replaces_the_model(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[2] x) => (float[2] y) { y = Neg(x) }")
    before = model.read_bytes()
    assert "would replace the model" in onnxcc("inspect", model, "--html", model, status=2).stderr
    assert model.read_bytes() == before


def test_inspect_says_whether_it_fits() -> None:
    assert 1000 < report("inspect", DIGITS, "--target=cortex-m4")["estimated_code_bytes"] < 20_000
    assert "live at the peak:\n    " in onnxcc("inspect", DIGITS, "--max-ram=10").stdout


def test_slips_get_advice(tmp_path: Path) -> None:
    assert "the target is cortex-m4" in onnxcc("inspect", DIGITS, "--target=cortex-m7", status=2).stderr
    assert "put it before" in onnxcc("verify", "--data", "x.npy", DIGITS, status=2).stderr
    assert "hides the C library" in onnxcc("compile", DIGITS, "-o", tmp_path / "math").stderr
