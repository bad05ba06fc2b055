"""NaNs, infinities, saturation and rounding under the flags that let a C compiler ignore them."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cli.commands import onnxcc, parse_model, report, saved
from tests.operators.oracle import Array
from tests.product import CORTEX_M_TOOLS, Need

AARCH64 = ["--target=arm-neon", "--run=qemu-aarch64"]
SETUPS = {
    "gcc generic": ("gcc -Ofast", ["--target=generic"]),
    "gcc host": ("gcc -O2 -ffast-math", []),
    "gcc neon": ("aarch64-linux-gnu-gcc -Ofast -static", AARCH64),
    "gcc m4": ("arm-none-eabi-gcc -Ofast", ["--target=cortex-m4"]),
    "gcc m55": ("arm-none-eabi-gcc -Ofast", ["--target=cortex-m55"]),
    "clang generic": ("clang -Ofast", ["--target=generic"]),
    "clang avx2": ("clang -O2 -ffast-math -masm=intel", ["--target=x86-avx2"]),
    "clang host": ("clang -Ofast", []),
    "clang neon": ("clang --target=aarch64-linux-gnu -Ofast -static", AARCH64),
    "clang m0": ("clang -O2 -ffast-math", ["--target=cortex-m0"]),
    "clang m4": ("clang -O2 -ffinite-math-only", ["--target=cortex-m4"]),
    "clang m55": ("clang -Ofast", ["--target=cortex-m55"]),
    "clang integer helium": (
        "clang -Ofast -mcpu=cortex-m55+nomve.fp -mfloat-abi=hard",
        ["--target=cortex-m55"],
    ),
}

SIZES = [
    0,
    1e-30,
    1e-8,
    3e-6,
    0.3,
    0.5,
    1,
    1.5,
    2.5,
    4,
    9.5,
    20,
    49,
    80,
    88.5,
    100,
    65519,
    65520,
    8388607.5,
    1e30,
]
SIZES += [np.inf, np.nan, *(41 * (k + 0.5) for k in range(8)), *(41 * k for k in range(1, 5))]
X = np.array([*SIZES, *(-size for size in SIZES)], np.float32)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf)(x))


def saturated(x: Array, dtype: type[np.integer]) -> Array:
    return np.asarray(np.clip(np.nan_to_num(x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


def masked_softmax(x: Array) -> Array:
    powers = np.where(x > 0, np.exp(np.tanh(x)), 0)
    return np.asarray(powers / powers.sum())


def bfloat16(x: Array) -> Array:
    fraction, exponent = np.frexp(x)
    return np.asarray(np.ldexp(np.round(fraction * 256) / 256, exponent))


# Nodes that make y, and the same in double precision. The input r is x, moved on by seven places.
CASES: dict[str, Callable[[Array, Array], Array]] = {
    "y = IsNaN(x)": lambda x, r: np.isnan(x),
    "y = IsInf(x)": lambda x, r: np.isinf(x),
    "y = IsInf<detect_negative=0>(x)": lambda x, r: x == np.inf,
    "d = Div(x, r) y = IsNaN(d)": lambda x, r: np.isnan(x / r),
    "d = Cast<to=11>(x) y = IsNaN(d)": lambda x, r: np.isnan(x),
    "d = Cast<to=11>(x) e = Cast<to=11>(r) y = Less(d, e)": lambda x, r: x < r,
    "n = IsNaN(x) y = Where(n, seven, x)": lambda x, r: np.where(np.isnan(x), 7, x),
    "y = Equal(x, x)": lambda x, r: ~np.isnan(x),
    "y = Equal(x, zero)": lambda x, r: x == 0,
    "y = Less(x, r)": lambda x, r: x < r,
    "n = GreaterOrEqual(x, r) y = Not(n)": lambda x, r: ~(x >= r),
    "n = LessOrEqual(x, seven) y = Where(n, zero, seven)": lambda x, r: np.where(x <= 7, 0.0, 7.0),
    "y = Cast<to=9>(x)": lambda x, r: x != 0,
    "c = Cast<to=5>(x) y = Cast<to=6>(c)": lambda x, r: saturated(x, np.int16).astype(np.int32),
    "y = Cast<to=6>(x)": lambda x, r: saturated(x, np.int32),
    "c = Cast<to=10>(x) y = Cast<to=1>(c)": lambda x, r: x.astype(np.float16),
    "c = Cast<to=16>(x) y = Cast<to=1>(c)": lambda x, r: bfloat16(x),
    "c = Cast<to=17>(x) y = IsNaN(c)": lambda x, r: np.isnan(x),
    "n = IsNaN(x) w = Where(n, zero, x) q = QuantizeLinear(w, prime) y = Cast<to=6>(q)": lambda x, r: (
        saturated(np.round(x / 41), np.uint8).astype(np.int32)
    ),
    "d = Div(x, prime) y = Floor(d)": lambda x, r: np.floor((x / 41).astype(np.float32)),
    "y = Round(x)": lambda x, r: np.round(x),
    "y = Ceil(x)": lambda x, r: np.ceil(x),
    "y = Relu(x)": lambda x, r: np.maximum(x, 0),
    "y = Clip(x, zero, seven)": lambda x, r: np.clip(x, 0, 7),
    "y = Max(x, r)": lambda x, r: np.maximum(x, r),
    "y = Reciprocal(x)": lambda x, r: 1 / x,
    "y = Sqrt(x)": lambda x, r: np.sqrt(x),
    "s = Sqrt(x) y = Reciprocal(s)": lambda x, r: 1 / np.sqrt(x),
    "y = Pow(seven, x)": lambda x, r: 7**x,
    "y = Exp(x)": lambda x, r: np.exp(x),
    "y = Log(x)": lambda x, r: np.log(x),
    "y = Sigmoid(x)": lambda x, r: sigmoid(x),
    "y = Tanh(x)": lambda x, r: np.tanh(x),
    "y = Erf(x)": lambda x, r: erf(x),
    "y = Softplus(x)": lambda x, r: np.logaddexp(x, 0),
    "y = Elu(x)": lambda x, r: np.where(x < 0, np.expm1(x), x),
    "c = Clip(x, zero) y = Gelu(c)": lambda x, r: np.maximum(x, 0) / 2 * (1 + erf(x / math.sqrt(2))),
    "k = Greater(x, zero) t = Tanh(x) m = Where(k, t, lowest) y = Softmax(m)": lambda x, r: masked_softmax(x),
    "k = IsNaN(x) m = Where(k, lowest, x) y = ReduceMin(m)": lambda x, r: np.array([-np.inf]),
}


def all_cases() -> onnx.ModelProto:
    """One model, whose output k is the y of case k."""
    model = parse_model(f"(float[{X.size}] x, float[{X.size}] r) => (float y) {{ y = Identity(x) }}")
    graph = model.graph
    del graph.node[:], graph.output[:]
    for name, value in {"zero": 0, "seven": 7, "prime": 41, "lowest": -np.inf}.items():
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    for k, text in enumerate(CASES):
        nodes = parse_model(f"() => () {{ {text} }}").graph.node
        renamed = {node.output[0]: f"{node.output[0]}{k}" for node in nodes}
        for node in nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[0] = renamed[node.output[0]]
        graph.node.extend(nodes)
        graph.output.append(onnx.ValueInfoProto(name=f"y{k}"))
    return model


def options_for(setup: str, need: Need) -> list[str]:
    cc, options = SETUPS[setup]
    need(cc.split()[0])
    if options == AARCH64:
        need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    if any("cortex" in option for option in options):
        need(*CORTEX_M_TOOLS)
    return [f"--cc={cc}", *options]


@pytest.mark.parametrize("setup", SETUPS)
def test_special_values_come_out_as_defined(setup: str, tmp_path: Path, need: Need) -> None:
    options = options_for(setup, need)
    r = np.roll(X, 7)
    data = {"x": X, "r": r}
    with np.errstate(all="ignore"):
        for k, function in enumerate(CASES.values()):
            y = function(X.astype(np.float64), r.astype(np.float64))
            data[f"y{k}"] = y.astype(np.float32) if y.dtype.kind == "f" else y
    np.savez(tmp_path / "data.npz", allow_pickle=False, **data)
    options += [f"--data={tmp_path / 'data.npz'}", "--rtol=2e-6", "--atol=2e-38"]
    (verdict,) = report("verify", saved(all_cases(), tmp_path), *options)["sets"]
    assert [output["ok"] for output in verdict["outputs"]] == [True] * len(CASES)


@pytest.mark.parametrize("setup", ["gcc m4", "clang generic", "clang m4"])
def test_missing_values_take_their_branch(setup: str, tmp_path: Path, need: Need) -> None:
    """A stump for each kind of test and each way of routing NaN, and an imputer."""
    tests = {"LEQ": X <= 1, "LT": X < 1, "GTE": X >= 1, "GT": X > 1, "EQ": X == 1}
    stumps = [(mode, tracks) for mode in tests for tracks in (0, 1)]
    trees = range(len(stumps))
    forest = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=len(stumps),
        nodes_treeids=np.repeat(trees, 3).tolist(),
        nodes_nodeids=[0, 1, 2] * len(stumps),
        nodes_featureids=[0, 0, 0] * len(stumps),
        nodes_values=[1.0, 0.0, 0.0] * len(stumps),
        nodes_modes=[word for mode, _ in stumps for word in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_truenodeids=[1, 0, 0] * len(stumps),
        nodes_falsenodeids=[2, 0, 0] * len(stumps),
        nodes_missing_value_tracks_true=[flag for _, tracks in stumps for flag in (tracks, 0, 0)],
        target_treeids=np.repeat(trees, 2).tolist(),
        target_nodeids=[1, 2] * len(stumps),
        target_ids=np.repeat(trees, 2).tolist(),
        target_weights=[1.0, 0.0] * len(stumps),
    )
    imputer = helper.make_node(
        "Imputer", ["x"], ["z"], domain="ai.onnx.ml", imputed_value_floats=[5.0], replaced_value_float=np.nan
    )
    column = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [X.size, 1])
    graph = helper.make_graph([forest, imputer], "g", [column], [onnx.ValueInfoProto(name=n) for n in "yz"])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)])
    y = np.stack([np.where(np.isnan(X), tracks, tests[mode]) for mode, tracks in stumps], axis=1)
    np.savez(
        tmp_path / "data.npz", x=X[:, None], y=y.astype(np.float32), z=np.where(np.isnan(X), 5, X)[:, None]
    )
    onnxcc("verify", saved(model, tmp_path), "--data", tmp_path / "data.npz", *options_for(setup, need))
