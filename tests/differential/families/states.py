"""Models for --state. Their data sets are consecutive calls, and only the first one is given the state."""

from dataclasses import replace

import numpy as np

from tests.differential.builder import Builder, Tensor, ancestry, code_of, require
from tests.differential.families.transformers import (
    attend,
    feed_forward,
    head_counts,
    join_heads,
    split_heads,
)
from tests.differential.rules import (
    Rule,
    an_axis,
    binary,
    dense,
    fixed,
    gather,
    multiply,
    new_input,
    pad,
    scatter,
    softmax,
    take_slice,
    transpose,
    unary,
    where,
    with_dim,
)
from tests.operators.oracle import Array


def slide(b: Builder, x: Tensor) -> Tensor:
    """Drops the oldest frames, and appends as many."""
    axis = an_axis(b, x)
    count = b.draw.between(1, fixed(x, axis))
    joined = b.add("Concat", x, b.input(with_dim(x, axis, count), x.dtype), axis=axis)
    return b.add("Slice", joined, b.constant([count]), b.constant([999]), b.constant([axis]))


def reverse(b: Builder, x: Tensor) -> Tensor:
    return b.add("Slice", x, *map(b.constant, [[-1], [-999], [an_axis(b, x)], [-1]]))


def mix(b: Builder, x: Tensor) -> Tensor:
    return b.add("Tanh", dense(b, x, fixed(x, -1)))


UPDATES: list[Rule] = [slide, slide, reverse, mix, unary, binary, binary, where, scatter, softmax, transpose]


def state_graph(b: Builder) -> list[Tensor]:
    """Each new state may come from another old one, and the outputs read old and new alike."""
    b.varying = None
    first = new_input(b, b.draw.one_of(np.float32, np.float32, np.int8, np.int32), b.draw.between(1, 3))
    olds = [first, *(b.input(first.dims, first.dtype) for _ in range(b.draw.between(0, 2)))]
    b.pool += olds
    states = {}
    for old in olds:
        new = b.draw.one_of(*UPDATES)(b, b.draw.one_of(old, *b.pool))
        require((new.dims, new.dtype) == (old.dims, old.dtype))
        b.pool.append(new)
        states[old] = new
    readers: list[Rule] = [binary, binary, multiply, take_slice, pad, gather]
    outputs = [b.draw.one_of(*readers)(b, b.draw.one_of(*b.pool)) for _ in range(b.draw.between(1, 2))]
    outputs += states.values()
    require(set(olds) <= set(ancestry(outputs)))
    b.feed_back(states, outputs)
    return outputs


def history(b: Builder, news: Tensor, axis: int, start: int) -> Tensor:
    """The input that holds `start` positions in the first call, and then gains those of `news`."""
    shape = list(news.values[0].shape)
    shape[axis] = start
    first = b.random(shape, news.dtype)
    values: list[Array] = []
    for k in range(len(news.values)):
        values.append(np.concatenate([values[-1], news.values[k - 1]], axis) if k % b.sets else first)
    return Tensor(next(b.names), values, unit=news.unit)


def cached(b: Builder, news: Tensor, start: int) -> Tensor:
    past = history(b, news, 2, start)
    past.successor = b.add("Concat", past, news, axis=2)
    return past.successor


def group_query_attention(b: Builder, qkv: list[Tensor], heads: tuple[int, int], start: int) -> list[Tensor]:
    """The result and the two caches, as ONNX Runtime GenAI exports them."""
    pasts = [history(b, split_heads(b, news, heads[1]), 2, start) for news in qkv[1:]]
    totals = [past.shape[2] + new.shape[1] for past, new in zip(pasts[0].values, qkv[0].values, strict=True)]
    mask = replace(
        b.input_of([np.ones((1, total), np.int64) for total in totals[: b.sets]]), is_position=True
    )
    count = b.add("Cast", b.add("ReduceSum", mask, b.constant([1]), keepdims=0), to=code_of(np.int32))
    total = b.add("Cast", b.add("Squeeze", b.add("Shape", mask, start=1)), to=code_of(np.int32))
    inputs = [*qkv, *pasts, b.add("Sub", count, b.constant(1, np.int32)), total]
    window = b.draw.one_of(-1, -1, b.draw.between(2, 12))
    attributes = {"num_heads": heads[0], "kv_num_heads": heads[1], "local_window_size": window}
    results = b.add_many("GroupQueryAttention", inputs, 3, domain="com.microsoft", **attributes)
    pasts[0].successor, pasts[1].successor = results[1:]
    return results


def cache_graph(b: Builder) -> list[Tensor]:
    """A decoder of one or two layers. Its last call adds one token, which may fill the cache."""
    most = b.draw.one_of(1, 4, 30)
    tokens = (b.draw.between(1, most), 1, b.draw.between(1, most), 1)
    start = b.draw.one_of(0, 0, b.draw.between(1, 40))
    heads, shared = head_counts(b)
    is_fused = b.draw.between(0, 2) == 0
    depth = b.draw.one_of(8, 16) if is_fused else b.draw.one_of(2, 4, 5, 8, 16)
    x = b.input([1, tokens, b.draw.one_of(4, 8, 16)], np.float32)
    caches = []
    for _ in range(b.draw.one_of(1, 1, 2)):
        q, k, v = (dense(b, x, count * depth) for count in (heads, shared, shared))
        if is_fused:
            y, k, v = group_query_attention(b, [q, k, v], (heads, shared), start)
        else:
            k, v = (cached(b, split_heads(b, news, shared), start) for news in (k, v))
            y = join_heads(b, attend(b, split_heads(b, q, heads), k, v))
        caches += [k, v]
        x = b.add("Add", x, dense(b, y, fixed(x, -1)))
    if b.draw.between(0, 3) == 0:
        x = feed_forward(b, x)
    x.last_axis = b.draw.one_of(None, 1)
    return [x, *caches]
