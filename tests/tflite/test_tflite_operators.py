"""Every TFLite operator against LiteRT."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import onnxcc
from tests.product import CORPUS, ONNXCC, run
from tests.tflite import operator_models, stateful_models
from tests.tflite.builder import Model, check

MODELS = operator_models.MODELS | stateful_models.MODELS
# LiteRT's 16-bit kernels take their functions from short tables, and its bilinear resizing has
# 10-bit positions.
STEPS = {"images_i8": 2, "quantized_functions_i16": 12, "lstm_i8": 2, "lstm_i8_one_step": 2}


def build(name):
    model = Model()
    MODELS[name](model.main)
    return model


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_litert(name):
    check(build(name), STEPS.get(name, 1))


def test_every_listed_operator_has_a_model():
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    used = {names[code.builtinCode] for name in MODELS for code in build(name).table.operatorCodes}
    listed = run(ONNXCC, "ops", "--markdown").split("## tflite")[1]
    assert set(re.findall(r"^\| ([A-Z0-9_]+) \|", listed, re.M)) == used - {"CUSTOM"}


@pytest.mark.parametrize(
    "name", ["products_i8_i8", "products_i8_i4", "products_u8_u8", "products_i16_i8", "lstm_i8", "svdf_i8"]
)
def test_quantised_layers_need_no_floats_on_a_board(name, tmp_path, need):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    run(ONNXCC, "verify", build(name).save(tmp_path), "--target=cortex-m4", "--require-integer")


@pytest.mark.parametrize("name", ["streaming_convolution", "branches", "counted_loop", "lstm_i8"])
def test_state_in_the_least_ram(name):
    check(build(name), STEPS.get(name, 1), ["--optimize=ram", "--io=arena"])


def test_a_loop_over_a_counter_has_a_known_length():
    assert check(build("counted_loop")).report["notes"] == []
    assert "the data decides how long" in check(build("open_loop")).report["notes"][0]


def test_only_variables_that_change_are_state():
    assert [port.name for port in check(build("branches")).inputs if port.state] == ["total"]


def test_hybrid_weights_stay_bytes():
    hybrid, floats = (check(build(f"products_f32_{kind}")).report["weight_bytes"] for kind in ("i8", "f32"))
    assert hybrid < floats


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("tflite/*/")), ids=lambda folder: folder.name)
def test_corpus(folder):
    frames = np.load(folder / "frames.npz")
    call = onnxcc.compile(folder / "model.tflite").load()
    errors = np.abs(np.stack([call(x)[0] for x in frames["input_0"]]).astype(float) - frames["output_0"])
    assert errors.max() <= frames["tolerance_0"][0]
    assert errors.mean() <= frames["tolerance_0"][1]
