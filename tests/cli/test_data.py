"""Test data as people save it, and what `verify` says of it."""

import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from tests.cli.commands import QUICK, numbers_in, onnxcc, report, write_model
from tests.layers import save_model

DOUBLE = "(float[1,3] x) => (float[1,3] y) { y = Add(x, x) }"
SUMS = """(float[T] x, float[1] h) => (float[1] y, float[1] next) {
    total = ReduceSum(x) next = Add(h, total) y = Atan(next) }"""
X = np.arange(6.0).reshape(2, 3)
WITH_RUNTIME = os.environ | {"ONNXCC_PYTHON": sys.executable}


def verified(*words: str | Path, **settings: Any) -> Any:
    return report("verify", *words, *QUICK, **settings)


def test_a_folder_of_arrays_in_double_precision(tmp_path: Path) -> None:
    np.save(tmp_path / "input_0.npy", X)
    np.save(tmp_path / "output_0.npy", 2 * X)
    found = verified(write_model(tmp_path, DOUBLE), "--data", tmp_path)
    assert [s["reference"] for s in found["sets"]] == ["golden"] * 2


def test_several_archives_with_further_keys(tmp_path: Path) -> None:
    model = write_model(tmp_path, DOUBLE)
    for name in "ab":
        np.savez(tmp_path / name, x=X, y=2 * X, labels=[1, 2])
    for data in ([tmp_path], [tmp_path / "a.npz", tmp_path / "b.npz"]):
        found = verified(model, "--data", *data)
        assert len(found["sets"]) == 4 and "'labels'" in found["notes"][0]


def test_a_folder_with_inputs_and_outputs_apart(tmp_path: Path) -> None:
    np.savez(tmp_path / "inputs", X)
    np.savez(tmp_path / "outputs", 2 * X + 1)
    found = verified(write_model(tmp_path, DOUBLE), "--data", tmp_path, status=1)
    assert [s["reference"] for s in found["sets"]] == ["golden"] * 2


def test_a_folder_of_samples_with_unnamed_arrays(tmp_path: Path) -> None:
    model = write_model(tmp_path, DOUBLE)
    np.savez(tmp_path / "a", X[:1], 2 * X[:1])
    np.savez(tmp_path / "b", X[1:], -X[1:])
    assert [s["ok"] for s in verified(model, "--data", tmp_path, status=1)["sets"]] == [True, False]
    for name in "abc":
        np.savez(tmp_path / name, X[:1])
    assert [s["reference"] for s in verified(model, "--data", tmp_path)["sets"]] == ["evaluator"] * 3


def test_a_misnamed_array_is_noted(tmp_path: Path) -> None:
    np.savez(tmp_path / "data", image=X)
    (note,) = verified(write_model(tmp_path, DOUBLE), "--data", tmp_path / "data.npz")["notes"]
    assert "'image'" in note and "'x'" in note


def test_labels_are_not_taken_for_scores(tmp_path: Path) -> None:
    np.savez(tmp_path / "data", x=np.ones((3, 3), np.float32), digit=np.arange(3))
    done = onnxcc("verify", write_model(tmp_path, DOUBLE), "--data", tmp_path / "data.npz")
    assert "--labels" in done.stderr


def test_whole_numbers_of_the_wrong_shape_are_not_taken_for_labels(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(int64[4] x) => (int64[4] y) { y = Neg(x) }")
    np.savez(tmp_path / "data", x=np.arange(4), expected=np.arange(5))
    onnxcc("verify", model, "--data", tmp_path / "data.npz", status=1)


def test_a_batch_of_one_needs_no_option(tmp_path: Path) -> None:
    model = write_model(tmp_path, DOUBLE.replace("1,3", "N,3"))
    for rows in (1, 2):
        np.savez(tmp_path / "data", x=np.ones((rows, 3), np.float32))
        assert ("--dim" in onnxcc("verify", model, "--data", tmp_path / "data.npz").stderr) == (rows > 1)


def test_a_batch_that_an_option_fixes_at_one(tmp_path: Path) -> None:
    np.savez(tmp_path / "data", x=X, y=2 * X)
    model = write_model(tmp_path, DOUBLE.replace("1,3", "N,3"))
    assert len(verified(model, "--dim=N=1", "--data", tmp_path / "data.npz")["sets"]) == 2


def test_data_that_does_not_fit(tmp_path: Path) -> None:
    words: list[str | Path] = ["verify", write_model(tmp_path, DOUBLE), "--data", tmp_path / "data.npz"]
    np.savez(tmp_path / "data", x=np.ones((5, 1, 3)), y=np.ones((4, 1, 3)))
    refusal = onnxcc(*words, status=3).stderr
    assert "'y'" in refusal and {5, 4} <= numbers_in(refusal.replace(str(tmp_path), ""))
    np.savez(tmp_path / "data", x=np.ones((3, 1)))
    assert "[3, 1]" in onnxcc(*words, status=3).stderr
    np.savez(tmp_path / "data", x=X[:1], y=X[0])
    assert report(*words, status=1)["sets"][0]["outputs"][0]["max_error"] is None
    (tmp_path / "data.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in onnxcc(*words, status=3).stderr


def test_many_samples_are_summed_up(tmp_path: Path) -> None:
    x = np.tile(X, (50, 1))
    y = 2 * x
    y[7, 0] = 106
    np.savez(tmp_path / "data", x=x, y=y)
    words: list[str | Path] = ["verify", write_model(tmp_path, DOUBLE), "--data", tmp_path / "data.npz"]
    shown = onnxcc(*words, status=1).stdout
    assert {7, 99} <= numbers_in(shown.replace(str(tmp_path), "")) and shown.count("\n") < 12
    found = report(*words, status=1)
    assert [k for k, one in enumerate(found["sets"]) if not one["ok"]] == [7]
    (total,) = found["totals"]
    assert (total["max_error"], total["top1"]) == (100, 0.99)


def test_a_stream_is_never_reset_unasked(tmp_path: Path) -> None:
    for k, (length, total) in enumerate([(3, 3), (5, 8)]):
        np.savez(tmp_path / f"frame{k}", x=np.ones(length), y=np.arctan([total]))
    words: list[str | Path] = [write_model(tmp_path, SUMS), "--state=h=next", "--data", tmp_path]
    for command in ("verify", "run"):
        assert "--dim" in onnxcc(command, *words, status=3).stderr
    verified(*words, "--dim=T<=5")


def test_per_node_follows_a_stream_to_the_frame_that_fails(tmp_path: Path) -> None:
    model = write_model(tmp_path, SUMS.replace("[T]", "[1]").replace("float", "double"))
    np.savez(tmp_path / "data", x=[[1.0], [1.0]])
    wrong_from_two = "cc -w -include " + str(tmp_path / "wrong.h")
    (tmp_path / "wrong.h").write_text(
        "#include <math.h>\n#undef atan\n#define atan(x) ((x) < 2 ? atan2(x, 1) : 0)\n"
    )
    options = ["--state=h=next", "--per-node", "--cc", wrong_from_two]
    found = report("verify", model, *options, "--data", tmp_path / "data.npz", status=1)
    assert [s["ok"] for s in found["sets"]] == [True, False] and found["per_node"]["first"]["name"] == "y"


def test_per_node_keeps_to_the_chosen_outputs(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[2] x) => (float[2] z) { y = Neg(x) z = com.acme.Frob(y) }")
    assert verified(model, "--outputs=y", "--per-node")["per_node"]["tensors"] == 1


def test_onnx_runtime_gets_the_same_constant(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(int64[1] x, int64[1] k) => (int64[1] y) { y = Add(x, k) }")
    verified(model, f"--const=k={2**53 + 1}", "--reference=onnxruntime", env=WITH_RUNTIME)


def test_onnx_runtime_gets_constant_strings(tmp_path: Path) -> None:
    model = write_model(
        tmp_path, "(float[1] x, string[1] t) => (float[1] y) { k = Cast<to=1>(t) y = Add(x, k) }"
    )
    np.save(tmp_path / "t.npy", ["2.5"])
    verified(model, f"--const=t={tmp_path}/t.npy", "--reference=onnxruntime", env=WITH_RUNTIME)


def test_onnx_runtime_gets_weights_from_a_cache_of_links(tmp_path: Path) -> None:
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    model = save_model(blobs, "(float[4] x) => (float[4] y) { y = Add(x, w) }", w=(4,))
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights", size_threshold=0)
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to(blobs / name)
    verified(snapshot / "model.onnx", "--reference=onnxruntime", env=WITH_RUNTIME)


DIFFERENCE = "(float[2,3] a, float[2,3] b) => (float[2,3] y) { y = Sub(a, b) }"


def save_proto(file: Path, array: np.ndarray, name: str) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(array.astype(np.float32), name), file)


@pytest.mark.parametrize(("names", "sign"), [("ba", -1), ("ab", 1), ("pq", 1), ("bb", 1)])
def test_protos_go_by_their_stored_names(tmp_path: Path, names: str, sign: int) -> None:
    save_proto(tmp_path / "input_0.pb", 3 * X, names[0])
    save_proto(tmp_path / "input_1.pb", X, names[1])
    save_proto(tmp_path / "output_0.pb", sign * 2 * X, "y")
    found = verified(write_model(tmp_path, DIFFERENCE), "--data", tmp_path)
    assert found["sets"][0]["reference"] == "golden"


def test_numbered_files_for_inputs_that_are_numbered_from_one(tmp_path: Path) -> None:
    graph = "(float[2,3] input_1, float[2,3] input_2) => (float[2,3] y) { y = Sub(input_1, input_2) }"
    for name, array in (("input_0", 3 * X), ("input_1", X), ("output_0", 2 * X)):
        np.save(tmp_path / name, array)
    verified(write_model(tmp_path, graph), "--data", tmp_path)


def test_no_file_of_a_folder_is_passed_over(tmp_path: Path) -> None:
    words: list[str | Path] = ["verify", write_model(tmp_path, DOUBLE), "--data", tmp_path]
    np.save(tmp_path / "input_0.npy", X)
    np.save(tmp_path / "y.npy", X)
    onnxcc(*words, status=1)
    np.save(tmp_path / "output_0.npy", 2 * X)
    assert "y.npy and " in onnxcc(*words, status=3).stderr
    (tmp_path / "y.npy").rename(tmp_path / "output_1.npy")
    assert "output_1.npy" in onnxcc(*words, status=3).stderr
    (tmp_path / "output_1.npy").rename(tmp_path / "labels.npy")
    assert any("labels.npy" in note for note in report(*words)["notes"])
    np.savez(tmp_path / "more", x=X, y=X)
    assert [s["ok"] for s in report(*words, status=1)["sets"]] == [True, True, False, False]


def test_data_for_the_outputs_that_options_add_and_remove(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[2,3] x) => (float[2,3] y) { a = Neg(x) y = Abs(a) }")
    np.savez(tmp_path / "data", x=X, a=X, y=X)
    found = verified(model, "--outputs=a", "--data", tmp_path / "data.npz", status=1)
    assert [(output["name"], output["max_error"]) for output in found["sets"][0]["outputs"]] == [("a", 10)]
    (note,) = found["notes"]
    assert "'y'" in note and "--outputs" in note


def test_sizes_from_the_data_and_nans_are_told(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[N,M] x) => (float[N,M] y) { y = Sqrt(x) }")
    np.savez(tmp_path / "data", x=-1 - X, y=X * np.nan)
    found = verified(model, "--dim=N=2", "--data", tmp_path / "data.npz")
    assert found["sets"][0]["sizes_from_data"] == {"x:1": 3} and found["sets"][0]["outputs"][0]["only_nans"]
    notes = "\n".join(found["notes"])
    assert "x:1=3" in notes and "NaN" in notes


def test_an_archive_with_zip64_records_objects_and_hidden_files(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez_compressed(tmp_path / "a", settings=np.array({"rate": 8000}), x=X)
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("__MACOSX/._x.npy", "resource fork")
    (tmp_path / "._a.npz").write_text("resource fork")
    found = verified(write_model(tmp_path, DOUBLE), "--data", tmp_path)
    assert len(found["sets"]) == 2
    (note,) = found["notes"]
    assert "'settings'" in note


def test_onnx_runtime_gets_external_data_without_a_length(tmp_path: Path) -> None:
    graph = "(float[1,32] x) => (float[1,32] y) { a = Add(x, b) c = MatMul(a, w) y = MatMul(c, v) }"
    model = save_model(tmp_path, graph, b=(32,), w=(32, 32), v=(32, 32))
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights", size_threshold=0)
    proto = onnx.load(model, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data.remove(next(entry for entry in tensor.external_data if entry.key == "length"))
    model.write_bytes(proto.SerializeToString())
    verified(model, "--reference=onnxruntime", env=WITH_RUNTIME)


def test_onnx_runtime_leaves_gradients_to_the_evaluator(tmp_path: Path) -> None:
    model = write_model(tmp_path, "(float[3] x) => (float y) { y = ReduceSumSquare<keepdims=0>(x) }")
    found = verified(model, "--grad=y", "--wrt=x", "--reference=onnxruntime", env=WITH_RUNTIME)
    by_evaluator = ["evaluator" in output["type"] for output in found["sets"][0]["outputs"]]
    assert found["sets"][0]["reference"] == "onnxruntime" and by_evaluator == [False, True]
