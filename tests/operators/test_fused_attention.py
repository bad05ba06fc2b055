"""The masks, caches and positions of the attention operators in com.microsoft."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.importer.graphs import agree
from tests.operators.oracle import Array, Case, Const, Draw, check, check_models, giving, runtime

MICROSOFT = "com.microsoft"
SIZE = 16  # Of a head in GroupQueryAttention.
GROUP_INPUTS = (
    "query key value past_key past_value last total cos sin positions bias sinks "
    "key_scale value_scale query_norm key_norm counts"
)


def i32(values: Any) -> Array:
    return np.array(values, np.int32)


def grouped(inputs: dict[str, Any], outputs: int = 3, **attributes: Any) -> Case:
    listed = [inputs.get(name) for name in GROUP_INPUTS.split()]
    attributes |= {"num_heads": 4, "kv_num_heads": 2}
    return Case("GroupQueryAttention", 1, listed, attributes, outputs, domain=MICROSOFT)


def step(draw: Draw, lengths: list[int], tokens: int, room: int, dtype: Any = np.float32) -> dict[str, Any]:
    """The inputs for sequences that have these lengths after the step."""
    shapes = {"query": [tokens, 4 * SIZE], "key": [tokens, 2 * SIZE], "value": [tokens, 2 * SIZE]}
    shapes |= {"past_key": [2, room, SIZE], "past_value": [2, room, SIZE]}
    inputs: dict[str, Any] = {k: draw.tensor([len(lengths), *shape], dtype) for k, shape in shapes.items()}
    inputs |= {k: Const(draw.tensor([24, SIZE // 2], dtype) / 2) for k in ("cos", "sin")}
    total = i32(max(lengths))
    return inputs | {"last": i32(lengths) - 1, "total": total if draw.flag() else Const(total)}


def any_step(draw: Draw, dtype: Any = np.float32) -> dict[str, Any]:
    """A padded batch of prompts, a batch of single tokens with unequal pasts, or a later part of a prompt."""
    short, long = sorted(draw.several(2, 2, 6))
    lengths, tokens = draw.one_of(([short - 1, long], long), ([long, short], 1), ([long + 1], short))
    return step(draw, lengths, tokens, draw.one_of(max(lengths) - tokens, 8), dtype)


def options(draw: Draw, inputs: dict[str, Any]) -> dict[str, Any]:
    """Draws attributes, and adds optional inputs."""
    batch, tokens, _ = inputs["query"].shape
    dtype, total = inputs["query"].dtype.type, int(inputs["last"].max()) + 1
    inputs["positions"] = draw.one_of(None, np.abs(draw.tensor([batch, tokens], np.int64)))
    bias = draw.tensor([draw.one_of(1, batch), draw.one_of(1, 4), tokens, total], dtype)
    inputs |= {"bias": draw.one_of(None, bias), "sinks": draw.one_of(None, None, draw.tensor([4], dtype))}
    return {"do_rotary": draw.flag(), "softcap": draw.one_of(0.0, 2.0), "scale": draw.one_of(0.0, 0.1)}


def masks_and_positions(draw: Draw) -> Case:
    inputs, shown = any_step(draw), draw.between(0, 2)
    reach = draw.one_of({"causal": 0}, {"causal": 1}, {"local_window_size": draw.between(1, 3)})
    defaults = {"k_quant_type": "NONE", "v_quant_type": "NONE", "sliding_window_cache": 0}
    defaults |= {"qk_norm_epsilon": 1e-6, "kv_cache_bit_width": 0, "smooth_softmax": -1}
    attributes = options(draw, inputs) | reach | defaults
    return grouped(inputs, 3 + (shown > 0), qk_output=shown, **attributes)


def cache_of_another_layer(draw: Draw) -> Case:
    length = draw.between(2, 6)
    inputs = step(draw, [length], draw.one_of(1, 2, length), length)
    inputs |= {name: inputs[name][:, :0] for name in ("key", "value")}
    attributes = options(draw, inputs)
    return grouped(inputs, local_window_size=draw.one_of(-1, 2), **attributes)


def quantised_cache(draw: Draw) -> Case:
    inputs, bits = any_step(draw), draw.one_of(4, 8)
    kind, shape = draw.one_of(("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, SIZE]))
    for name in ("key", "value"):
        past = draw.tensor(inputs[f"past_{name}"].shape, np.int8) * 13
        inputs[f"past_{name}"] = past if bits == 8 else past.view(np.uint8)[..., ::2].copy()
        inputs[f"{name}_scale"] = Const((np.abs(draw.tensor(shape)) + 1) / 2 ** (bits - 1))
    return grouped(inputs, k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=bits)


def key_mask(draw: Draw, batch: int, queries: int, keys: int) -> Array | None:
    """With holes, so that a causal query may see nothing but padding."""
    ends = draw.several(batch, 1, keys)
    offsets = [k * n for n in (queries, keys) for k in range(batch + 1)]
    holes = [i32(draw.tensor(shape) > 0) for shape in ([batch, keys], [batch, queries, keys])]
    return draw.one_of(None, i32(ends), i32(ends + offsets), *holes)


def multi_head(draw: Draw) -> Case:
    batch, heads, queries, keys, size, past = draw.several(6, 1, 4)
    room = draw.one_of(0, past, past + keys + 1)
    total = keys + min(past, room)
    inputs: list[Array | None] = [draw.tensor([batch, n, heads * size]) for n in (queries, keys, keys)]
    inputs += [draw.one_of(None, draw.tensor([3 * heads * size])), key_mask(draw, batch, queries, total)]
    inputs.append(draw.one_of(None, draw.tensor([1, heads, queries, total])))
    inputs += [draw.tensor([batch, heads, room, size]) if room else None for _ in range(2)]
    inputs.append(i32([past]) if room > past else None)
    attributes: dict[str, Any] = {"num_heads": heads, "unidirectional": draw.flag()}
    attributes |= {"mask_filter_value": draw.one_of(-3.0, float(np.finfo(np.float32).min))}
    return Case("MultiHeadAttention", 1, inputs, attributes, 3, domain=MICROSOFT)


def packed(draw: Draw) -> Case:
    batch, heads, tokens = draw.several(3, 2, 4)
    ends_and_starts = i32([tokens] * batch + [1] * batch)
    mask = draw.one_of(key_mask(draw, batch, tokens, tokens), ends_and_starts, i32([[0]] * batch))
    inputs = [draw.tensor(shape) for shape in ([batch, tokens, 3], [3, 6 * heads], [6 * heads])]
    attributes = {
        "num_heads": heads,
        "unidirectional": draw.flag(),
        "mask_filter_value": draw.one_of(-5.0, -1e30),
    }
    attributes |= {"do_rotary": 0, "past_present_share_buffer": draw.flag(), "rotary_embedding_dim": 0}
    return Case("Attention", 1, [*inputs, mask], attributes, domain=MICROSOFT)


def rotary(draw: Draw) -> Case:
    x = draw.tensor(draw.one_of([2, 3, 16], [2, 2, 3, 8]))
    positions = draw.one_of(np.array([2]), np.abs(draw.tensor([2, 3], np.int64)))
    turned = draw.one_of(2, 4, 8)
    tables = draw.tensor([2, 10, draw.one_of(turned // 2, 4)])
    attributes: dict[str, Any] = {"interleaved": draw.flag(), "num_heads": 2, "rotary_embedding_dim": turned}
    attributes |= {"scale": draw.one_of(0.0, 1.0), "is_packed_batching": draw.flag()}
    return Case("RotaryEmbedding", 1, [x, positions, *tables], attributes, domain=MICROSOFT)


def multimodal_rotary(draw: Draw) -> Case:
    x = draw.tensor(draw.one_of([2, 3, 24], [2, 2, 3, 12]))
    attributes: dict[str, Any] = {"interleaved": draw.flag(), "num_heads": 2, "mrope_layout": draw.flag()}
    attributes |= {
        "mrope_section": draw.one_of([2, 2, 2], [3, 2, 1], [4, 1, 1]),
        "scale": draw.one_of(0.5, 1.0),
    }
    inputs = [x, np.abs(draw.tensor([3, 2, 3], np.int64)), *draw.tensor([2, 10, 6])]
    return Case("MRotaryEmbedding", 1, inputs, attributes, domain=MICROSOFT)


def causal_convolution(draw: Draw) -> Case:
    taps = draw.between(2, 4)
    inputs = [
        draw.tensor(shape) for shape in ([2, 3, draw.between(1, 5)], [3, 1, taps], [3], [2, 3, taps - 1])
    ]
    attributes = {"activation": draw.one_of("none", "silu"), "ndim": 1}
    return Case("CausalConvWithState", 1, inputs, attributes, 2, [(0, 2)], MICROSOFT)


def linear_attention(draw: Draw) -> Case:
    key_heads, tokens = draw.one_of(1, 2), draw.between(1, 4)
    shapes = [
        [2, tokens, 2 * 4],
        [2, tokens, key_heads * 4],
        [2, tokens, 2 * 3],
        [2, 2, 4, 3],
        [2, tokens, 2],
    ]
    query, key, value, state, decay = (draw.tensor(shape) / 2 for shape in shapes)
    inputs = [query, key, value, state, -np.abs(decay), np.abs(decay)]
    attributes = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "gated_delta"}
    return Case("LinearAttention", 1, inputs, attributes, 2, domain=MICROSOFT)


def linear_attention_gate(draw: Draw) -> Case:
    inputs = [draw.tensor(shape) for shape in ([2, 3, 4], [4], [4], [2, 3, 4])]
    return Case("LinearAttentionGate", 1, inputs, {}, 2, domain=MICROSOFT)


def gated_norm(draw: Draw) -> Case:
    inputs = [draw.tensor(shape) for shape in ([2, 3, 8], [draw.one_of(4, 8)], [2, 3, 8])]
    return Case("GatedRMSNorm", 1, inputs, {"epsilon": 0.25}, domain=MICROSOFT)


@pytest.mark.parametrize(
    "make",
    [
        masks_and_positions,
        cache_of_another_layer,
        quantised_cache,
        multi_head,
        packed,
        rotary,
        multimodal_rotary,
    ]
    + [causal_convolution, linear_attention, linear_attention_gate, gated_norm],
)
def test_against_the_runtime(make: Callable[[Draw], Case]) -> None:
    check(make, 40, "case")


def test_in_16_bits() -> None:
    def halves(draw: Draw) -> Case:
        inputs = any_step(draw, np.float16)
        attributes = options(draw, inputs)
        return grouped(inputs, **attributes)

    check(halves, 8)


def specified_part(case: Case, masks: dict[int, Array]) -> onnx.ModelProto:
    """The model of `case`, with zeros in each output where its mask does not hold."""
    model = case.model()
    model.graph.initializer.append(numpy_helper.from_array(np.array(0, np.float32), "zero"))
    for k, mask in masks.items():
        model.graph.initializer.append(numpy_helper.from_array(mask, f"mask{k}"))
        model.graph.node.append(helper.make_node("Where", [f"mask{k}", f"y{k}", "zero"], [f"z{k}"]))
        model.graph.output[k].name = f"z{k}"
    return model


def first_rows(counts: Any, rows: int) -> Array:
    return np.asarray(np.arange(rows)[:, None] < np.reshape(counts, [-1, 1, 1]))


@pytest.mark.parametrize("slides", [0, 1])
@pytest.mark.parametrize("padded", [0, 1])
def test_chunks_and_sliding_caches(slides: int, padded: int) -> None:
    draw, models = Draw(slides + 2 * padded), []
    for _ in range(15):
        tokens, window = draw.between(1, 5), draw.between(1, 3)
        counts = np.array(draw.several(2, 1, tokens) if padded else [tokens])
        lengths = counts + draw.several(len(counts), 1, 7)
        room = window + draw.between(0, 2) if slides else 13
        inputs = step(draw, [*lengths], tokens, room)
        if padded:
            inputs |= {"counts": i32(counts), "total": Const(i32(13))}
        attributes = options(draw, inputs) | {"local_window_size": window, "sliding_window_cache": slides}
        if padded:
            inputs["bias"] = draw.one_of(None, draw.tensor([1, 4, tokens, 13]))
        block = room - window + 1
        resident = lengths + np.minimum(room - lengths, 0) // block * block
        cached = first_rows(resident, room)[:, None]
        case = grouped(inputs, **attributes)
        models.append(
            (specified_part(case, {0: first_rows(counts, tokens), 1: cached, 2: cached}), case.feeds())
        )
    check_models(models, "case")
    agree(models[0][0], *models[0][1])


def test_heads_are_normalised_before_they_turn() -> None:
    """ONNX Runtime has no such kernel for the CPU, so it is given heads that are normalised already."""
    draw = Draw(0)
    inputs = step(draw, [5], 2, 3)
    normalised, weights = dict(inputs), {}
    for name, epsilon in (("query", 0.5), ("key", 0.25)):
        weights[f"{name}_norm"] = draw.tensor([SIZE])
        heads = inputs[name].reshape(-1, SIZE)
        heads = heads / np.sqrt(np.mean(heads**2, 1, keepdims=True) + epsilon) * weights[f"{name}_norm"]
        normalised[name] = heads.reshape(inputs[name].shape)
    plain = grouped(normalised, do_rotary=1)
    expected = runtime(plain.model()).run(None, plain.feeds()[0])
    fused = grouped(inputs | weights, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25)
    agree(fused.model(), *fused.feeds(), oracle=giving(expected))


def test_the_scores_of_multi_head_attention() -> None:
    draw, models = Draw(1), []
    for _ in range(10):
        case = multi_head(draw)
        case.outputs = 4
        model = case.model()
        model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        models.append((model, case.feeds()))
    check_models(models, "case")
