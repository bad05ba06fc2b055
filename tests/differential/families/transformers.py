"""Attention, norms and feed-forward blocks, which the planner runs in tiles of queries or tokens."""

import numpy as np

from tests.differential.builder import Builder, Dim, Tensor, require
from tests.differential.rules import binary, dense, fixed, grow, size, softmax

LOWEST = np.finfo(np.float32).min


def token_count(b: Builder, most: int) -> Dim:
    return b.draw.one_of(b.draw.between(1, most), b.run_time_size(1, most))


def norm(b: Builder, x: Tensor) -> Tensor:
    require(fixed(x, -1) > 3)
    gain = b.weights([fixed(x, -1)], x.dtype)
    op = b.draw.one_of("LayerNormalization", "RMSNormalization", "spelled out")
    if op != "spelled out":
        return b.add(op, x, gain)
    mean_square = b.add("ReduceMean", b.add("Mul", x, x), b.constant([-1]))
    root = b.add("Sqrt", b.add("Add", mean_square, b.constant(2**-10, x.dtype)))
    return b.add("Mul", b.add("Div", x, root), gain)


def feed_forward(b: Builder, x: Tensor) -> Tensor:
    width = size(b)
    hidden = dense(b, x, width)
    if b.draw.flag():
        hidden = b.add(b.draw.one_of("Relu", "Gelu"), hidden)
    else:
        hidden = b.add("Mul", b.add("Mul", hidden, b.add("Sigmoid", hidden)), dense(b, x, width))
    return b.add("Add", x, dense(b, hidden, fixed(x, -1)))


def token_graph(b: Builder) -> list[Tensor]:
    dims = [b.draw.one_of(1, 1, 2), token_count(b, 70), b.draw.one_of(4, 8, 12, 16, 17, 32, 40)]
    rules = [norm, norm, feed_forward, feed_forward, softmax, binary]
    return grow(b, lambda: b.input(dims, np.float32), rules, b.draw.between(2, 3))


def split_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    parts = b.add("Reshape", x, b.constant([0, 0, heads, fixed(x, -1) // heads]))
    return b.add("Transpose", parts, perm=[0, 2, 1, 3])


def join_heads(b: Builder, x: Tensor) -> Tensor:
    width = fixed(x, 1) * fixed(x, 3)
    return b.add("Reshape", b.add("Transpose", x, perm=[0, 2, 1, 3]), b.constant([0, 0, width]))


def repeat_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    if fixed(x, 1) == heads:
        return x
    copies = b.constant([1, 1, heads // fixed(x, 1), 1, 1])
    repeated = b.add("Expand", b.add("Unsqueeze", x, b.constant([2])), copies)
    return b.add("Reshape", repeated, b.constant([0, heads, -1, fixed(x, 3)]))


def causal_mask(b: Builder, q: Tensor, k: Tensor) -> Tensor:
    """The last query sees all keys. Some masks also hide the keys that lie far back."""
    require(all(a.shape[2] <= c.shape[2] for a, c in zip(q.values, k.values, strict=True)))
    reach = b.draw.one_of(None, None, b.draw.between(1, 20))
    queries, keys = q.dims[2], k.dims[2]
    if isinstance(queries, int) and isinstance(keys, int) and b.draw.flag():
        distance = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
        return b.constant((distance >= 0) & (distance < (reach or keys)), np.bool_)
    new, total = (b.add("Squeeze", b.add("Shape", t, start=2, end=3)) for t in (q, k))
    rows = b.add("Range", b.add("Sub", total, new), total, b.constant(1))
    row = b.add("Unsqueeze", rows, b.constant([1]))
    columns = b.add("Range", b.constant(0), total, b.constant(1))
    mask = b.add("LessOrEqual", columns, row)
    if reach:
        return b.add("And", mask, b.add("Greater", columns, b.add("Sub", row, b.constant(reach))))
    return mask


def padding_mask(b: Builder, k: Tensor) -> Tensor:
    masks = [b.draw.generator.random((len(keys), 1, 1, keys.shape[2])) < 0.8 for keys in k.values[: b.sets]]
    for mask in masks:
        mask[..., 0] = True
    return b.input_of(masks)


def some_mask(b: Builder, q: Tensor, k: Tensor) -> Tensor | None:
    kind = b.draw.one_of("none", "causal", "causal", "padding", "both")
    if kind == "both":
        return b.add("And", causal_mask(b, q, k), padding_mask(b, k))
    if kind == "causal":
        return causal_mask(b, q, k)
    return padding_mask(b, k) if kind == "padding" else None


def hide(b: Builder, scores: Tensor, mask: Tensor) -> Tensor:
    require(all(value.any(-1).all() for value in mask.values))
    low = b.draw.one_of(-np.inf, LOWEST, -1e4)
    if b.draw.flag():
        return b.add_masked("Where", mask, scores, b.constant(low, np.float32))
    bias = b.add_masked("Where", mask, b.constant(0, np.float32), b.constant(low, np.float32))
    return b.add_masked("Add", scores, bias)


def attend(b: Builder, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """All three have their heads split. `k` and `v` may have fewer than `q`."""
    if b.draw.between(0, 3) == 0:
        mask = b.draw.one_of(None, some_mask(b, q, k))
        return b.add("Attention", q, k, v, mask, is_causal=int(not mask and b.draw.flag()))
    mask = some_mask(b, q, k)
    k, v = (repeat_heads(b, t, fixed(q, 1)) for t in (k, v))
    scores = b.add("MatMul", q, b.add("Transpose", k, perm=[0, 1, 3, 2]))
    scores = b.add("Mul", scores, b.constant(fixed(q, 3) ** -0.5, np.float32))
    return b.add("MatMul", b.add("Softmax", hide(b, scores, mask) if mask else scores), v)


def head_counts(b: Builder) -> tuple[int, int]:
    """Of the queries, and of the keys and values."""
    shared = b.draw.between(1, 2)
    return shared * b.draw.one_of(1, 1, 2, 3), shared


def attention_graph(b: Builder, tokens: Dim | None = None) -> list[Tensor]:
    heads, shared = head_counts(b)
    batch, depth = b.draw.one_of(1, 1, 1, 2), b.draw.one_of(2, 4, 5, 8, 16)
    queries = tokens or token_count(b, b.draw.one_of(9, 80))
    keys = tokens or b.draw.one_of(queries, queries, token_count(b, 80))
    if b.draw.flag():
        q, k = (
            b.input([batch, heads, queries, depth], np.float32),
            b.input([batch, shared, keys, depth], np.float32),
        )
        v = b.input([batch, shared, keys, b.draw.one_of(depth, size(b))], np.float32)
        return [attend(b, q, k, v)]
    x = b.input([batch, queries, b.draw.one_of(4, 8, 16)], np.float32)
    source = x if keys == queries else b.input([batch, keys, 8], np.float32)
    q = split_heads(b, dense(b, x, heads * depth), heads)
    k, v = (split_heads(b, dense(b, source, shared * depth), shared) for _ in range(2))
    y = join_heads(b, attend(b, q, k, v))
    return [b.add("Add", x, dense(b, y, fixed(x, -1))) if b.draw.flag() else y]
