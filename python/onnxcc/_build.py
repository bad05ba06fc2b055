"""Building the generated code as a shared library that this processor can run."""

import contextlib
import ctypes
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from onnxcc._command import Error, call
from onnxcc._compile import Compiled

TOOL_FAILED = 6

# The extensions that the flags of our x86 targets turn on, as __builtin_cpu_supports names them.
X86_FEATURES = [
    "avx",
    "avx2",
    "fma",
    "bmi2",
    "avx512f",
    "avx512bw",
    "avx512cd",
    "avx512dq",
    "avx512vl",
    "avx512vnni",
]


def _load(command: Sequence[str], source: Path) -> ctypes.CDLL:
    library = source.with_suffix(".so")
    try:
        call([*command, "-shared", "-fPIC", source, "-lm", "-o", library])
        return ctypes.CDLL(str(library))
    except (Error, OSError) as error:
        raise Error(f"{command[0]} gave no library that loads: {error}", TOOL_FAILED) from None


def _check_processor(command: Sequence[str]) -> None:
    """Raises an Error if `command` builds with instructions that would kill this process.

    The processor is asked from inside this process, since under an emulator the C compiler sees another.
    """
    tests = "".join(
        f'#ifdef __{name.upper()}__\n  if (!__builtin_cpu_supports("{name}")) return "{name}";\n#endif\n'
        for name in X86_FEATURES
    )
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.c")
        probe.write_text(
            f"const char *lacking(void);\nconst char *lacking(void) {{\n{tests}  return 0;\n}}\n"
        )
        lacking = _load([*command, "-O0"], probe).lacking
    lacking.restype = ctypes.c_char_p
    if feature := lacking():
        raise Error(
            f"{shlex.join(command)} builds for {feature.decode()}, which this processor lacks", TOOL_FAILED
        )


def _choose_command(cc: str | None, target_flags: str) -> list[str]:
    """Code for another machine has a fallback in plain C, which needs none of the target's flags."""
    plain = shlex.split(cc or f"{os.environ.get('CC', 'cc')} -O2")
    if not cc and "-mthumb" not in target_flags:
        tuned = plain + shlex.split(target_flags)
        with contextlib.suppress(Error):
            _check_processor(tuned)
            return tuned
    _check_processor(plain)
    return plain


def build_library(compiled: Compiled, cc: str | None) -> ctypes.CDLL:
    command = _choose_command(cc, compiled.report["c_flags"])
    with tempfile.TemporaryDirectory() as folder:
        compiled.save(folder)
        return _load(command, Path(folder, f"{compiled.name}.c"))
