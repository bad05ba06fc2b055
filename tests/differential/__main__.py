"""Runs batches of random graphs, one for each seed from FIRST up, until COUNT graphs have run."""

import argparse
import itertools
import os
import shlex
import sys
from collections import Counter
from pathlib import Path

from tests.differential.batches import random_batch
from tests.differential.families import FAMILIES
from tests.differential.setups import TARGETS


def cpu_seconds() -> float:
    """Of this process and of those that it waited for."""
    return sum(os.times()[:4])


class Tally:
    def __init__(self, heading: str, names: list[str]) -> None:
        self.heading = heading
        self.rows = {name: Counter[str]() for name in names}

    def print(self) -> None:
        columns = ["graphs", "native", "faults", "CPU s"]
        print(f"\n{self.heading:20}", *(f"{column:>8}" for column in columns))
        for name, row in [*self.rows.items(), ("all", sum(self.rows.values(), Counter[str]()))]:
            if row:
                print(f"{name:20}", *(f"{row[column]:8.0f}" for column in columns))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many graphs")
    parser.add_argument("--family", choices=FAMILIES, default="", help="only this kind of graph")
    parser.add_argument("--target", choices=TARGETS, default="", help="only this target")
    parser.add_argument("--native", action="store_true", help="only the target's own compilers, never tcc")
    parser.add_argument("--keep", type=Path, default=Path("build/differential"), help="where faults go")
    args = parser.parse_args()
    filters = [f"--{name}={value}" for name in ("family", "target") if (value := getattr(args, name))]
    filters += ["--native"] * args.native

    by_family, by_target = Tally("family", list(FAMILIES)), Tally("target", TARGETS)
    total = faults = 0
    for seed in itertools.count(args.first):
        if total >= args.count:
            break
        start = cpu_seconds()
        batch = random_batch(seed, args.family, args.target, native=args.native)
        build, keep = batch.setup.build, args.keep.resolve() / f"{batch.family}-{seed}"
        count, fault = batch.run(keep)
        seconds = cpu_seconds() - start
        print(
            "FAIL" if fault else "ok",
            seed,
            batch.family,
            build.target,
            build.cc,
            f"({count}, {seconds:.1f} s)",
        )
        if fault:
            report = f"{fault}\nThe whole batch: {parser.prog} {seed} 1 {shlex.join(filters)}\n"
            (keep / "fault.txt").write_text(report)
            print(report)
        sys.stdout.flush()
        native = 0 if build.is_portable else count
        for row in (by_family.rows[batch.family], by_target.rows[build.target]):
            row.update({"graphs": count, "native": native, "faults": bool(fault), "CPU s": seconds})
        total += count
        faults += bool(fault)
    by_family.print()
    by_target.print()
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
