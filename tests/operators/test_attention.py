"""The attention operators and rotary embeddings with random attributes."""

from typing import Any

import numpy as np

from tests.operators.oracle import Array, Case, Const, Draw, check

MICROSOFT = "com.microsoft"


def padding_mask(draw: Draw, batch: int, queries: int, keys: int) -> Array | None:
    ends = np.array(draw.several(batch, 1, keys), np.int32)
    by_key = (np.arange(keys) < ends[:, None]).astype(np.int32)
    return draw.one_of(None, ends, by_key, np.repeat(by_key[:, None], queries, 1))


def test_attention() -> None:
    def attention(draw: Draw) -> Case:
        batch, shared, group, queries, keys, size, past = draw.several(7, 1, 3)
        inputs: list[Array | None] = [draw.tensor([batch, shared * group, queries, size])]
        inputs += [draw.tensor([batch, shared, keys, size]) for _ in range(2)]
        cached = draw.flag()
        seen = np.tril(np.ones((queries, keys + past * cached), np.bool_))
        inputs.append(draw.one_of(None, seen, draw.tensor([batch, 1, *seen.shape])))
        inputs += [draw.tensor([batch, shared, past, size]) for _ in range(2 * cached)]
        attributes = {"is_causal": draw.flag(), "softcap": draw.one_of(0.0, 2.0)}
        sized = draw.one_of((), [(0, 2)]) if inputs[3] is None else ()
        # ONNX Runtime is no oracle for this form; test_definition_edges.py has it.
        if cached and keys > 1 and (queries == 1 or sized):
            attributes["is_causal"] = False
        return Case("Attention", 23, inputs, attributes, 1 + 2 * cached, sized)

    check(attention, tolerance="case")


def test_attention_over_the_callers_cache() -> None:
    """Fewer keys than queries, and the mask, leave some queries without a key."""

    def cached_outside(draw: Draw) -> Case:
        batch, shared, group, queries, size = draw.several(5, 1, 3)
        keys = draw.between(2, 6)
        inputs: list[Array | None] = [draw.tensor([batch, shared * group, queries, size])]
        inputs += [draw.tensor([batch, shared, keys, size]) for _ in range(2)]
        inputs += [draw.one_of(None, draw.tensor([queries, keys]) > 0), None, None]
        inputs.append(np.array(draw.several(batch, 1, keys), np.int64))
        return Case("Attention", 24, inputs, {"is_causal": draw.flag()})

    check(cached_outside, tolerance="case")


def test_fused_attention() -> None:
    def fused(draw: Draw) -> Case:
        batch, heads, tokens, size, features, past = draw.several(6, 1, 4)
        cached = draw.flag()
        keys = tokens + past * cached
        sizes = [heads * size, heads * size, heads * (size if cached else draw.between(1, 3))]
        inputs: list[Array | Const | None] = [
            draw.tensor([batch, tokens, features]),
            Const(draw.tensor([features, sum(sizes)])),
            Const(draw.tensor([sum(sizes)])),
            padding_mask(draw, batch, tokens, keys),
            draw.tensor([2, batch, heads, past, size]) if cached else None,
            None if cached else draw.one_of(None, draw.tensor([1, heads, tokens, keys])),
        ]
        attributes = {"num_heads": heads, "qkv_hidden_sizes": sizes, "unidirectional": draw.flag()}
        return Case("Attention", 1, inputs, attributes, 1 + cached, domain=MICROSOFT)

    check(fused, tolerance="case")


def test_multi_head_attention() -> None:
    def multi_head(draw: Draw) -> Case:
        batch, heads, queries, keys, size, past = draw.several(6, 1, 4)
        cached, causal = draw.several(2, 0, 1)
        keys = queries if causal else keys
        total = keys + past * cached
        inputs: list[Array | None] = [draw.tensor([batch, n, heads * size]) for n in (queries, keys, keys)]
        inputs.append(draw.one_of(None, draw.tensor([3 * heads * size])))
        inputs.append(padding_mask(draw, batch, queries, total))
        inputs.append(draw.one_of(None, draw.tensor([batch, 1, queries, total])))
        inputs += [draw.tensor([batch, heads, past, size]) for _ in range(2 * cached)]
        attributes = {"num_heads": heads, "unidirectional": causal, "scale": draw.one_of(0.0, 0.3)}
        return Case("MultiHeadAttention", 1, inputs, attributes, 1 + 2 * cached, domain=MICROSOFT)

    check(multi_head, tolerance="case")


def test_group_query_attention() -> None:
    def group_query(draw: Draw) -> Case:
        shared, group, tokens, past = draw.several(4, 1, 3)
        past *= draw.flag()
        batch = 1 if past and tokens > 1 else 2
        size, total = 16, past + tokens
        projections = [draw.tensor([batch, tokens, n * size]) for n in (shared * group, shared, shared)]
        inputs: list[Array | Const | None] = []
        inputs += projections if draw.flag() else [np.concatenate(projections, 2), None, None]
        inputs += [draw.tensor([batch, shared, past, size]) for _ in range(2)]
        length = np.array(total, np.int32)
        inputs += [np.full(batch, total - 1, np.int32), length if draw.flag() else Const(length)]
        attributes: dict[str, Any] = {"num_heads": shared * group, "kv_num_heads": shared}
        attributes |= {"local_window_size": draw.one_of(-1, 2), "softcap": draw.one_of(0.0, 2.0)}
        attributes["smooth_softmax"] = draw.flag()
        if draw.flag():
            inputs += [Const(draw.tensor([8, size // 2])) for _ in range(2)]
            attributes |= {"do_rotary": 1, "rotary_interleaved": draw.flag()}
        return Case("GroupQueryAttention", 1, inputs, attributes, 3, domain=MICROSOFT)

    check(group_query, tolerance="case")


def test_rotary_embedding() -> None:
    def rotary(draw: Draw) -> Case:
        batch, heads, tokens, pairs = draw.several(4, 1, 3)
        size = 2 * (pairs + draw.flag())
        x = draw.tensor(draw.one_of([batch, tokens, heads * size], [batch, heads, tokens, size]))
        positions = draw.one_of(np.array([2]), np.abs(draw.tensor([batch, tokens], np.int64)))
        tables = [Const(draw.tensor([10, pairs])) for _ in range(2)]
        attributes = {"interleaved": draw.flag(), "num_heads": heads, "rotary_embedding_dim": 2 * pairs}
        return Case("RotaryEmbedding", 1, [x, positions, *tables], attributes, domain=MICROSOFT)

    check(rotary)
