"""Building the generated code as a shared library that this processor can run."""

import contextlib
import ctypes
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from onnxcc._command import TOOL_FAILED, Error, call
from onnxcc._files import LIBRARY_MARK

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


# This C is built into every library. onnxcc_lacking() names an extension that the flags turned on and the
# processor lacks. It must run in this process, since under an emulator the C compiler sees another processor.
# onnxcc_mark shows that the library is ours, so that `save` may replace it.
PROBE = (
    'const char onnxcc_mark[] = "' + LIBRARY_MARK.decode() + '";\n'
    "const char *onnxcc_lacking(void);\nconst char *onnxcc_lacking(void) {\n"
    + "".join(
        f'#ifdef __{name.upper()}__\n  if (!__builtin_cpu_supports("{name}")) return "{name}";\n#endif\n'
        for name in X86_FEATURES
    )
    + "  return 0;\n}\n"
)


def _build(command: Sequence[str], *sources: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        probe, library = Path(folder, "probe.c"), Path(folder, "library.so")
        probe.write_text(PROBE)
        try:
            call([*command, "-shared", "-fPIC", *sources, probe, "-lm", "-o", library])
            return library.read_bytes()
        except (Error, OSError) as error:
            raise Error(f"{command[0]} gave no library that loads: {error}", TOOL_FAILED) from None


def open_library(contents: bytes, origin: str = "the library was built") -> ctypes.CDLL:
    """Loads a shared library. Raises an Error if it has instructions that would kill this process."""
    # Under a path that it has seen, the loader would hand back the earlier library.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "library.so")
        path.write_bytes(contents)
        try:
            library = ctypes.CDLL(str(path))
        except OSError as error:
            raise Error(f"the C compiler gave no library that loads: {error}", TOOL_FAILED) from None
    library.onnxcc_lacking.restype = ctypes.c_char_p
    if feature := library.onnxcc_lacking():
        raise Error(f"{origin} for {feature.decode()}, which this processor lacks", TOOL_FAILED)
    return library


def _check_processor(command: Sequence[str]) -> None:
    open_library(_build([*command, "-O0"]), f"{shlex.join(command)} builds")


def _choose_command(cc: str | None, target_flags: str) -> list[str]:
    """Uses the target's flags if this processor can run the result, and else builds the plain C fallback."""
    plain = shlex.split(cc or f"{os.environ.get('CC', 'cc')} -O2")
    if not cc and "-mthumb" not in target_flags:
        tuned = plain + shlex.split(target_flags)
        with contextlib.suppress(Error):
            _check_processor(tuned)
            return tuned
    _check_processor(plain)
    return plain


def build_library(source: Path, target_flags: str, cc: str | None) -> bytes:
    return _build(_choose_command(cc, target_flags), source.absolute())
