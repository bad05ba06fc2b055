"""Cores, ABIs and assembler dialects other than those that a target is tuned for."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import DIGITS_INT8, onnxcc, report, write_model
from tests.product import CORTEX_M_TOOLS, STRICT_C99, Need, run

GCC = "arm-none-eabi-gcc"
BOARD_TOOLS = (*CORTEX_M_TOOLS, "clang")
UNSUPPORTED = 4
# Floor is one instruction from FPv5 on, and a call of the C library before.
FLOOR = "(float[9] x) => (float[9] y) { y = Floor(x) }"
# Rows of eight bytes are read in place, and `verify` puts a tensor of bytes at an odd address.
PRODUCT = f"""(int8[5,8] x) => (int32[5,4] y) <int8[8,4] w = {{{",".join(map(str, range(-16, 16)))}}}> {{
    y = MatMulInteger(x, w) }}"""


@pytest.mark.parametrize(
    ("cc", "board"),
    [
        (f"{GCC} -mcpu=cortex-m3", "mps2-an385"),
        (f"{GCC} -mfloat-abi=soft", "mps2-an386"),
        (f"{GCC} -mfloat-abi=softfp", "mps2-an386"),
        (f"{GCC} -mcpu=cortex-m7 -mfloat-abi=hard", "mps2-an500"),
        (f"{GCC} -mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-sp-d16", "mps2-an500"),
        (f"{GCC} -mcpu=cortex-m23", "mps2-an505"),
        (f"{GCC} -mcpu=cortex-m33 -mfloat-abi=hard", "mps2-an505"),
        (f"{GCC} -mcpu=cortex-m55+nomve -mfloat-abi=hard", "mps3-an547"),
        ("clang -mfloat-abi=soft", "mps2-an386"),
        ("clang -flto", "mps2-an386"),
        ("clang --target=thumbv7em-none-eabihf -mcpu=cortex-m7", "mps2-an500"),
        ("clang -mcpu=cortex-m33 -mfloat-abi=hard", "mps2-an505"),
    ],
)
def test_the_board_has_the_core_that_the_compiler_builds_for(
    cc: str, board: str, tmp_path: Path, need: Need
) -> None:
    need(*BOARD_TOOLS)
    found = report("verify", write_model(tmp_path, FLOOR), "--target=cortex-m4", f"--cc={cc}")
    assert board in found["tools"]


def test_a_compiler_for_another_profile_is_refused(tmp_path: Path, need: Need) -> None:
    need(*BOARD_TOOLS)
    done = onnxcc(
        "verify", write_model(tmp_path, FLOOR), "--target=cortex-m4", f"--cc={GCC} -mcpu=cortex-a7", status=6
    )
    assert "Cortex-M" in done.stderr


@pytest.mark.parametrize(
    ("target", "flags", "code_that_ran"),
    [
        ("cortex-m4", "-mcpu=cortex-m3", "plain C"),
        ("cortex-m55", "-mfloat-abi=soft", "DSP"),
        ("cortex-m55", "-mcpu=cortex-m55+nofp -mfloat-abi=hard", "integer Helium"),
    ],
)
def test_a_lesser_core_is_right_and_noted(target: str, flags: str, code_that_ran: str, need: Need) -> None:
    need(*BOARD_TOOLS)
    (note,) = report("verify", DIGITS_INT8, f"--target={target}", f"--cc={GCC} {flags}")["notes"]
    assert code_that_ran in note


def test_integer_helium_keeps_the_integer_kernels(need: Need) -> None:
    need(*BOARD_TOOLS)

    def instructions(core: str) -> int:
        cc = f"--cc=clang -mcpu={core} -mfloat-abi=hard"
        return int(report("bench", DIGITS_INT8, "--target=cortex-m55", cc)["instructions"])

    assert instructions("cortex-m55+nomve.fp") < 1.2 * instructions("cortex-m55")


@pytest.mark.parametrize("compiler", [GCC, "clang"])
@pytest.mark.parametrize("extra", [[], ["--replaceable=w"]], ids=["constant", "replaceable"])
def test_no_access_is_unaligned_where_that_is_asked(
    compiler: str, extra: list[str], tmp_path: Path, need: Need
) -> None:
    need(*BOARD_TOOLS)
    onnxcc(
        "verify",
        write_model(tmp_path, PRODUCT),
        "--target=cortex-m4",
        f"--cc={compiler} -mno-unaligned-access",
        *extra,
    )


@pytest.mark.parametrize("core", ["haswell", "alderlake", "skylake-avx512", "cascadelake"])
def test_intel_syntax_gives_the_same_instructions(core: str, tmp_path: Path, need: Need) -> None:
    need("x86_64-linux-gnu-gcc")
    target = "x86-avx2" if core in ("haswell", "alderlake") else "x86-avx512"
    onnxcc("compile", DIGITS_INT8, f"--target={target}", "-o", tmp_path / "net")

    def built(syntax: str) -> str:
        run("x86_64-linux-gnu-gcc", "-O1", f"-march={core}", f"-masm={syntax}", "-c", "net.c", cwd=tmp_path)
        return run("x86_64-linux-gnu-objdump", "-d", "net.o", cwd=tmp_path)

    identical = built("intel") == built("att")  # Too long for pytest to show.
    assert identical


@pytest.mark.parametrize("flags", ["-mavx2", "-mavx2 -mfma"])
def test_clang_for_windows_builds_it(flags: str, tmp_path: Path, need: Need) -> None:
    need("clang")
    model = write_model(tmp_path, "(float[16] x) => (float[16] y) { y = Sigmoid(x) }")
    onnxcc("compile", model, "--target=x86-avx2", "-o", tmp_path / "net")
    # This stands in for Microsoft's C library.
    (tmp_path / "string.h").write_text("void *memcpy(void *, const void *, size_t);\n")
    cc = ["clang", "--target=x86_64-pc-windows-msvc", "-ffreestanding", "-I.", *flags.split(), *STRICT_C99]
    assert ("vfmadd" in run(*cc, "-O1", "-S", "-o-", "net.c", cwd=tmp_path)) == ("-mfma" in flags)


@pytest.mark.parametrize("compiler", [GCC, "clang"])
def test_helium_tells_subnormals_from_zero(compiler: str, tmp_path: Path, need: Need) -> None:
    need(*BOARD_TOOLS)
    graph = """(float[8] x, float[8] r)
        => (float[8] l, float[8] s, float[8] f, bool[8] b, bool[8] g, bool[8] e) {
        l = Log(x) s = Sign(x) f = Floor(x) b = Cast<to=9>(x) g = Greater(x, r) e = Equal(x, r) }"""
    x = np.array([1e-45, 1e-40, 1.1e-38, -1e-45, -1e-40, 0, -0.0, 1], np.float32)
    r = np.roll(x, 1)
    with np.errstate(all="ignore"):
        np.savez(
            tmp_path / "data.npz",
            x=x,
            r=r,
            l=np.log(x),
            s=np.sign(x),
            f=np.floor(x),
            b=x != 0,
            g=x > r,
            e=x == r,
        )
    onnxcc(
        "verify",
        write_model(tmp_path, graph),
        "--data",
        tmp_path / "data.npz",
        "--target=cortex-m55",
        f"--cc={compiler}",
    )


@pytest.mark.parametrize(
    ("graph", "culprit"),
    [
        ("(float[40000,30000] x) => (float[1,1] y) { y = ReduceSum(x) }", "input 'x'"),
        ("(float[40000,1] a, float[30000] b) => (float[40000,30000] y) { y = Add(a, b) }", "output 'y'"),
        (
            "(float[500000000] a, float[500000000] b) => (float[500000000] y) { y = Add(a, b) }",
            "inputs, outputs and arena",
        ),
    ],
)
def test_what_32_bits_cannot_address_is_refused(graph: str, culprit: str, tmp_path: Path) -> None:
    words = ["compile", str(write_model(tmp_path, graph)), "-o", str(tmp_path / "net")]
    assert culprit in onnxcc(*words, "--target=cortex-m4", status=UNSUPPORTED).stderr
    onnxcc(*words, "--target=generic")
