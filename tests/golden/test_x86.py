"""The one source for every x86 processor: what it holds, and which of its kernels run."""

import re
from pathlib import Path

import pytest

from tests.layers import save_model
from tests.product import ONNXCC, ROOT, STRICT_C99, Need, compile_model, run

MODEL = ROOT / "models/digits_f32"
REGISTERS = ["xmm", "ymm", "zmm"]


def built(folder: Path, target: str, cc: str, *flags: str) -> Path:
    folder.mkdir(exist_ok=True)
    source = compile_model(MODEL, folder / "digits", "--target", target)
    run(cc, "-O2", *STRICT_C99, *flags, "-c", source, "-o", folder / "digits.o")
    return folder / "digits.o"


def registers_in(code: str) -> list[str]:
    return [name for name in REGISTERS if f"%{name}" in code]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize(("flags", "kept"), [([], 3), (["-DDIGITS_NO_AVX512"], 2), (["-DDIGITS_NO_AVX2"], 1)])
def test_a_plain_build_has_every_width(
    cc: str, flags: list[str], kept: int, tmp_path: Path, need: Need
) -> None:
    need(cc)
    assert registers_in(run("objdump", "-d", built(tmp_path, "x86", cc, *flags))) == REGISTERS[:kept]


def test_a_model_without_a_loop_builds_cleanly(tmp_path: Path, need: Need) -> None:
    need("clang")
    model = save_model(tmp_path, "(float[1] x) => (float[1] y) { y = Add(x, x) }")
    run(ONNXCC, "compile", model, "-o", tmp_path / "m", "--target", "x86")
    assert run("clang", *STRICT_C99, "-c", tmp_path / "m.c", "-o", tmp_path / "m.o") == ""


def test_the_weights_are_stored_once_and_nothing_is_mutable(tmp_path: Path) -> None:
    def sections(target: str, *flags: str) -> dict[str, int]:
        table = run("size", "-A", built(tmp_path / target, target, "gcc", *flags))
        return {name: int(size) for name, size in re.findall(r"^\.(\w+) +(\d+)", table, re.MULTILINE)}

    every, widest = sections("x86"), sections("x86-avx512", "-march=skylake-avx512")
    assert every["rodata"] < 1.2 * widest["rodata"]
    assert every["data"] == every["bss"] == 0


@pytest.fixture(scope="module")
def app(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("app")
    sources = ROOT / "examples/digits/main.c", built(folder, "x86", "gcc")
    run("gcc", f"-I{folder}", *sources, "-lm", "-o", folder / "app")
    return folder / "app"


# Without XSAVE, the processor has AVX2 and the operating system cannot have turned it on.
@pytest.mark.parametrize(("cpu", "wide"), [("Haswell", True), ("Nehalem", False), ("Haswell,-xsave", False)])
def test_the_run_takes_the_widest_usable_kernels(
    cpu: str, wide: bool, app: Path, tmp_path: Path, need: Need
) -> None:
    need("qemu-x86_64")
    trace = tmp_path / "trace"
    assert "This is a 7" in run("qemu-x86_64", "-cpu", cpu, "-d", "in_asm", "-D", trace, app)
    functions = set(re.findall(r"^IN: (\w+)", trace.read_text(), re.MULTILINE))
    assert any("avx2" in name for name in functions) == wide
    assert not any("avx512" in name for name in functions)
