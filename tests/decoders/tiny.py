"""Decoders of two layers, in the spellings of the common exporters, and ONNX Runtime to step through."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from tests.operators.oracle import runtime

VOCABULARY, WIDTH, HEADS, KV_HEADS, HEAD = 300, 64, 4, 2, 16
LAYERS = range(2)
STATE = ["--state=past_key_values.*=present.*", "--last=logits:1"]
INTEGERS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "first_axes": [1, 2],
    "heads": [0, 0, HEADS, HEAD],
    "kv_heads": [0, 0, KV_HEADS, HEAD],
    "joined": [0, 0, WIDTH],
    "repeats": [1, 1, HEADS // KV_HEADS, 1, 1],
    "repeated": [0, HEADS, -1, HEAD],
    "start": 0,
    "step": 1,
}

Layer = Callable[[int], str]


def caches(prefix: str, length: str, names: tuple[str, ...] = ("key", "value")) -> str:
    return ", ".join(
        f'float[1,{KV_HEADS},{length},{HEAD}] "{prefix}.{k}.{name}"' for k in LAYERS for name in names
    )


def finished(text: str) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g {text}')
    shapes = {"embedding": (VOCABULARY, WIDTH)}
    for k in LAYERS:
        shapes |= {f"w{name}{k}": (WIDTH, WIDTH) for name in "qo"}
        shapes |= {f"w{name}{k}": (WIDTH, KV_HEADS * HEAD) for name in ("k", "v", "ck", "cv")}
    rng = np.random.default_rng(0)
    arrays: dict[str, Any] = {
        name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()
    }
    arrays |= {name: np.array(value, np.int64) for name, value in INTEGERS.items()}
    arrays |= {"scale": np.float32(HEAD**-0.5), "lowest": np.finfo(np.float32).min, "int_one": np.int32(1)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name)
        for name, array in arrays.items()
        if name in text
    )
    return model


def stack(attention: Layer, prefix: str = "") -> str:
    """`attention` goes from q, k and v to a. The head is tied to the embedding."""
    layers = "".join(
        f"""q{k} = MatMul(x{k}, wq{k}) k{k} = MatMul(x{k}, wk{k}) v{k} = MatMul(x{k}, wv{k})
        {attention(k)}
        o{k} = MatMul(a{k}, wo{k}) t{k} = Tanh(o{k}) x{k + 1} = Add(x{k}, t{k})
        """
        for k in LAYERS
    )
    return f"""x0 = Gather(embedding, input_ids) {layers}
        head = Transpose(embedding) {prefix}logits = MatMul(x{len(LAYERS)}, head)"""


def split(source: str, target: str, shape: str = "kv_heads") -> str:
    return f"{source}s = Reshape({source}, {shape}) {target} = Transpose<perm=[0,2,1,3]>({source}s) "


def attend(query: str, key: str, value: str, out: str, mask: str | None) -> str:
    """Attention from basic operators, with the heads of keys and values repeated."""
    text = split(query, f"{out}_q", "heads")
    for source, name in ((key, f"{out}_k"), (value, f"{out}_v")):
        text += f"{name}u = Unsqueeze({source}, two) {name}e = Expand({name}u, repeats) "
        text += f"{name} = Reshape({name}e, repeated) "
    masked = f"Where({mask}, {out}_s, lowest)" if mask else f"Identity({out}_s)"
    return f"""{text} {out}_t = Transpose<perm=[0,1,3,2]>({out}_k) {out}_r = MatMul({out}_q, {out}_t)
        {out}_s = Mul({out}_r, scale) {out}_m = {masked} {out}_p = Softmax({out}_m)
        {out}_h = MatMul({out}_p, {out}_v) {out}_j = Transpose<perm=[0,2,1,3]>({out}_h)
        {out} = Reshape({out}_j, joined) """


def causal_mask(past: str | None) -> str:
    length = f"Shape<start=2, end=3>({past})" if past else "Identity(zero)"
    return f"""past_shape = {length} past = Squeeze(past_shape)
        new_shape = Shape<start=1>(input_ids) new = Squeeze(new_shape) total = Add(past, new)
        rows = Range(past, total, step) row = Unsqueeze(rows, one) columns = Range(start, total, step)
        causal = LessOrEqual(columns, row) """


def by_concat() -> onnx.ModelProto:
    """As Optimum exports one."""

    def attention(k: int) -> str:
        return f"""{split(f"k{k}", f"kh{k}")} {split(f"v{k}", f"vh{k}")}
            "present.{k}.key" = Concat<axis=2>("past_key_values.{k}.key", kh{k})
            "present.{k}.value" = Concat<axis=2>("past_key_values.{k}.value", vh{k})
            {attend(f"q{k}", f'"present.{k}.key"', f'"present.{k}.value"', f"a{k}", "mask")}"""

    mask = causal_mask('"past_key_values.0.key"')
    return finished(f"""(int64[1,new] input_ids, int64[1,total] attention_mask,
            {caches("past_key_values", "past")})
        => (float[1,new,{VOCABULARY}] logits, {caches("present", "total")}) {{
        {mask} given = Cast<to=9>(attention_mask) attended = Gather<axis=1>(given, columns)
        mask = And(causal, attended) {stack(attention)} }}""")


def by_group_query_attention() -> onnx.ModelProto:
    """As ONNX Runtime GenAI exports one."""

    def attention(k: int) -> str:
        return f"""a{k}, "present.{k}.key", "present.{k}.value" =
            com.microsoft.GroupQueryAttention<num_heads={HEADS}, kv_num_heads={KV_HEADS}>(
                q{k}, k{k}, v{k}, "past_key_values.{k}.key", "past_key_values.{k}.value", last, all)"""

    return finished(f"""(int64[1,new] input_ids, int64[1,total] attention_mask,
            {caches("past_key_values", "past")})
        => (float[1,new,{VOCABULARY}] logits, {caches("present", "total")}) {{
        sum = ReduceSum<keepdims=0>(attention_mask, one) count = Cast<to=6>(sum) last = Sub(count, int_one)
        size = Shape<start=1>(attention_mask) scalar = Squeeze(size) all = Cast<to=6>(scalar)
        {stack(attention)} }}""")


ENCODED = 5
BOTH = ("decoder.key", "decoder.value"), ("encoder.key", "encoder.value")


def merged() -> onnx.ModelProto:
    """As Whisper's: the first call has its own branch, which fills the cross-attention caches."""

    def branch(cached: bool) -> str:
        def attention(k: int) -> str:
            text, past = "", f"past_key_values.{k}"
            for short, name in (("k", "key"), ("v", "value")):
                text += split(f"{short}{k}", f"{short}h{k}")
                own = (
                    f'Concat<axis=2>("{past}.decoder.{name}", {short}h{k})'
                    if cached
                    else f"Identity({short}h{k})"
                )
                text += f"own_{short}{k} = {own} "
                if cached:
                    # The exporter's stand-in for a cache that stays as it is.
                    text += f"cross_{short}{k} = Constant<value=float[0,{KV_HEADS},1,{HEAD}] {{}}>() "
                else:
                    text += f"c{short}{k} = MatMul(encoded, wc{short}{k}) " + split(
                        f"c{short}{k}", f"cross_{short}{k}"
                    )
            crosses = [f'"{past}.{name}"' for name in BOTH[1]] if cached else [f"cross_k{k}", f"cross_v{k}"]
            text += attend(f"q{k}", f"own_k{k}", f"own_v{k}", f"b{k}", "causal")
            return text + attend(f"b{k}", crosses[0], crosses[1], f"a{k}", None)

        outputs = [f"{kind}_{short}{k}" for kind in ("own", "cross") for k in LAYERS for short in "kv"]
        mask = causal_mask('"past_key_values.0.decoder.key"' if cached else None)
        return f"b () => (branch_logits, {', '.join(outputs)}) {{ {mask} {stack(attention, 'branch_')} }}"

    presents = [f'"present.{k}.{name}"' for names in BOTH for k in LAYERS for name in names]
    return finished(f"""(int64[1,new] input_ids, float[1,source,{WIDTH}] encoded, bool[1] use_cache_branch,
            {caches("past_key_values", "past", BOTH[0])}, {caches("past_key_values", "source", BOTH[1])})
        => (float[1,new,{VOCABULARY}] logits, {caches("present", "total", BOTH[0])},
            {caches("present", "source", BOTH[1])}) {{
        logits, {", ".join(presents)} =
            If<then_branch = {branch(True)}, else_branch = {branch(False)}>(use_cache_branch)
        }}""")


def stepper(model: onnx.ModelProto) -> Callable[..., Any]:
    """ONNX Runtime with its caches fed back. A call gives the logits of the last position."""
    session = runtime(model)
    names = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    past = {name: np.zeros((1, KV_HEADS, 0, HEAD), np.float32) for name in names}

    def step(**feed: Any) -> Any:
        logits, *present = session.run(
            ["logits", *(n.replace("past_key_values", "present") for n in names)], feed | past
        )
        past.update((name, cache) for name, cache in zip(names, present, strict=True) if cache.size)
        return logits[:, -1:]

    return step
