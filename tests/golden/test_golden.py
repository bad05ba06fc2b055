"""Real models against their golden outputs, with every toolchain."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.commands import used_fallback, verdict
from tests.golden.vector_targets import HASWELL, NEHALEM, UP_TO_AVX2, UP_TO_SSE2
from tests.product import (
    CORPUS_CASES,
    CORPUS_MODELS,
    CORTEX_M_TOOLS,
    ONNXCC,
    OWN_MODELS,
    ROOT,
    SANITIZED,
    STRICT_C99,
    Need,
    compile_model,
    pick,
    run,
)

LARGE_BYTES = 1_200_000
SMALL_MODELS = [folder for folder in CORPUS_MODELS if (folder / "model.onnx").stat().st_size <= LARGE_BYTES]
INT8_MODELS = [folder for folder in SMALL_MODELS if folder.name.endswith("_int8")]
ALL = sys.maxsize


@dataclass(frozen=True)
class Setup:
    """A way to build and run the code. It takes our own models, and a sample of the corpus unless --full.

    An optimising C compiler needs seconds for a real model, so `models` decides how long a set-up takes.
    """

    name: str
    cc: str
    target: str = "host"
    emulator: str = ""
    optimize: str = "speed"
    cases: int = 3  # How many of the corpus's small graphs it takes.
    models: int = 1  # How many of the corpus's real models it takes.
    int8_models: int = 0  # How many quantised models for microcontrollers it takes besides.
    takes_large: bool = False

    @property
    def on_board(self) -> bool:
        return self.target.startswith("cortex-m") and self.cc.split()[0] in ("arm-none-eabi-gcc", "clang")

    def folders(self, full: bool) -> list[Path]:
        if full:
            return OWN_MODELS + CORPUS_CASES + (SMALL_MODELS if self.on_board else CORPUS_MODELS)
        cases = pick(self.cases, CORPUS_CASES, self.name)
        models = pick(self.models, CORPUS_MODELS if self.takes_large else SMALL_MODELS, self.name)
        int8_models = pick(self.int8_models, INT8_MODELS, self.name)
        return sorted({*OWN_MODELS, *cases, *models, *int8_models})


RUNNING = [
    Setup("gcc", "gcc -O2", cases=ALL, models=ALL, takes_large=True),
    Setup("clang", "clang -O2", models=2),
    Setup("tcc", "tcc", cases=ALL, models=ALL),
    Setup("sanitizers", SANITIZED, cases=13, models=8),
    Setup("sanitizers-generic", SANITIZED, "generic", cases=13, models=12),
    Setup("sanitizers-ram", SANITIZED, "generic", optimize="ram", cases=13, models=12),
    Setup("size", "gcc -Os", "generic", optimize="size", models=4),
    Setup("x86", "gcc -O2", "x86", cases=2),
    Setup("x86-clang", "clang -O2", "x86", cases=2),
    Setup("x86-as-avx2", f"gcc -O1 {UP_TO_AVX2}", "x86", HASWELL),
    Setup("x86-as-sse2", f"clang -O1 {UP_TO_SSE2}", "x86", NEHALEM, models=2),
    Setup("wasm-simd", "clang -O2 --target=wasm32-wasi", "wasm-simd", models=2, int8_models=1),
    Setup("aarch64-neon", "aarch64-linux-gnu-gcc -O2 -static", "arm-neon", "qemu-aarch64", models=3),
    Setup("arm32", "arm-linux-gnueabihf-gcc -O1 -static", "generic", "qemu-arm"),
    Setup("riscv64", "riscv64-linux-gnu-gcc -O1 -static", "generic", "qemu-riscv64"),
    Setup("big-endian", "s390x-linux-gnu-gcc -O1 -static", "generic", "qemu-s390x", cases=8, models=2),
    Setup("cortex-m0", "arm-none-eabi-gcc -O2", "cortex-m0", cases=2, int8_models=2),
    Setup("cortex-m3", "arm-none-eabi-gcc -O2", "cortex-m3", cases=1, models=0, int8_models=1),
    Setup("cortex-m4", "arm-none-eabi-gcc -O2", "cortex-m4", models=2, int8_models=ALL),
    Setup("cortex-m7", "arm-none-eabi-gcc -O2", "cortex-m7", cases=1, models=0, int8_models=1),
    Setup("cortex-m33", "clang -O2", "cortex-m33", cases=1, models=0, int8_models=1),
    Setup("cortex-m55", "clang -O2", "cortex-m55", int8_models=ALL),
    Setup("cortex-m55-gcc", "arm-none-eabi-gcc -O2", "cortex-m55", cases=1, models=0, int8_models=1),
    Setup("fast-math", "gcc -Ofast", cases=2),
    Setup("fast-math-clang", "clang -O2 -ffast-math", cases=2),
    Setup("fast-math-x86", f"gcc -Ofast {UP_TO_SSE2}", "x86", NEHALEM, cases=1, models=0),
    Setup("fast-math-wasm", "clang -Ofast --target=wasm32-wasi", "wasm-simd", cases=1),
    Setup("fast-math-cortex-m4", "arm-none-eabi-gcc -Ofast", "cortex-m4", cases=1, models=0, int8_models=1),
    Setup("fast-math-cortex-m55", "clang -Ofast", "cortex-m55", cases=1, models=0, int8_models=1),
    # What is tuned for one machine is right on the others, through the plain C fallback.
    *(
        Setup(f"fallback-{target}", "tcc", target, cases=5, models=4)
        for target in ("x86", "x86-avx2", "x86-avx512", "wasm-simd", "arm-neon", "cortex-m4", "cortex-m55")
    ),
]
COMPILING = [
    Setup("mingw", "x86_64-w64-mingw32-gcc -O1 -mavx2 -mfma", "x86-avx2", cases=2),
    Setup("mingw-x86", "x86_64-w64-mingw32-gcc -O1", "x86", cases=1, models=0),
    Setup("wasm", "clang -O1 --target=wasm32-wasi -isystem /usr/include/wasm32-wasi", "generic", cases=2),
]
REPEATING = [
    Setup("host", "cc", cases=13, models=8),
    Setup("cortex-m4", "cc", "cortex-m4", optimize="ram", cases=5, models=4),
]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    full = metafunc.config.getoption("full")
    for argument, setups in (("running", RUNNING), ("compiling", COMPILING), ("repeating", REPEATING)):
        if argument in metafunc.fixturenames:
            pairs = [(setup, folder) for setup in setups for folder in setup.folders(full)]
            metafunc.parametrize((argument, "folder"), pairs, ids=lambda item: item.name)


def test_outputs_are_golden(running: Setup, folder: Path, need: Need) -> None:
    options = ["--target", running.target, "--optimize", running.optimize, "--cc", running.cc]
    need(running.cc.split()[0])
    if running.on_board:
        need(*CORTEX_M_TOOLS)
    if running.target == "wasm-simd":
        need("node")
    if running.emulator:
        need(running.emulator.split()[0])
        options += ["--run", running.emulator]
    found = verdict(folder, *options)
    if running.emulator or running.on_board or "wasm32" in running.cc:
        assert not used_fallback(found), "the intrinsics went untested"


def test_builds_as_strict_c99(compiling: Setup, folder: Path, need: Need, tmp_path: Path) -> None:
    need(compiling.cc.split()[0])
    source = compile_model(folder, tmp_path / "net", "--target", compiling.target)
    assert run(*compiling.cc.split(), *STRICT_C99, "-c", source, "-o", tmp_path / "net.o") == ""


def test_two_runs_give_the_same_bytes(repeating: Setup, folder: Path, tmp_path: Path) -> None:
    def pair(place: Path) -> list[bytes]:
        place.mkdir()
        compile_model(folder, place / "net", "--target", repeating.target, "--optimize", repeating.optimize)
        return [(place / name).read_bytes() for name in ("net.c", "net.h")]

    identical = pair(tmp_path / "first") == pair(tmp_path / "second")  # Too long for pytest to show.
    assert identical


@pytest.mark.parametrize("model", OWN_MODELS, ids=lambda folder: folder.name)
def test_the_example_reads_its_drawing(model: Path, tmp_path: Path) -> None:
    run(ONNXCC, "compile", model / "model.onnx", "-o", tmp_path / "digits")
    sources = [ROOT / "examples/digits/main.c", tmp_path / "digits.c"]
    run("cc", f"-I{tmp_path}", *sources, "-lm", "-o", tmp_path / "digits")
    assert "This is a 7" in run(tmp_path / "digits")
