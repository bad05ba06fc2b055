"""Our schema of ONNX files: it agrees with the standard's, and reads files that are newer or less strict."""

from collections.abc import Callable
from pathlib import Path

import onnx
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor

from tests.importer.graphs import compile_in, parse
from tests.product import ROOT, run

SCHEMA = ROOT / "compiler/import/onnx/schema.proto"
# The types that we declare in place of the standard's, and which have the same encoding.
STAND_INS = {
    FieldDescriptor.TYPE_STRING: FieldDescriptor.TYPE_BYTES,
    FieldDescriptor.TYPE_ENUM: FieldDescriptor.TYPE_INT32,
}
RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def compare(ours: Descriptor, standard: Descriptor, seen: set[tuple[str, str]]) -> None:
    """Follows the fields of both messages side by side, and notes each pair in `seen`."""
    if (ours.name, standard.full_name) in seen:
        return
    seen.add((ours.name, standard.full_name))
    for field in ours.fields:
        theirs = standard.fields_by_name[field.name]
        expected = (theirs.number, STAND_INS.get(theirs.type, theirs.type), theirs.is_repeated)
        assert (field.number, field.type, field.is_repeated) == expected, field.full_name
        assert (field.containing_oneof is None) == (theirs.containing_oneof is None), field.full_name
        if field.message_type:
            compare(field.message_type, theirs.message_type, seen)
    for name, value in ours.enum_values_by_name.items():
        assert value.number == standard.enum_values_by_name[name].number, name


def test_every_field_is_as_in_the_standard(tmp_path: Path, need: Callable[..., None]) -> None:
    need("protoc")
    run("protoc", f"--proto_path={SCHEMA.parent}", f"--descriptor_set_out={tmp_path / 'set'}", SCHEMA)
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    ours = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    seen: set[tuple[str, str]] = set()
    for standard in (onnx.ModelProto, onnx.SequenceProto):
        compare(ours[standard.DESCRIPTOR.name], standard.DESCRIPTOR, seen)
    assert set(ours) <= {name for name, _ in seen}


def test_fields_that_we_do_not_list_are_passed_over(tmp_path: Path) -> None:
    model = parse(RELU)
    model.graph.node[0].metadata_props.add(key="source", value="layers.py")
    model.configuration.add(name="two devices", num_devices=2)
    field_100 = b"\xa2\x06\x03new"
    assert compile_in(tmp_path, model.SerializeToString() + field_100)[0] == 0


def test_a_name_that_is_not_utf8_compiles_in_silence(tmp_path: Path) -> None:
    model = parse(RELU)
    model.graph.node[0].name = "caf?"
    assert compile_in(tmp_path, model.SerializeToString().replace(b"caf?", b"caf\xe9"), "-q") == (0, "")


@pytest.mark.parametrize("code", [onnx.AttributeProto.TENSORS, 99])
def test_an_attribute_of_an_unread_type_is_not_taken_for_another(code: int, tmp_path: Path) -> None:
    model = parse("g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }")
    type_tag = b"\xa0\x01"  # Field 20, as a varint.
    stated_float = type_tag + bytes([onnx.AttributeProto.FLOAT])
    assert model.SerializeToString().count(stated_float) == 1
    status, said = compile_in(
        tmp_path, model.SerializeToString().replace(stated_float, type_tag + bytes([code]))
    )
    assert status != 0 and "alpha" in said, said
