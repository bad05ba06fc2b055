"""Caches that grow in place, and `--last`, beside ONNX Runtime."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

import onnxcc
from tests.cli import commands
from tests.decoders import tiny
from tests.product import SANITIZED, build_program, quickly_loaded, run

BOUNDS = ["--dim=new<=20", "--dim=past<=60"]
SPELLINGS = pytest.mark.parametrize("make", [tiny.by_concat, tiny.by_group_query_attention])


def feed(past: int, new: int) -> dict[str, Any]:
    tokens = np.random.default_rng(past).integers(0, tiny.VOCABULARY, (1, new))
    return {"input_ids": tokens, "attention_mask": np.ones((1, past + new), np.int64)}


def converse(ours: Any, model: onnx.ModelProto, counts: list[int]) -> None:
    theirs, past = tiny.stepper(model), 0
    for new in counts:
        np.testing.assert_allclose(ours(**feed(past, new))[0], theirs(**feed(past, new)), atol=2e-4)
        past += new
        assert ours.lengths == {"past": past}


@SPELLINGS
@pytest.mark.parametrize(
    "option", ["-O2", "-O0", "--target=generic", "--target=x86", "--threads=2", "--optimize=ram"]
)
def test_prompts_and_tokens(make: Any, option: str) -> None:
    ours = quickly_loaded(onnxcc.compile(make(), options=[*tiny.STATE, *BOUNDS, option]))
    converse(ours, make(), [7, 1, 1, 20, 1, 3, 1])
    ours.reset()
    converse(ours, make(), [1, 1, 17])


@SPELLINGS
@pytest.mark.parametrize("target", ["host", "x86"])
def test_a_long_cache_has_a_branch_for_one_query(make: Any, target: str) -> None:
    options = [*tiny.STATE, "--dim=new<=100", "--dim=past<=1024"]
    compiled = onnxcc.compile(make(), target=target, options=options)
    converse(quickly_loaded(compiled), make(), [1, 100, 1, 29, 1, 2, 1])
    without = onnxcc.compile(make(), target=target, options=[*options, "--disable-pass=queries"])
    assert len(compiled.report["kernels"]) > len(without.report["kernels"])


def test_a_padded_position_is_not_attended() -> None:
    ours = quickly_loaded(onnxcc.compile(tiny.by_concat(), options=[*tiny.STATE, *BOUNDS]))
    theirs = tiny.stepper(tiny.by_concat())
    for past, new in [(0, 6), (6, 1)]:
        given = feed(past, new)
        given["attention_mask"][0, 2] = 0
        np.testing.assert_allclose(ours(**given)[0], theirs(**given), atol=2e-4)


@SPELLINGS
def test_a_full_cache_is_an_error_and_stays_usable(make: Any) -> None:
    ours = quickly_loaded(onnxcc.compile(make(), options=[*tiny.STATE, *BOUNDS]))
    theirs = tiny.stepper(make())
    for past, new in [(0, 20), (20, 20), (40, 15)]:
        ours(**feed(past, new))
        theirs(**feed(past, new))
    with pytest.raises(onnxcc.Error, match="MODEL_ERR_"):
        ours(**feed(55, 7))
    assert ours.lengths == {"past": 55}
    np.testing.assert_allclose(ours(**feed(55, 6))[0], theirs(**feed(55, 6)), atol=2e-4)
    with pytest.raises(onnxcc.Error, match="MODEL_ERR_"):
        ours(**feed(61, 1))


@SPELLINGS
def test_the_cache_is_neither_copied_nor_repeated(make: Any) -> None:
    compiled = onnxcc.compile(make(), options=[*tiny.STATE, "--dim=new<=2", "--dim=past<=4095"])
    one_cache = tiny.KV_HEADS * 4096 * tiny.HEAD * 4
    # The arena has room for the keys of one layer, in the order that a prompt reads them.
    assert compiled.report["state_bytes"] <= 4 * one_cache + 64 and compiled.arena_bytes < 1.5 * one_cache


@SPELLINGS
def test_from_c_under_the_sanitizers(make: Any, tmp_path: Path) -> None:
    onnxcc.compile(make(), name="net", options=[*tiny.STATE, *BOUNDS]).save(tmp_path, library=False)
    main = """
        int main(void) {
          static net_arena_t arena;
          static net_state_t state;
          static int64_t tokens[20], mask[100];
          static float logits[300];
          int k, status = 0;
          for (k = 0; k < 100; ++k) mask[k] = 1;
          net_reset(&state);
          while (status == 0) status = net_run(&arena, &state, 20, state.past + 20, tokens, mask, logits);
          while (net_run(&arena, &state, 1, state.past + 1, tokens, mask, logits) == 0) continue;
          printf("%d", (int)state.past);
          return 0;
        }"""
    assert run(build_program(tmp_path, main, cc=SANITIZED)) == "61"


def test_a_merged_decoder_keeps_its_cross_attention_cache() -> None:
    options = [*tiny.STATE, *BOUNDS, f"--dim=source={tiny.ENCODED}"]
    ours = quickly_loaded(onnxcc.compile(tiny.merged(), options=options))
    for seed in range(2):
        theirs, rng = tiny.stepper(tiny.merged()), np.random.default_rng(seed)
        for turn, new in enumerate([4, 1, 1, 1]):
            given = {
                "input_ids": rng.integers(0, tiny.VOCABULARY, (1, new)),
                "encoded": rng.normal(size=(1, tiny.ENCODED, tiny.WIDTH)).astype(np.float32),
                "use_cache_branch": np.array([turn > 0]),
            }
            np.testing.assert_allclose(ours(**given)[0], theirs(**given), atol=2e-4)
        assert ours.lengths == {"past": 7}
        ours.reset()


@pytest.mark.parametrize("make", [tiny.by_concat, tiny.by_group_query_attention, tiny.merged])
def test_the_proposed_command_works(make: Any, tmp_path: Path) -> None:
    path = commands.saved(make(), tmp_path)
    said = commands.onnxcc("compile", path, status=4).stderr
    (line,) = (line.strip() for line in said.splitlines() if line.strip().startswith("onnxcc compile"))
    assert line in commands.onnxcc("inspect", path).stdout
    report = commands.report(*shlex.split(line)[1:], "-o", tmp_path / "out")
    assert [port["shape"] for port in report["outputs"] if not port.get("state")] == [[1, 1, tiny.VOCABULARY]]
    assert report["state_bytes"] > 2048 * tiny.KV_HEADS * tiny.HEAD * 4 and report["arena_bytes"] < 4 << 20


def test_tied_embeddings_are_stored_once() -> None:
    model = tiny.by_concat()
    stored = sum(len(weight.raw_data) for weight in model.graph.initializer)
    embedding = tiny.VOCABULARY * tiny.WIDTH * 4
    assert (
        onnxcc.compile(model, options=[*tiny.STATE, *BOUNDS]).report["weight_bytes"] < stored + embedding // 4
    )


def test_dimensions_that_the_graph_ties_need_one_option() -> None:
    model = commands.parse_model(
        "(float[a,2] x, float[b,2] z) => (float[a,4] y) { y = Concat<axis=1>(x, z) }"
    )
    compiled = onnxcc.compile(model, bounds={"a": 3})
    assert compiled.report["sizes"] == ["a"]
    assert compiled.load()([[1, 2]], [[3, 4]])[0].tolist() == [[1, 2, 3, 4]]


def test_the_last_position_of_a_running_sum() -> None:
    model = commands.parse_model("""(float[n,2] x) => (float[n,2] y) <int64 axis = {0}> {
        s = CumSum(x, axis) y = Mul(s, x) }""")
    last = onnxcc.compile(model, bounds={"n": 8}, options=["--last=y:0"]).load()
    assert last([[1, 2], [3, 4], [5, 6]])[0].tolist() == [[45, 72]]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--last=logit:1", "did you mean 'logits'"),
        ("--last=logits:3", "no axis 3"),
        ("--state=cache.*=present.*", "no input matches"),
        ("--state=past_key_values.*=present", "exactly one *"),
    ],
)
def test_slips(option: str, cause: str, tmp_path: Path) -> None:
    path = commands.saved(tiny.by_concat(), tmp_path)
    assert cause in commands.onnxcc("compile", path, *BOUNDS, "--dim=total<=80", option, status=2).stderr
