"""A long run of random graphs: python -m tests.differential FIRST COUNT"""

import argparse
import shlex
import sys
from pathlib import Path

from tests.differential.graphs import FAMILIES
from tests.differential.trials import against_references, find_fault, random_options, same_bits

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int, help="how many graphs")
parser.add_argument("--batch", type=int, default=25, help="graphs in one model")
parser.add_argument("--family", choices=FAMILIES, default="mixed", help="what kind of graphs")
parser.add_argument("--options", type=shlex.split, default=[], help="for onnxcc, over the random ones")
parser.add_argument("--keep", type=Path, default=Path("build/differential"), help="where failures go")
args = parser.parse_args()

quantized = args.family == "quantized"
failed = False
for first in range(args.first, args.first + args.count, args.batch):
    # Only the highest level of optimisation is sure to use the same integer forms.
    options = random_options(first, "2" if quantized else "") + args.options
    graphs = [FAMILIES[args.family](first + k) for k in range(args.batch)]
    check = (same_bits if quantized else against_references)(options)
    fault = find_fault(graphs, check, args.keep / str(first))
    print("FAIL" if fault else "ok", first, shlex.join(options), fault, flush=True)
    failed |= bool(fault)
sys.exit(failed)
