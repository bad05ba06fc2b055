"""CSV files as `--data`, in the forms that spreadsheets and pandas save."""

from pathlib import Path

import numpy as np
import pytest

from onnxcc._values import from_json
from tests.cli import commands
from tests.cli.commands import DIGITS, QUICK
from tests.product import ROOT, TABLE

NAMED = """(float[N,1] age, string[N,1] city, int64[N,1] kids)
    => (float[N,1] a, string[N,1] c, int64[N,1] k) {
    a = Identity(age) c = Identity(city) k = Identity(kids) }"""
SINGLE = "(float[N,3] x) => (float[N,3] y) { y = Identity(x) }"


def read(folder: Path, graph: str, text: str | bytes, status: int = 0) -> str | list[list[str]]:
    """What the model saw in each row, or else the error."""
    (folder / "rows.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    words = [
        "run",
        commands.write_model(folder, graph),
        *QUICK,
        "--data",
        folder / "rows.csv",
    ]
    if status:
        return commands.onnxcc(*words, status=status).stderr
    sets = commands.report(*words)["sets"]
    return [[str(x) for output in one["outputs"] for x in from_json(output["value"]).flat] for one in sets]


@pytest.mark.parametrize(
    "text",
    [
        'age,city,kids\n1.5,"São, SP",2\n,Oslo,0\n',
        "\ufeffage;city;kids\r\n1,5;São, SP;2\r\n;Oslo;0\r\n",
        'sep=,\n"kids","AGE"," City "\n"2","1,5","São, SP"\n\n,,\n"0","NA","Oslo"',
        'Customers of 2026,,,\n,,,\n,age,city,kids\n7,1.5,"São, SP",2.0\n3,,Oslo,False\n',
        "age\tnote\tcity\tkids\n1.5\ta;b\tSão, SP\t2\nnan\t\tOslo\t0\n",
    ],
    ids=["clean", "German", "quoted", "title and index", "tabs"],
)
def test_columns_by_name(text: str, tmp_path: Path) -> None:
    assert read(tmp_path, NAMED, text) == [["1.5", "São, SP", "2"], ["nan", "Oslo", "0"]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,3\n,5,6e0\n",
        "0,1,2\n1.5,2,3\n,5,6\n",
        ",0,1,2\n9,1.5,2,3\n4,,5,6\n",
        "Sensor log;;;\nid;u;v;w\n1;1,5;2;3\n2;;5;6\n",
        "x_2,x_0,label,x_1\n3,1.5,0,2\n6,,1,5\n",
        "u,v,w,label\n1.5,2,3,0\n,5,6,1\n",
    ],
    ids=["bare", "pandas", "pandas with its index", "title", "numbered", "labelled"],
)
def test_columns_in_order(text: str, tmp_path: Path) -> None:
    assert read(tmp_path, SINGLE, text) == [["1.5", "2.0", "3.0"], ["nan", "5.0", "6.0"]]


@pytest.mark.parametrize(
    ("graph", "text", "cause"),
    [
        (NAMED, "age,town,kids\n1,Oslo,2\n", "no column for 'city'"),
        (NAMED, "age,city,kids\n1,São,2\n".encode("cp1252"), "not UTF-8"),
        (NAMED, "age,city,kids\n1,Oslo,2\n".encode("utf-16"), "not UTF-8"),
        (
            NAMED,
            "age,city,kids\r\n1,Oslo,2\r\n3 years,Oslo,2\r\n",
            "row 3, column 'age': '3 years' is not a number",
        ),
        (NAMED, "age,city,kids\n1,Oslo,\n", "is not a value of i64"),
        (NAMED, "age,city,kids\n1,Washington, D.C.,2\n", "row 2 has 4 cells"),
        (NAMED, 'age,city,kids\n1,"Oslo,2\n', "quote"),
        (NAMED, "age,age,city,kids\n1,1,Oslo,2\n", "several columns"),
        (NAMED, "age,city,kids\n", "no sample"),
        (SINGLE, "0,5;1.234;3\n", "thousands"),
        (SINGLE, '"1,234",5,"12,000"\n', "may be a fraction or thousands"),
        (SINGLE, "?,1,2\n1,2,3\n", "'?' is not a number"),
        (SINGLE, "7,2,3,4\n", "4 columns for 'x'"),
        (SINGLE, "\n\n", "empty"),
    ],
)
def test_the_cause_is_named(graph: str, text: str | bytes, cause: str, tmp_path: Path) -> None:
    assert cause in read(tmp_path, graph, text, 3)


@pytest.mark.parametrize(
    ("shape", "text", "seen"),
    [
        ("float[N,2]", "0,1\n1,0\n", [["0.0", "1.0"], ["1.0", "0.0"]]),
        ("float[N,F]", "a,b,label\n1,2,0\n", [["1.0", "2.0"]]),
        ("float[N,1]", "height\n1,5\n2\n", [["1.5"], ["2.0"]]),
        ("string[N,2]", "city,grade\nOslo, A\nRome, A\n", [["Oslo", " A"], ["Rome", " A"]]),
        ("string[N,2]", "Oslo,A\nRome,A\n", [["Oslo", "A"], ["Rome", "A"]]),
        ("float[N,1]", "id,Petal len (cm)\n7,3\n", [["3.0"]]),
    ],
)
def test_narrow_tables(shape: str, text: str, seen: list[list[str]], tmp_path: Path) -> None:
    assert (
        read(tmp_path, f"({shape} petal_len__cm_) => ({shape} y) {{ y = Identity(petal_len__cm_) }}", text)
        == seen
    )


def test_labels_that_are_text(tmp_path: Path) -> None:
    (tmp_path / "rows.csv").write_text("income,debt,city,truth\n80,5,Oslo,grant\n15,55,Oslo,grant\n")
    found = commands.report("verify", TABLE, "--data", tmp_path / "rows.csv", "--labels=truth")
    assert found["accuracy"] == {"samples": 2, "generated": 0.5, "reference": 0.5}


def test_seeded_inputs_are_known_categories() -> None:
    commands.onnxcc("verify", TABLE)


def test_a_column_of_golden_outputs_is_compared(tmp_path: Path) -> None:
    table = ROOT / "examples/table"
    (tmp_path / "rows.csv").write_text((table / "rows.csv").read_text().replace("grant", "decline"))
    commands.onnxcc("verify", table / "model.onnx", "--data", table / "rows.csv")
    commands.onnxcc("verify", table / "model.onnx", "--data", tmp_path / "rows.csv", status=1)


def test_calibration_and_labels(tmp_path: Path) -> None:
    arrays = dict(np.load(ROOT / "examples/quantize/test.npz"))
    labels, (images,) = arrays.pop("digit")[:40], arrays.values()
    np.savez(tmp_path / "rows.npz", image=images[:40], digit=labels)
    header = ",".join([*(f"p{k}" for k in range(64)), "digit"])
    table = np.column_stack([images[:40].reshape(40, 64), labels])
    np.savetxt(tmp_path / "rows.csv", table, delimiter=",", header=header, comments="")
    words = ["verify", DIGITS, *QUICK, "--quantize=int8", "--labels=digit"]
    verdicts = [
        commands.report(*words, "--calibration", file, "--data", file)
        for file in (tmp_path / "rows.csv", tmp_path / "rows.npz")
    ]
    assert verdicts[0]["accuracy"] == verdicts[1]["accuracy"]
