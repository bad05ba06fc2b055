"""Every implementation of the runtime's vectors, and how a test gets to run it on this machine."""

from dataclasses import dataclass

from tests.product import Need

# The source for `x86` holds kernels for three instruction sets. These leave out those that cannot run.
HASWELL = "qemu-x86_64 -cpu Haswell"
UP_TO_AVX2 = "-DMODEL_NO_AVX512"
NEHALEM = "qemu-x86_64 -cpu Nehalem"
UP_TO_SSE2 = "-DMODEL_NO_AVX2"


@dataclass(frozen=True)
class Build:
    target: str
    cc: str = ""
    emulator: str = ""
    tools: tuple[str, ...] = ()

    def options(self, need: Need) -> list[str]:
        """The options of `verify`."""
        need(*self.tools, *self.cc.split()[:1], *self.emulator.split()[:1])
        chosen = {"--target": self.target, "--cc": self.cc, "--run": self.emulator}
        return [word for pair in chosen.items() if pair[1] for word in pair]


VECTOR_BUILDS = {
    "host": Build("host"),
    "x86-clang": Build("x86", "clang -O1"),
    "x86-as-avx2": Build("x86", f"gcc -O1 {UP_TO_AVX2}", HASWELL),
    "x86-as-sse2": Build("x86", f"gcc -O1 {UP_TO_SSE2}", NEHALEM),
    "neon": Build("arm-neon", "aarch64-linux-gnu-gcc -O1 -static", "qemu-aarch64"),
    "neon-dot": Build(
        "arm-neon", "aarch64-linux-gnu-gcc -O1 -static -march=armv8.2-a+dotprod", "qemu-aarch64"
    ),
    "wasm": Build("wasm-simd", tools=("clang", "node")),
    "helium": Build("cortex-m55", tools=("clang", "qemu-system-arm")),
    "plain-c": Build("x86-avx512", "tcc"),
}
