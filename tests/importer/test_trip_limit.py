"""A loop that needs more trips than it can count returns an error, and no result."""

from pathlib import Path

import numpy as np
import pytest

import onnxcc
from tests.importer.graphs import compile_in, parse

COUNTING = """g (int64 n, int64 goal) => (int64 y)
        <int64 zero = {0}, int64 one = {1}, int64 huge = {4294967301}, bool go = {1}> {
    y = Loop(TRIPS, go, zero) <body = b (int64 i, bool c, int64 v) => (bool d, int64 w) {
        w = Add(v, one) d = CONDITION }> }"""


def counting(trips: str, condition: str) -> str:
    return COUNTING.replace("TRIPS", trips).replace("CONDITION", condition)


def test_a_count_past_the_limit_fails_before_the_first_trip() -> None:
    count = onnxcc.compile(parse(counting("n", "Identity(c)"))).load()
    assert [count(n, 0)[0] for n in (-1, 0, 70000)] == [0, 0, 70000]
    for n in (2**31, 2**32 + 5, 2**63 - 1):
        with pytest.raises(onnxcc.Error, match="ERR_SIZE"):
            count(n, 0)


@pytest.mark.parametrize("trips", ["huge", '""'])
def test_a_loop_that_cannot_end_in_time_says_so(tmp_path: Path, trips: str) -> None:
    model = parse(counting(trips, "Identity(c)"))
    assert "needs more than 2147483646 trips" in compile_in(tmp_path, model)[1]
    with pytest.raises(onnxcc.Error, match="ERR_SIZE"):
        onnxcc.compile(model).load()(0, 0)


def test_a_condition_that_still_holds_at_the_limit() -> None:
    # With its kernels inlined, the loop takes a second or two to get there.
    count = onnxcc.compile(parse(counting("n", "Less(w, goal)"))).load("cc -O2 -Dnoinline=unused")
    forever = np.iinfo(np.int64).max
    assert (count(forever, 70000)[0], count(5, 70000)[0]) == (70000, 5)
    with pytest.raises(onnxcc.Error, match="ERR_SIZE"):
        count(forever, 2**31 + 5)
