"""`--selftest`, the hooks around kernels, and all the options of this folder at once."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8, QUICK, error_codes, onnxcc, report, write_model
from tests.product import CORTEX_M_TOOLS, SANITIZED, TONE, TONE_DATA, TONE_STATES, Need, build_program, run

EVERYTHING = [
    *TONE_STATES,
    *("--weights=file", "--replaceable=decay", "--weight-type=f16", "--activation-type=f16"),
    *("--selftest", str(TONE_DATA), "--io=arena"),
]
CALL_SELFTEST = """
    int main(void) {
      static net_arena_t arena;
      static net_selftest_t room;
      const int status = net_selftest(&arena, &room);
      printf("%s", status == 0 ? "passes" : status == NET_ERR_SELFTEST ? "differs" : "fails");
      return 0;
    }"""


def test_it_notices_a_wrong_result(tmp_path: Path) -> None:
    onnxcc("compile", DIGITS, "--target=generic", "--selftest", DIGITS.parent, "-o", tmp_path / "net")
    assert run(build_program(tmp_path, CALL_SELFTEST)) == "passes"
    faulty_ram = "-DNET_KERNEL_END(k)=if ((k) == 0) memset(arena, 0, NET_ARENA_BYTES)"
    assert run(build_program(tmp_path, CALL_SELFTEST, faulty_ram)) == "differs"


@pytest.mark.parametrize(("last", "verdict"), [(np.nan, "passes"), (1, "differs"), (np.inf, "differs")])
def test_run_time_sizes_and_special_values(tmp_path: Path, last: float, verdict: str) -> None:
    model = write_model(
        tmp_path, "(float[N] x) => (float[N] y, int64[1,M] at) { y = Log(x) at = NonZero(x) }"
    )
    np.savez(tmp_path / "data", x=[1.0, 0, -1], y=[0, -np.inf, last], at=[[0, 2]])
    options = ["--target=generic", "--dim=N<=5", "--selftest", tmp_path / "data.npz"]
    onnxcc("compile", model, *map(str, options), "-o", tmp_path / "net")
    assert run(build_program(tmp_path, CALL_SELFTEST)) == verdict


@pytest.mark.parametrize("cc", ["gcc -Ofast", "clang -Ofast"])
@pytest.mark.parametrize(
    ("x", "y", "status"), [(-1, np.nan, 0), (0, -np.inf, 0), (-1, 1, 1), (2, np.nan, 1), (2, np.inf, 1)]
)
def test_it_is_sound_under_fast_math(
    cc: str, x: float, y: float, status: int, tmp_path: Path, need: Need
) -> None:
    need(cc.split()[0])
    model = write_model(tmp_path, "(float[2] x) => (float[2] y) { y = Log(x) }")
    np.savez(tmp_path / "data", x=[1.0, x], y=[0.0, y])
    options = ["--target=generic", f"--cc={cc}", f"--selftest={tmp_path / 'data.npz'}"]
    found = report("verify", model, *options, status=status)
    assert error_codes(found) == ({"MODEL_ERR_SELFTEST"} if status else set())


def test_verify_runs_it(tmp_path: Path) -> None:
    np.savez(tmp_path / "wrong", image=np.zeros((1, 1, 8, 8)), probabilities=np.ones((1, 10)))
    found = report("verify", DIGITS, *QUICK, "--selftest", tmp_path / "wrong.npz", status=1)
    assert error_codes(found) == {"MODEL_ERR_SELFTEST"}


def test_on_a_board(need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    onnxcc("verify", DIGITS_INT8, "--target=cortex-m0", "--selftest", DIGITS_INT8.parent)
    onnxcc("verify", TONE, *EVERYTHING, "--target=cortex-m4", "--data", TONE_DATA)


def test_hooks_surround_each_kernel_of_the_report(tmp_path: Path) -> None:
    kernels = report("compile", DIGITS, "--target=generic", "-o", tmp_path / "net")["kernels"]
    main = (
        "int main(void) { static net_arena_t arena; float x[64] = {0}, y[10]; return net_run(&arena, x, y); }"
    )
    hooks = ['-DNET_KERNEL_BEGIN(k)=printf("(%d", k)', '-DNET_KERNEL_END(k)=printf(" %d)", k)']
    assert run(build_program(tmp_path, main, *hooks)) == "".join(f"({k} {k})" for k in range(len(kernels)))


def test_every_command_takes_all_the_options(tmp_path: Path) -> None:
    words = [str(TONE), *EVERYTHING, "--target=generic"]
    running = [*words, "--data", str(TONE_DATA), "--cc=cc -O0"]
    onnxcc("verify", *running, "--cc", SANITIZED)
    assert len(report("run", *running)["sets"]) == 4
    for found in (
        report("compile", *words, "-o", tmp_path / "net"),
        report("inspect", *words),
        report("bench", *running, "--seconds=0.01"),
    ):
        assert found["state_bytes"] == 32 * 4 and found["prepared_bytes"] == 4
        assert found["weights_file_bytes"] == (tmp_path / "net.weights").stat().st_size
    run("c++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc++", tmp_path / "net.h")
