"""f32 matrices that hold only 16-bit values are stored in 16 bits, and no result changes."""

import ml_dtypes
import numpy as np
import pytest

import onnxcc
from tests.layers import noise, with_weights

# In 16 bits this is still more than 16 second caches of AVX2's, in no whole number of panels.
WORDS, WIDTH = 8200, 520
TIED = f"""(int64[T] ids) => (float[T,{WORDS}] y) {{
    x = Gather(table, ids) head = Transpose(table) y = MatMul(x, head) }}"""


def compile_tied(table):
    model = with_weights(TIED, table=table)
    return onnxcc.compile(model, target="x86-avx2", bounds={"T": 40}, options=["--weights=file"])


@pytest.mark.parametrize("trained_in", [ml_dtypes.bfloat16, np.float16])
def test_a_tied_table_takes_half_the_bytes_and_keeps_its_values(trained_in):
    table = noise(WORDS, WIDTH).astype(trained_in).astype(np.float32)
    compiled = compile_tied(table)
    assert compiled.report["weight_bytes"] < 0.51 * table.nbytes
    run = compiled.load()
    for rows in (1, 2, 37):
        ids = np.arange(rows) * 211 - 5
        np.testing.assert_allclose(run(ids)[0], table[ids].astype(np.float64) @ table.T, atol=1e-3)


def test_one_value_that_would_round_keeps_a_matrix_in_32_bits():
    table = noise(WORDS, WIDTH).astype(np.float16).astype(np.float32)
    table[-1, -1] = 1 + 2**-20
    assert compile_tied(table).report["weight_bytes"] >= table.nbytes
