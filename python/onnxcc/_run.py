"""Running a model once, through `onnxcc run`."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxcc._arguments import Model, as_file, as_words
from onnxcc._command import ask


def run(
    model: Model, inputs: Sequence[Any] | Mapping[str, Any], options: Sequence[str] = ()
) -> dict[str, Any]:
    """Compiles for these inputs, builds, runs once, and returns the outputs by name.

    Takes any signature: a sequence is a list, and an empty optional is None. To run a model many times, use
    `compile(model).load()`.
    """
    from onnxcc._values import as_list, from_json, write_inputs

    inputs, options = as_list(inputs), as_words(options, "options")
    with tempfile.TemporaryDirectory() as folder:
        path = as_file(model, folder)
        data = write_inputs(path, inputs, Path(folder, "test_data_set_0"))
        (result,) = ask("run", path, [*options, "--data", data] if len(inputs) else options)["sets"]
    return {output["name"]: from_json(output["value"]) for output in result["outputs"]}
