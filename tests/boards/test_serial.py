"""A board at a serial port: QEMU's UARTs on a pseudo-terminal, and stand-ins that misbehave."""

import contextlib
import os
import re
import select
import subprocess
import threading
import tty
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.product import CORTEX_M_TOOLS, ONNXCC, ROOT, STRICT_C99, Need, run

MPS2_MAIN = """#include "onnxcc_serial.h"
#define UART ((volatile uint32_t *)0x40004000)
void onnxcc_send(uint8_t byte) { while (UART[1] & 1) continue; UART[0] = byte; }
uint8_t onnxcc_receive(void) { while (!(UART[1] & 2)) continue; return (uint8_t)UART[0]; }
int main(void) { UART[4] = 16; UART[2] = 3; onnxcc_serve(); return 0; }
"""


@contextlib.contextmanager
def emulated(*command: str | Path) -> Iterator[str]:
    words = [*command, "-nodefaults", "-display", "none", "-serial", "pty"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as qemu:
        try:
            yield next(found[0] for line in qemu.stdout or [] if (found := re.findall(r"/dev/pts/\d+", line)))
        finally:
            qemu.kill()


@contextlib.contextmanager
def stand_in(answer: Callable[[bytes], bytes]) -> Iterator[str]:
    board, port = os.openpty()
    tty.setraw(port)
    done = threading.Event()

    def serve() -> None:
        while not done.is_set():
            if select.select([board], [], [], 0.05)[0]:
                os.write(board, answer(os.read(board, 256)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(port)
    finally:
        done.set()
        thread.join()
        os.close(board)
        os.close(port)


def test_the_example_board(tmp_path: Path, need: Need) -> None:
    need("riscv64-unknown-elf-gcc", "qemu-system-riscv32")
    run("env", f"ONNXCC={ONNXCC}", ROOT / "examples/own_board/build.sh", DIGITS_INT8, cwd=tmp_path)
    machine = ["-machine", "virt", "-bios", "none", "-icount", "0", "-kernel", tmp_path / "firmware.elf"]
    with emulated("qemu-system-riscv32", *machine) as port:
        commands.onnxcc("verify", DIGITS_INT8, "--target=riscv32", "--port", port)
        cycles = commands.report("bench", DIGITS_INT8, "--target=riscv32", "--port", port)["cycles"]
        other = commands.onnxcc("verify", DIGITS, "--target=riscv32", "--port", port, status=6)
    # This machine takes a cycle for each instruction.
    assert cycles == pytest.approx(
        commands.report("bench", DIGITS_INT8, "--target=riscv32")["instructions"], rel=0.02
    )
    assert "another compilation" in other.stderr


def test_a_board_without_a_counter(tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    options = ["--target=cortex-m3", "--selftest", DIGITS.parent]
    commands.onnxcc("harness", DIGITS, *options, "-o", tmp_path)
    (tmp_path / "main.c").write_text(MPS2_MAIN)
    start = ROOT / "examples/firmware"
    flags = ["-O2", "-mthumb", "-mcpu=cortex-m4", *STRICT_C99]
    run("arm-none-eabi-gcc", *flags, "-c", *tmp_path.glob("*.c"), cwd=tmp_path)
    link = ["-nostartfiles", "--specs=nano.specs", "-T", start / "firmware.ld", start / "startup.c", "-lm"]
    run("arm-none-eabi-gcc", *flags[:3], *tmp_path.glob("*.o"), *link, "-o", tmp_path / "firmware.elf")
    with emulated("qemu-system-arm", "-machine", "mps2-an386", "-kernel", tmp_path / "firmware.elf") as port:
        commands.onnxcc("verify", DIGITS, *options, "--port", port)
        assert "no counter" in commands.onnxcc("bench", DIGITS, *options, "--port", port, status=6).stderr


@pytest.mark.parametrize(
    ("to_greeting", "to_start", "cause"),
    [
        (b"", b"", "is silent"),
        (b"\xf8\x80 boot: ok\r\n", b"", "does not answer as"),
        (None, b"", "silent for 1 seconds"),
        (None, b"W\x01a\x00\x00", "sent garbled"),
        (None, b"hello", "sent garbled"),
        (None, b"X", "received garbled"),
        (None, b"E", "ended before"),
    ],
)
def test_a_board_that_misbehaves(
    to_greeting: bytes | None, to_start: bytes, cause: str, tmp_path: Path
) -> None:
    commands.onnxcc("harness", DIGITS, "--target=cortex-m0", "-o", tmp_path)
    greeting = b"onnxcc1" + re.findall(b'"(.*)"', (tmp_path / "firmware.h").read_bytes())[0]

    def answer(heard: bytes) -> bytes:
        return to_start if b"!" in heard else greeting if to_greeting is None else to_greeting

    with stand_in(answer) as port:
        said = commands.onnxcc(
            "verify", DIGITS, "--target=cortex-m0", "--port", port, "--timeout=1", status=6
        )
    assert cause in said.stderr


def test_a_file_is_no_port(tmp_path: Path) -> None:
    (tmp_path / "mine").write_text("mine")
    assert (
        "not a serial port" in commands.onnxcc("verify", DIGITS, "--port", tmp_path / "mine", status=6).stderr
    )
    assert (tmp_path / "mine").read_text() == "mine"
