"""Times the generated C beside ONNX Runtime, OpenVINO and ncnn, in turns on one core."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.engines import C_COMPILER, RUNTIMES, Repeat, Runtime, empty_call, feed_of, generated_c
from tests.bench.operators import FAMILIES, Maker
from tests.bench.report import Result, chart, table
from tests.operators.oracle import write_case
from tests.product import CORPUS_MODELS, OWN_MODELS, ROOT, Failed

TURN_SECONDS = 0.02
CLIFF = 1.5  # An operator that takes this many times a runtime's time is named.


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


def measure(folder: Path, work: Path, runtimes: list[Runtime], rounds: int) -> Result:
    contestants = {"onnxcc": generated_c(folder, work)}
    for runtime in runtimes:
        try:
            repeat = runtime.load(folder / "model.onnx", feed_of(folder))
            repeat(1)
        except Exception as error:  # The runtimes' exceptions have no other base in common.
            reason = str(error).strip().splitlines()[-1][:200]
            print(f"{runtime.name} refuses {folder.name}: {reason}", file=sys.stderr)
            continue
        contestants |= {runtime.name: repeat, f"empty {runtime.name}": empty_call(runtime, work)}
    best = race(contestants, rounds)
    names = [runtime.name for runtime in runtimes if runtime.name in best]
    # The cost of a call from Python is not held against a runtime, unless noise makes it the whole time.
    rivals = {name: max(best[name] - best[f"empty {name}"], best[name] / 20) for name in names}
    return Result(folder.name, best["onnxcc"], rivals)


def conditions() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = ", ".join(f"{runtime.name} {runtime.version}" for runtime in RUNTIMES)
    return f"{found[1] if found else platform.machine()}, one thread; {C_COMPILER}; {versions}"


def measure_all(folders: list[Path], runtimes: list[Runtime], rounds: int) -> list[Result]:
    """Prints the table, which leaves out a model that onnxcc gets wrong."""
    results = []
    for folder in folders:
        print(f"timing {folder.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as work:
            try:
                results.append(measure(folder, Path(work), runtimes, rounds))
            except Failed as failure:
                print(failure, file=sys.stderr)
    print(f"{table(results, [runtime.name for runtime in runtimes])}\n")
    return results


def time_models(folders: list[Path], rounds: int, svg: Path) -> bool:
    results = measure_all(folders, RUNTIMES, rounds)
    if any(result.rivals for result in results):
        svg.write_text(chart(results, [runtime.name for runtime in RUNTIMES], conditions()))
        print(f"wrote {svg}", file=sys.stderr)
    return len(results) == len(folders)


def time_operators(rounds: int) -> bool:
    """Beside ONNX Runtime alone, which has them all."""
    with tempfile.TemporaryDirectory() as root:
        makers = {Path(root, name): make for family in FAMILIES.values() for name, make in family.items()}
        for folder, make in makers.items():
            model, feed = make(Maker(large=True))
            write_case(folder, model, [feed])
        results = measure_all(list(makers), RUNTIMES[:1], rounds)
    slow = [
        result.model for result in results if any(result.seconds > CLIFF * t for t in result.rivals.values())
    ]
    print(f"Over {CLIFF} times ONNX Runtime's time: {'; '.join(slow) or 'none'}\n")
    return len(results) == len(makers)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="each with model.onnx and test_data_set_0")
    parser.add_argument("--operators", action="store_true", help="time only the single operators")
    parser.add_argument("--chart", type=Path, default=ROOT / "build/performance.svg", help="the SVG to write")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    whole = True
    if args.folders or not args.operators:
        whole &= time_models(args.folders or OWN_MODELS + CORPUS_MODELS, args.rounds, args.chart)
    if args.operators or not args.folders:
        whole &= time_operators(args.rounds)
    print(conditions())
    return 0 if whole else 1


if __name__ == "__main__":
    sys.exit(main())
