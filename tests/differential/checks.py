"""The oracles. Each writes a case to a folder, runs onnxcc on it, and raises a `Fault` if it is wrong."""

import base64
import json
import re
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tests.differential.builder import Tensor, plain_session
from tests.differential.cases import Case, Extra
from tests.differential.setups import Build, Setup
from tests.operators.oracle import Array
from tests.product import ONNXCC

KEEP_DEAD = "--disable-pass=regions"
PLAINEST = Setup(Build("generic", "tcc"), ("--disable-pass=schedule", "--disable-pass=layout"))
MOST_SECONDS = 900

Check = Callable[[Case, Setup, Path], None]
Results = list[dict[str, Array]]  # The outputs of each data set.


@dataclass
class Fault(Exception):
    kind: str  # Shrinking keeps it, or a wrong result could turn into a model that is rightly refused.
    message: str
    output: Tensor | None = None


def onnxcc(command: str, model: Path, *options: str) -> Any:
    """Returns the report, and adds the command to commands.sh beside the model."""
    words = [str(ONNXCC), command, str(model), "--verify-passes", *options]
    with model.with_name("commands.sh").open("a") as log:
        print(shlex.join(words), file=log)
    try:
        done = subprocess.run([*words, "--json"], capture_output=True, text=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise Fault("hang", f"{command} did not end") from None
    if done.returncode != 0 and (command, done.returncode) != ("verify", 1):
        message = (done.stderr or done.stdout or "no message")[:1500]
        opening = re.match(r"[^\d'/\n]*", message)  # What does not depend on the model.
        raise Fault(f"status {done.returncode} {opening and opening[0]}", message)
    return json.loads(done.stdout)


def compile_options(case: Case, setup: Setup, model: Path) -> list[str]:
    options = [*case.options(), f"--target={setup.build.target}", *setup.options]
    if setup.has_tight_budget:
        goals = ([], ["--optimize=ram"])
        reports = [onnxcc("compile", model, f"--output={model.parent}/m", *options, *goal) for goal in goals]
        least, most = sorted(report["arena_bytes"] for report in reports)
        options.append(f"--max-ram={max(least + (most - least) // 3, 1)}")
    return options


def array_of(value: dict[str, Any]) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(value["elem_type"])
    return np.frombuffer(base64.b64decode(value["raw_data"]), dtype).reshape(value["shape"])


def run(case: Case, setup: Setup, model: Path) -> Results:
    report = onnxcc("run", model, *compile_options(case, setup, model), *setup.build.options())
    return [{each["name"]: array_of(each["value"]) for each in data["outputs"]} for data in report["sets"]]


def compare(case: Case, actual: Results, expected: Results, tolerance: Callable[[Tensor], float]) -> None:
    for k, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        for t in case.outputs:
            got, want = ours[t.name], theirs[t.name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                raise Fault("shape", f"set {k}: {t.name} is {got.dtype}{got.shape}, not {want.shape}", t)
            differs = got != want
            errors = np.abs(got[differs].astype(np.float64) - want[differs])
            if errors.size and not (tolerance(t) > 0 and errors.max() <= tolerance(t)):
                at = errors.argmax()
                found = f"{got[differs][at]} where {want[differs][at]} is right"
                raise Fault("value", f"set {k}: {t.name} has {found} (allowed: {tolerance(t):.2g})", t)


def against_references(case: Case, setup: Setup, folder: Path) -> None:
    """Compares with ONNX Runtime, and off the boards with the evaluator too.

    On wild data nothing may trap or overrun, and what involves no floats must still be exact.
    """
    if setup.build.is_on_board:  # There `verify` also measures, which costs more than the check.
        expected = [case.expected(k) for k in range(case.sets)]
        compare(case, run(case, setup, case.write(folder)), expected, lambda t: t.tolerance)
        return
    extras = tuple(Extra) if case.takes_extras() else ()
    model = case.write(folder, extras)
    options = [*compile_options(case, setup, model), *setup.build.options()]
    report = onnxcc("verify", model, *options, "--atol=0", "--rtol=0", "--steps=0")
    names = [*["ONNX Runtime"] * case.sets, *(extra.value for extra in extras)]
    for name, verdict in zip(names, report["sets"], strict=True):
        is_wild, failure = name.startswith("wild"), verdict["failure"]
        if is_wild and "should have returned" in failure and KEEP_DEAD not in options:
            # The check of an index goes with a tensor that no output needs. With that kept, it must stop.
            against_references(case, replace(setup, options=(*setup.options, KEEP_DEAD)), folder / "kept")
        elif failure and not (is_wild and "code returned" in failure):
            raise Fault("failure", f"{name}: {failure}")
        if failure:
            continue
        comparisons = {found["name"]: found for found in verdict["outputs"]}
        for t in case.outputs:
            found = comparisons[t.name]
            error = np.inf if found["max_error"] is None else found["max_error"]
            is_close = error <= (np.inf if is_wild and t.unit else t.tolerance)
            if not found["ok"] and not (is_close and "elements differ" in found["mismatch"]):
                raise Fault("value", f"{name}: {t.name}: {found['mismatch']} (allowed: {t.tolerance:.2g})", t)


def same_bits(case: Case, setup: Setup, folder: Path) -> None:
    """Compares with the plainest code that there is."""
    model = case.write(folder)
    compare(case, run(case, setup, model), run(case, PLAINEST, model), lambda _: 0)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def against_saved_model(case: Case, setup: Setup, folder: Path) -> None:
    """Checks --quantize, calibrated on the data sets themselves, in three steps.

    The target must give the integers of the generic code. That code must be as near to the saved QDQ model in
    ONNX Runtime as ties that round the other way allow. And with 8-bit weights, the saved model must be near
    the float one.
    """
    model, saved = case.write(folder), folder / "quantized.onnx"
    scheme = next(option for option in setup.options if option.startswith("--quantize="))
    quantize = (scheme, f"--calibration={folder}")
    plain = run(case, Setup(PLAINEST.build, quantize), model)
    actual = run(case, replace(setup, options=(*setup.options, *quantize)), model)
    # An output that only scales or shifts an input stays float.
    compare(case, actual, plain, lambda t: 4 * t.unit * float(np.abs(t.values[0]).max()))

    onnxcc("compile", model, *case.options(), *quantize, f"--save-quantized={saved}", f"--output={folder}/m")
    session = plain_session(saved.read_bytes())
    names = [t.name for t in case.outputs]
    theirs = [dict(zip(names, session.run(names, case.feed(k)), strict=True)) for k in range(case.sets)]
    floats = [case.expected(k) for k in range(case.sets)]
    for t in case.outputs:
        ours, qdq, exact = (np.stack([data[t.name] for data in sets]) for sets in (plain, theirs, floats))
        # An output may be small beside the tensors before it, whose steps then decide its error.
        signal = max(rms(source.values[0]) for source in [t, *t.sources] if source.tolerance < np.inf)
        loss, distance = rms(qdq - exact), rms(ours - qdq)
        if not distance <= 2 * loss + 0.02 * signal:
            raise Fault(
                "value", f"{t.name} is {distance:.2g} from the saved model, which loses {loss:.2g}", t
            )
        if scheme != "--quantize=int4" and not loss <= 0.25 * signal:
            raise Fault("loss", f"the saved model loses {loss:.2g} of {signal:.2g} in {t.name}", t)
