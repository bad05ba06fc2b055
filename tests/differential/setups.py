"""How a batch is compiled, built and run: the target, the C compiler with its flags, and onnxcc's options."""

from dataclasses import dataclass

from tests.operators.oracle import Draw
from tests.product import SANITIZED

CORTEX_M = [f"cortex-m{k}" for k in (0, 3, 4, 7, 33, 55)]
BOARDS = [*CORTEX_M, "riscv32", "avr"]
X86 = ["host", "x86", "x86-avx2", "x86-avx512"]
TARGETS = ["generic", *X86, "arm-neon", "wasm-simd", *BOARDS]


@dataclass(frozen=True)
class Build:
    target: str
    cc: str
    emulator: str = ""

    @property
    def is_portable(self) -> bool:
        """Whether this machine runs the target's plan with the plain C runtime."""
        return self.cc == "tcc" or (self.cc == SANITIZED and self.target not in ("generic", *X86))

    @property
    def is_on_board(self) -> bool:
        return self.target in BOARDS and not self.is_portable

    def options(self) -> list[str]:
        return [f"--cc={self.cc}", *([f"--run={self.emulator}"] if self.emulator else [])]

    def programs(self) -> list[str]:
        needed = [self.cc.split()[0], *self.emulator.split()[:1]]
        if self.is_portable:
            return needed
        runners = {"wasm-simd": "node", "riscv32": "qemu-system-riscv32", "avr": "simavr"}
        runners |= dict.fromkeys(CORTEX_M, "qemu-system-arm")
        return [*needed, *([runners[self.target]] if self.target in runners else [])]


@dataclass(frozen=True)
class Setup:
    build: Build
    options: tuple[str, ...] = ()
    # With this, --max-ram lies between the arena of the fastest plan and that of the smallest.
    has_tight_budget: bool = False


def native_build(draw: Draw, target: str) -> Build:
    """One that runs the target's own instructions."""
    flags = draw.one_of("-O1", "-O2", "-O2", "-O2", "-Os", "-O2 -ffast-math", "-Ofast")
    if target == "arm-neon":
        march = draw.one_of("armv8-a", "armv8.2-a+dotprod")
        cc = draw.one_of("aarch64-linux-gnu-gcc", "aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu")
        return Build(target, f"{cc} {flags} -static -march={march}", "qemu-aarch64")
    if target == "wasm-simd":
        return Build(target, f"clang --target=wasm32-wasi {flags}")
    if target in CORTEX_M:
        return Build(target, f"{draw.one_of('arm-none-eabi-gcc', 'arm-none-eabi-gcc', 'clang')} {flags}")
    if target in ("riscv32", "avr"):
        return Build(target, f"{'avr-gcc' if target == 'avr' else 'riscv64-unknown-elf-gcc'} {flags}")
    cc = f"{draw.one_of('gcc', 'gcc', 'clang')} {flags}"
    if target == "x86":  # It picks its kernels by the processor that it finds.
        return Build(target, cc, draw.one_of("", "qemu-x86_64 -cpu Haswell", "qemu-x86_64 -cpu Nehalem"))
    return Build(target, cc)


def random_build(draw: Draw, target: str) -> Build:
    """An optimising C compiler costs several times as much as all the rest, so most batches take tcc."""
    return draw.one_of(
        *[Build(target, "tcc")] * 6, Build(target, SANITIZED), *[native_build(draw, target)] * 3
    )


def random_setup(draw: Draw, build: Build, overrides: str) -> Setup:
    options = [
        f"--optimize={draw.one_of('speed', 'speed', 'size', 'ram')}",
        f"--io={draw.one_of('pointers', 'pointers', 'arena')}",
        f"-O{draw.one_of(*'2222222210')}",
        *draw.one_of([], [], ["--threads=2"], ["--threads=3"]),
    ]
    if build.target != "avr" and draw.between(0, 3) == 0:
        options.append("--weights=file")
    memory = draw.one_of("any", "any", "any", "tight", "tight", "pools")
    if memory == "pools":
        options += [f"--pool=fast={draw.one_of(256, 2048, 16384)}", "--pool=slow=64M:3"]
    return Setup(build, (*options, *overrides.split()), has_tight_budget=memory == "tight")
