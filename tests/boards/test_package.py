"""`--package` in the build systems that install here, and `--rust`."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli import commands
from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.operators.oracle import runtime
from tests.product import ONNXCC, ROOT, TABLE, TONE, TONE_STATES, Failed, Need, run


def build_sketch(folder: Path, board: str, *words: str | Path) -> Path:
    commands.onnxcc("compile", *words, "--target=avr", "--package", "-o", folder / "libraries/net")
    (folder / "build").mkdir()
    # Debian's avr-gcc does not tell C++ of DECIMAL_DIG, which Arduino's core needs.
    run(
        *("arduino-builder", "-compile", "-fqbn", f"arduino:avr:{board}", "-libraries", folder / "libraries"),
        *(
            "-hardware",
            "/usr/share/arduino/hardware",
            "-hardware",
            "/usr/share/arduino-builder",
            "-tools",
            "/usr/bin",
        ),
        *(
            "-prefs",
            "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__",
            "-build-path",
            folder / "build",
        ),
        folder / "libraries/net/examples/run_net/run_net.ino",
    )
    return folder / "build/run_net.ino.elf"


@pytest.mark.parametrize("options", [[], ["--io=arena"]])
def test_the_sketch_on_an_uno(options: list[str], tmp_path: Path, need: Need) -> None:
    need("arduino-builder", "simavr")
    image = build_sketch(tmp_path, "uno", DIGITS_INT8, *options)
    simulator = ["timeout", "60", "stdbuf", "-oL", "simavr", "-m", "atmega328p", "-f", "16000000", image]
    with subprocess.Popen(simulator, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as chip:
        lines = (line for line in chip.stdout or [] if "status" in line or "probabilities" in line)
        status, outputs = next(lines), next(lines)
        chip.terminate()
    session = runtime(onnx.load(DIGITS_INT8))
    (port,) = session.get_inputs()
    (expected,) = session.run(None, {port.name: np.zeros((1, 1, 8, 8), np.float32)})
    assert "status 0" in status
    np.testing.assert_allclose([float(x) for x in re.findall(r"\d\.\d{6}", outputs)], expected[0], atol=0.01)


@pytest.mark.parametrize(
    "words",
    [
        [TONE, *TONE_STATES],
        [TABLE, "--dim=batch<=2"],
        [DIGITS_INT8, "--input=image,rows=2"],
    ],
)
def test_the_sketch_suits_other_signatures(words: list[str | Path], tmp_path: Path, need: Need) -> None:
    need("arduino-builder")
    assert build_sketch(tmp_path, "mega:cpu=atmega2560", *words).exists()


def test_a_cmake_project_takes_it(tmp_path: Path) -> None:
    commands.onnxcc("compile", DIGITS, "--package", "-o", tmp_path / "digits")
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(app C)
        add_subdirectory(digits)
        add_executable(app "{ROOT}/examples/digits/main.c")
        target_link_libraries(app digits)""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/app")
    assert json.loads((tmp_path / "digits/library.json").read_text())["headers"] == ["digits.h"]


def test_it_replaces_only_its_own_files(tmp_path: Path) -> None:
    for _ in range(2):
        commands.onnxcc("compile", DIGITS, "--package", "--rust", "-o", tmp_path / "net")
    (tmp_path / "net/CMakeLists.txt").write_text("project(mine)")
    commands.onnxcc("compile", DIGITS, "--package", "-o", tmp_path / "net", status=2)
    assert (tmp_path / "net/CMakeLists.txt").read_text() == "project(mine)"
    commands.onnxcc("compile", DIGITS, "--package", "-o", tmp_path / "my net", status=2)


def test_the_rust_example(tmp_path: Path, need: Need) -> None:
    need("rustc")
    run("env", f"ONNXCC={ONNXCC}", ROOT / "examples/rust/build.sh", cwd=tmp_path)
    assert "This is a 0" in run(tmp_path / "digits")


SUMS = """(float[N] x, float[1] s) => (float[N] y, float[1] t) <float[1] w = {2}> {
    a = Mul(x, w) y = Add(a, s) t = ReduceSum(x) }"""
RUST_CALLS = {
    "": "m.run(2, &[1.0, 2.0, 0.0], &mut y).unwrap(); m.run(1, &[5.0; 3], &mut y).unwrap();"
    "assert_eq!(m.run(4, &[5.0; 3], &mut y), Err(net::Error::SIZE));",
    "--io=arena": "*m.input_x() = [1.0, 2.0, 0.0]; m.run(2).unwrap(); m.input_x()[0] = 5.0;"
    "m.run(1).unwrap(); y[0] = m.output_y()[0];",
    "--replaceable=w": "m.run(1, &[3.0; 3], &mut y).unwrap(); m.prepare(&[10.0]).unwrap();"
    "m.run(1, &[1.0; 3], &mut y).unwrap();",
    "--weights=file": "assert_eq!(m.run(&[0; 8], 1, &[1.0; 3], &mut y), Err(net::Error::WEIGHTS));"
    "y[0] = 13.0;",
}


@pytest.mark.parametrize("option", RUST_CALLS)
def test_rust_signatures(option: str, tmp_path: Path, need: Need) -> None:
    need("rustc")
    options = ["--dim=N<=3", "--state=s=t", "--target=generic", *option.split()]
    commands.onnxcc(
        "compile", commands.write_model(tmp_path, SUMS), *options, "--rust", "-o", tmp_path / "net"
    )
    rustc = ["rustc", "--edition=2021", "-Dwarnings"]
    (tmp_path / "lib.rs").write_text("#![no_std]\npub mod net;")
    run(*rustc, "--crate-type=lib", "--emit=metadata", "lib.rs", cwd=tmp_path)
    main = """mod net;
        fn main() { let mut m = net::Model::new(); let mut y = [0f32; 3]; %s assert_eq!(y[0], 13.0); }"""
    (tmp_path / "main.rs").write_text(main % RUST_CALLS[option])
    run("cc", "-fPIC", "-c", "net.c", cwd=tmp_path)
    run(*rustc, "main.rs", "-Clink-arg=net.o", "-Clink-arg=-lc", cwd=tmp_path)
    run(tmp_path / "main")
    if not option:
        (tmp_path / "main.rs").write_text(main % "m.run(2, &[1.0, 2.0], &mut y).unwrap();")
        with pytest.raises(Failed, match="mismatched types"):
            run(*rustc, "main.rs", cwd=tmp_path)
