"""--custom-op: operators that the user writes in C."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.cli.commands import DIGITS, error_codes, onnxcc, report
from tests.layers import save_model
from tests.product import CORTEX_M_TOOLS, Need

SCALE = """
#include "model.h"
int com_acme_Scale(const float *x, const int64_t *shape, int rank, float *y, const int64_t *y_shape,
                   int y_rank, float by) {
  int64_t count = 1;
  if (rank != y_rank || by < 0) return 7;
  for (int k = 0; k < rank; ++k) count *= shape[k] == y_shape[k] ? shape[k] : 0;
  for (int64_t k = 0; k < count; ++k) y[k] = x[k] * by;
  return 0;
}
"""
TWO_SCALES = """(float[n, 3] x) => (float[3, n] y) <float[n, 3] b> {
    a = Relu(x)  b = com.acme.Scale<by = 2.0>(a)  c = Transpose(b)  y = com.acme.Scale<by = 1.5>(c) }"""
X = np.arange(-2, 4, dtype=np.float32).reshape(2, 3)


def linked(folder: Path, code: str, **arrays: Any) -> list[str | Path]:
    (folder / "kernels.c").write_text(code)
    np.savez(folder / "data.npz", **arrays)
    return ["--link", folder / "kernels.c", "--data", folder / "data.npz"]


def test_refusal_names_the_option(tmp_path: Path) -> None:
    model = save_model(tmp_path, TWO_SCALES)
    assert "--custom-op com.acme.Scale" in onnxcc("compile", model, cwd=tmp_path, status=4).stderr


@pytest.mark.parametrize("options", [[], ["--dim", "n<=5", "--io", "arena"], ["--target", "cortex-m4"]])
def test_calls_with_shapes_and_attributes(tmp_path: Path, need: Need, options: list[str]) -> None:
    if "cortex-m4" in options:
        need(*CORTEX_M_TOOLS)
    data = linked(tmp_path, SCALE, x=X, y=3 * np.maximum(X, 0).T)
    onnxcc("verify", save_model(tmp_path, TWO_SCALES), "--custom-op", "com.acme.Scale", *data, *options)


def test_every_kind_of_argument(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[2, 3] x) => (int32[2] a, float b) {
           a, "", b = com.acme.All<int = -5, text = "*/ ??/", sizes = [4, 5], gains = [0.5],
                                   names = ["p", "q"]>(x, "", x) }""",
    )
    code = """
    #include <string.h>
    #include "model.h"
    int all(const float *x, const int64_t *xs, int xr, const float *again, const int64_t *gs, int gr,
            int32_t *a, const int64_t *as, int ar, float *b, const int64_t *bs, int br,
            const float *gains, int gain_count, int64_t number, const char *const *names, int name_count,
            const int64_t *sizes, int size_count, const char *text, void *scratch) {
      memset(scratch, 0, 1000);
      a[0] = (int32_t)(number * sizes[size_count - 1]);
      a[1] = (int32_t)(xs[xr - 1] * 100 + gs[gr - 2] * 10 + as[ar - 1]);
      *b = (x[5] + again[4]) * gains[gain_count - 1];
      return bs || br || strcmp(text, "*/ ?" "?/") || strcmp(names[name_count - 1], "q");
    }"""
    data = linked(tmp_path, code, x=X, a=np.array([-25, 322], np.int32), b=np.float32(2.5))
    onnxcc("verify", model, "--custom-op", "com.acme.All,call=all,scratch=1000", *data)


def test_inside_a_loop_and_without_a_declaration(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        """(float[2, 3] x) => (float[2, 3] y) <int64 trips = {40}> {
           y = Loop(trips, "", x) <body = b (int64 i, bool go, float[2, 3] v) => (bool on, float[2, 3] w) {
               on = Identity(go)  u = com.acme.Scale<by = 0.5>(v)  w = Add(u, x) }> }""",
    )
    assert (
        "like=0" in onnxcc("compile", model, "--custom-op", "com.acme.Scale", cwd=tmp_path, status=4).stderr
    )
    onnxcc("verify", model, "--custom-op", "com.acme.Scale,like=0", *linked(tmp_path, SCALE, x=X, y=2 * X))


def test_a_known_operator_is_checked_against_our_own(tmp_path: Path) -> None:
    code = """
    #include "model.h"
    int Relu(const float *x, const int64_t *s, int r, float *y, const int64_t *t, int u) {
      for (int64_t k = 0; k < s[1] * t[r - 2] * t[u - 1]; ++k) y[k] = x[k] > 0 ? x[k] : SLOPE * x[k];
      return 0;
    }"""
    for slope, status in (("0", 0), ("1", 1)):
        (tmp_path / "relu.c").write_text(code.replace("SLOPE", slope))
        options: list[str | Path] = [
            "--custom-op",
            "Relu",
            "--link",
            tmp_path / "relu.c",
            "--reference",
            "evaluator",
        ]
        onnxcc("verify", DIGITS, *options, status=status)


def test_a_failing_call_stops_the_run(tmp_path: Path) -> None:
    model = save_model(tmp_path, "(float[2, 3] x) => (float[2, 3] y) { y = com.acme.Scale<by = -1.0>(x) }")
    found = report(
        "verify", model, "--custom-op", "com.acme.Scale", *linked(tmp_path, SCALE, x=X, y=X), status=1
    )
    assert error_codes(found) == {"MODEL_ERR_CALL"}


def test_reports_show_the_calls(tmp_path: Path) -> None:
    model = save_model(tmp_path, TWO_SCALES)
    assert report("inspect", model, "--custom-op", "com.acme.Scale")["outside_functions"] == [
        "com_acme_Scale"
    ]
    timed = report(
        "bench", model, "--custom-op", "com.acme.Scale", "--seconds", "0", *linked(tmp_path, SCALE, x=X)
    )
    assert [k["calls"] for k in timed["kernels"] if k["schedule"] == "calls com_acme_Scale"] == [1, 1]


def test_verify_says_what_it_lacks(tmp_path: Path) -> None:
    words: list[str | Path] = ["verify", save_model(tmp_path, TWO_SCALES), "--custom-op", "com.acme.Scale"]
    assert "--link" in onnxcc(*words, status=2).stderr
    assert "gone.c" in onnxcc(*words, "--link", "gone.c", status=3).stderr
    assert "--data" in onnxcc(*words, *linked(tmp_path, SCALE, x=X), status=4).stderr


def test_one_function_has_one_prototype(tmp_path: Path) -> None:
    model = save_model(
        tmp_path,
        "(float[2] x, int8[2] i) => (float[2] y, int8[2] j) { y = com.acme.Scale(x)  j = com.acme.Scale(i) }",
    )
    words: list[str | Path] = ["inspect", model, "--custom-op", "com.acme.Scale"]
    (blocker,) = report(*words)["blockers"]
    assert "prototype" in blocker["problem"]
    assert report(*words, "--custom-op", "j,call=bytes")["outside_functions"] == ["com_acme_Scale", "bytes"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("com.acme.Scal", "com.acme.Scale"),
        ("com.acme.Scale,call=a b", "cannot name"),
        ("com.acme.Scale,call=while", "already uses"),
        ("com.acme.Scale,call=expf", "already uses"),
        ("com.acme.Scale,call=model_run", "both define"),
        ("com.acme.Scale,like=1", "names no input"),
        ("com.acme.Scale,scrach=1", "scratch"),
    ],
)
def test_wrong_usage(tmp_path: Path, value: str, message: str) -> None:
    model = save_model(tmp_path, TWO_SCALES)
    assert message in onnxcc("compile", model, "--custom-op", value, cwd=tmp_path, status=2).stderr
