"""Real models against their golden outputs, with every toolchain."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.commands import used_fallback, verdict
from tests.product import (
    CORPUS_CASES,
    CORPUS_MODELS,
    CORTEX_M_TOOLS,
    ONNXCC,
    OWN_MODELS,
    ROOT,
    STRICT_C99,
    Need,
    compile_model,
    one_in,
    run,
)

LARGE_BYTES = 1_200_000
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


@dataclass(frozen=True)
class Setup:
    """Always takes our own models, and of the corpus one folder in `sample`."""

    name: str
    cc: str
    target: str = "host"
    emulator: str = ""
    optimize: str = "speed"
    sample: int = 6
    takes_large: bool = False

    @property
    def on_board(self) -> bool:
        return self.target.startswith("cortex-m") and self.cc.split()[0] in ("arm-none-eabi-gcc", "clang")

    def takes(self, folder: Path, full: bool) -> bool:
        large = (folder / "model.onnx").stat().st_size > LARGE_BYTES
        if full:
            return not (large and self.on_board)
        if folder in OWN_MODELS or (self.on_board and folder.name.endswith("_int8")):
            return True
        return (self.takes_large or not large) and one_in(self.sample, f"{self.name} {folder.name}")


RUNNING = [
    Setup("gcc", "gcc -O2", sample=1, takes_large=True),
    Setup("clang", "clang -O2"),
    Setup("tcc", "tcc", sample=1),
    Setup("sanitizers", f"gcc -O1 {SANITIZERS}", sample=2),
    Setup("sanitizers-generic", f"gcc -O0 {SANITIZERS}", "generic", sample=2),
    Setup("sanitizers-ram", f"gcc -O0 {SANITIZERS}", "generic", optimize="ram", sample=2),
    Setup("size", "gcc -Os", "generic", optimize="size"),
    Setup("x86", "gcc -O2", "x86", sample=12),
    Setup("x86-clang", "clang -O2", "x86", sample=12),
    Setup("x86-as-avx2", "gcc -O1", "x86", "qemu-x86_64 -cpu Haswell", sample=12),
    Setup("x86-as-sse2", "clang -O1", "x86", "qemu-x86_64 -cpu Nehalem"),
    Setup("wasm-simd", "clang -O2 --target=wasm32-wasi", "wasm-simd", sample=4),
    Setup("aarch64-neon", "aarch64-linux-gnu-gcc -O2 -static", "arm-neon", "qemu-aarch64", sample=3),
    Setup("arm32", "arm-linux-gnueabihf-gcc -O1 -static", "generic", "qemu-arm"),
    Setup("riscv64", "riscv64-linux-gnu-gcc -O1 -static", "generic", "qemu-riscv64"),
    Setup("big-endian", "s390x-linux-gnu-gcc -O1 -static", "generic", "qemu-s390x", sample=3),
    Setup("cortex-m0", "arm-none-eabi-gcc -O2", "cortex-m0", sample=12),
    Setup("cortex-m3", "arm-none-eabi-gcc -O2", "cortex-m3", sample=24),
    Setup("cortex-m4", "arm-none-eabi-gcc -O2", "cortex-m4"),
    Setup("cortex-m7", "arm-none-eabi-gcc -O2", "cortex-m7", sample=24),
    Setup("cortex-m33", "clang -O2", "cortex-m33", sample=24),
    Setup("cortex-m55", "clang -O2", "cortex-m55"),
    Setup("cortex-m55-gcc", "arm-none-eabi-gcc -O2", "cortex-m55", sample=12),
    Setup("fast-math", "gcc -Ofast", sample=12),
    Setup("fast-math-clang", "clang -O2 -ffast-math", sample=12),
    Setup("fast-math-x86", "gcc -Ofast", "x86", "qemu-x86_64 -cpu Nehalem", sample=24),
    Setup("fast-math-wasm", "clang -Ofast --target=wasm32-wasi", "wasm-simd", sample=24),
    Setup("fast-math-cortex-m4", "arm-none-eabi-gcc -Ofast", "cortex-m4", sample=24),
    Setup("fast-math-cortex-m55", "clang -Ofast", "cortex-m55", sample=24),
    # What is tuned for one machine is right on the others, through the plain C fallback.
    *(
        Setup(f"fallback-{target}", "tcc", target)
        for target in ("x86", "x86-avx2", "x86-avx512", "wasm-simd", "arm-neon", "cortex-m4", "cortex-m55")
    ),
]
COMPILING = [
    Setup("mingw", "x86_64-w64-mingw32-gcc -O1 -mavx2 -mfma", "x86-avx2", sample=12),
    Setup("mingw-x86", "x86_64-w64-mingw32-gcc -O1", "x86", sample=24),
    Setup("wasm", "clang -O1 --target=wasm32-wasi -isystem /usr/include/wasm32-wasi", "generic", sample=12),
]
REPEATING = [Setup("host", "cc", sample=2), Setup("cortex-m4", "cc", "cortex-m4", optimize="ram")]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    full = metafunc.config.getoption("full")
    folders = OWN_MODELS + CORPUS_MODELS + CORPUS_CASES
    for argument, setups in (("running", RUNNING), ("compiling", COMPILING), ("repeating", REPEATING)):
        if argument in metafunc.fixturenames:
            pairs = [(setup, folder) for setup in setups for folder in folders if setup.takes(folder, full)]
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
