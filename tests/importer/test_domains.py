"""Files that use a domain which they do not import."""

import onnx
import pytest

from tests.importer.graphs import agree, floats, parse
from tests.operators.oracle import runtime


@pytest.mark.parametrize("node", ["com.microsoft.Gelu(x)", "ai.onnx.ml.Scaler<offset=[1.0], scale=[2.0]>(x)"])
def test_in_the_main_graph(node: str) -> None:
    agree(parse(f"g (float[2,3] x) => (float[2,3] y) {{ y = {node} }}"), {"x": floats(2, 3)})


def test_in_a_subgraph() -> None:
    model = parse("""g (float[2,3] x, bool c) => (float[2,3] y) {
        y = If<then_branch = a () => (float[2,3] t) { t = com.microsoft.Gelu(x) },
               else_branch = b () => (float[2,3] e) { e = Neg(x) }>(c) }""")
    agree(model, {"x": floats(2, 3), "c": True}, {"x": floats(2, 3), "c": False})


@pytest.mark.parametrize("imports", ['"": 20', '"": 20, "com.microsoft": 1'])
def test_in_a_function(imports: str) -> None:
    model = parse(f"""g (float[2,3] x) => (float[2,3] y) {{ y = local.F(x) }}
        <domain: "local", opset_import: [{imports}]> F (a) => (b) {{ b = com.microsoft.Gelu(a) }}""")
    inlined = parse("g (float[2,3] x) => (float[2,3] y) { y = com.microsoft.Gelu(x) }")
    agree(model, {"x": floats(2, 3)}, oracle=lambda _: runtime(inlined))


def test_the_standard_domain_is_the_newest() -> None:
    """Softmax has normalised along one axis only since opset 13."""
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }"
    agree(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["ai.onnx.ml": 1]> {text}'),
        {"x": floats(2, 3, 4)},
    )
