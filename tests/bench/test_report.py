from xml.etree import ElementTree

from tests.bench.report import Result, chart, table

RESULTS = [Result("win", 1e-3, {"A": 8e-3, "B": 1e-3}), Result("loss <1>", 2e-5, {"A": 1e-5})]


def test_the_table_shows_losses_and_refusals() -> None:
    lines = table(RESULTS, ["A", "B"]).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert rows[3] == ["loss <1>", "20.0", "10.0", "0.50×", "refused", ""]
    assert rows[4] == ["Geometric mean", "", "", "2.00×", "", "1.00×"]


def test_the_chart_draws_a_loss_left_of_parity() -> None:
    svg = ElementTree.fromstring(chart(RESULTS, ["A", "B"], "caption"))
    x = {element.text: float(element.attrib["x"]) for element in svg if element.text}
    assert x["0.50"] < x["1×"] < x["8.00"]
