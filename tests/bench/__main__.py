"""Times the generated C beside ONNX Runtime and OpenVINO, in turns on one core."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.engines import C_COMPILER, RUNTIMES, Repeat, empty_call, feed_of, generated_c
from tests.bench.report import Result, chart, table
from tests.product import CORPUS_MODELS, OWN_MODELS, ROOT, Failed

TURN_SECONDS = 0.02


def seconds_per_call(repeat: Repeat, times: int) -> float:
    start = time.process_time()
    repeat(times)
    return (time.process_time() - start) / times


def race(contestants: dict[str, Repeat], rounds: int) -> dict[str, float]:
    """The best turn of each. Taking turns spreads any disturbance over all of them."""
    times = dict.fromkeys(contestants, 1)
    for name, repeat in contestants.items():
        repeat(2)
        while seconds_per_call(repeat, times[name]) * times[name] < TURN_SECONDS / 2:
            times[name] *= 2
    turns = [
        {name: seconds_per_call(contestants[name], times[name]) for name in times} for _ in range(rounds)
    ]
    return {name: min(turn[name] for turn in turns) for name in contestants}


def measure(folder: Path, work: Path, rounds: int) -> Result:
    contestants = {"onnxcc": generated_c(folder, work)}
    for runtime in RUNTIMES:
        try:
            repeat = runtime.load(folder / "model.onnx", feed_of(folder))
            repeat(1)
        except Exception as error:  # The runtimes' exceptions have no other base in common.
            reason = str(error).strip().splitlines()[-1][:200]
            print(f"{runtime.name} refuses {folder.name}: {reason}", file=sys.stderr)
            continue
        contestants |= {runtime.name: repeat, f"empty {runtime.name}": empty_call(runtime, work)}
    best = race(contestants, rounds)
    names = [runtime.name for runtime in RUNTIMES if runtime.name in best]
    # The cost of a call from Python is not held against a runtime, unless noise makes it the whole time.
    rivals = {name: max(best[name] - best[f"empty {name}"], best[name] / 20) for name in names}
    return Result(folder.name, best["onnxcc"], rivals)


def conditions() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = ", ".join(f"{runtime.name} {runtime.version}" for runtime in RUNTIMES)
    return f"{found[1] if found else platform.machine()}, one thread; {C_COMPILER}; {versions}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="each with model.onnx and test_data_set_0")
    parser.add_argument("--chart", type=Path, default=ROOT / "build/performance.svg", help="the SVG to write")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    folders = args.folders or OWN_MODELS + CORPUS_MODELS
    results = []
    for folder in folders:
        print(f"timing {folder.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as work:
            try:
                results.append(measure(folder, Path(work), args.rounds))
            except Failed as failure:
                print(failure, file=sys.stderr)
    rivals = [runtime.name for runtime in RUNTIMES]
    if any(result.rivals for result in results):
        print(f"{table(results, rivals)}\n\n{conditions()}")
        args.chart.write_text(chart(results, rivals, conditions()))
        print(f"wrote {args.chart}", file=sys.stderr)
    return 0 if len(results) == len(folders) else 1


if __name__ == "__main__":
    sys.exit(main())
