"""onnxcc from other CMake projects, installed and as a subproject, and the C and C++ examples."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.cli.commands import DIGITS, DIGITS_INT8
from tests.product import CORTEX_M_TOOLS, ONNXCC, ROOT, Failed, Need, run

EXAMPLES = ROOT / "examples"
CORTEX_M4 = f"--toolchain={EXAMPLES}/firmware/cortex-m4.cmake"
QEMU = [
    "qemu-system-arm",
    "-machine",
    "mps2-an386",
    "-display",
    "none",
    "-nodefaults",
    "-semihosting",
    "-kernel",
]


def build(source: Path, folder: Path, *options: str) -> Path:
    run("cmake", "-S", source, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build")
    return folder / "build"


def parent_project(folder: Path, get_onnxcc: str) -> Path:
    shutil.copy(DIGITS, folder / "net.onnx")
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(parent C)
        set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
        enable_testing()
        {get_onnxcc}
        onnxcc_add_model(digits MODEL net.onnx OPTIONS ${{MORE}})
        if(NOT CMAKE_CROSSCOMPILING)
          add_executable(app "{EXAMPLES}/digits/main.c")
          target_link_libraries(app PRIVATE digits)
        endif()
    """)
    return folder


@pytest.fixture(scope="module")
def installed(build_tree: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Moved after installing, to show that it holds no absolute path."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build_tree, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "with space é")


def test_two_models_example(installed: Path, tmp_path: Path) -> None:
    shown = run(build(EXAMPLES / "two_models", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}") / "two_models")
    assert re.findall(r"sees (-?\d)", shown) == ["0", "0", "0", "1"]


def test_firmware_example(installed: Path, tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    image = (
        build(EXAMPLES / "firmware", tmp_path, CORTEX_M4, f"-DCMAKE_PREFIX_PATH={installed}") / "firmware.elf"
    )
    assert "This is a 0" in run(*QEMU, image)


def test_finetune_example(installed: Path, tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    folder = build(EXAMPLES / "finetune", tmp_path, CORTEX_M4, f"-DCMAKE_PREFIX_PATH={installed}")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", run(*QEMU, folder / "finetune.elf"))]
    assert losses[-1] < losses[0] / 4


def test_quantize_example(installed: Path, tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    folder = build(EXAMPLES / "quantize", tmp_path, CORTEX_M4, f"-DCMAKE_PREFIX_PATH={installed}")
    assert re.findall(r"This is a (\d)", run(*QEMU, folder / "quantize.elf")) == ["0"]


def test_camera_example(installed: Path, tmp_path: Path, need: Need) -> None:
    need(*CORTEX_M_TOOLS)
    folder = build(EXAMPLES / "camera", tmp_path, CORTEX_M4, f"-DCMAKE_PREFIX_PATH={installed}")
    assert re.findall(r"is: (\w+)", run(*QEMU, folder / "camera.elf")) == ["right", "left", "middle"]


def example(name: str, installed: Path, folder: Path) -> Path:
    return build(EXAMPLES / name, folder, f"-DCMAKE_PREFIX_PATH={installed}") / name


def test_streaming_example(installed: Path, tmp_path: Path) -> None:
    shown = run(example("streaming", installed, tmp_path))
    starts, stops = map(int, re.findall(r"in frame (\d+)", shown))
    assert "self-test passed" in shown and 100 <= starts < 105 and 200 <= stops < 210
    assert int(re.findall(r"fed (\d+)", shown)[0]) >= 300


def test_sliding_window_example(installed: Path, tmp_path: Path) -> None:
    shown = run(example("sliding_window", installed, tmp_path))
    starts, stops = map(int, re.findall(r"in hop (\d+)", shown))
    assert 110 <= starts < 120 and 210 <= stops < 220
    assert float(re.findall(r"within (\S+)", shown)[0]) < 1e-5


def test_table_example(installed: Path, tmp_path: Path) -> None:
    shown = run(example("table", installed, tmp_path))
    assert re.findall(r"^(.*): (\w+)", shown, re.M)[:2] == [("Oslo", "grant"), ("São Paulo", "decline")]


def test_weights_file_example(installed: Path, tmp_path: Path) -> None:
    program = example("weights_file", installed, tmp_path)
    assert "This is a 0" in run(program, cwd=program.parent)
    os.truncate(program.parent / "digits.weights", 4096)
    with pytest.raises(Failed, match="truncated"):
        run(program, cwd=program.parent)


def test_half_precision_example(installed: Path, tmp_path: Path) -> None:
    before, after, error = re.findall(r" (\d\S*)", run(example("half_precision", installed, tmp_path)))
    assert int(after) < 0.7 * int(before) and 0 < float(error) < 0.002


def test_replaceable_example(installed: Path, tmp_path: Path) -> None:
    assert re.findall(r"class (-?\d)", run(example("replaceable", installed, tmp_path))) == ["0", "9"]


def test_library_example(installed: Path, tmp_path: Path) -> None:
    program = build(EXAMPLES / "library", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}") / "print_header"
    assert "NET_INPUT0_OFFSET" in run(program, DIGITS)
    with pytest.raises(Failed, match=r"status 3:\n.*missing\.onnx"):
        run(program, "missing.onnx")


def test_regenerates_only_after_a_change(installed: Path, tmp_path: Path) -> None:
    source = parent_project(tmp_path, "find_package(onnxcc 0.1 REQUIRED)")
    folder = build(source, tmp_path, f"-DCMAKE_PREFIX_PATH={installed}")
    code = folder / "onnxcc_models/digits/digits.c"
    first = code.read_text()
    written = code.stat().st_mtime_ns
    run("cmake", "--build", folder)
    assert code.stat().st_mtime_ns == written
    shutil.copy(DIGITS_INT8, source / "net.onnx")
    run("cmake", "--build", folder)
    second = code.read_text()
    build(source, tmp_path, "-DMORE=--target;cortex-m0")
    assert len({first, second, code.read_text()}) == 3


def test_fetch_content_brings_nothing_along(repository: Path, tmp_path: Path) -> None:
    fetch = f"""
        include(FetchContent)
        FetchContent_Declare(onnxcc GIT_REPOSITORY "{repository.as_uri()}" GIT_TAG main)
        FetchContent_MakeAvailable(onnxcc)"""
    folder = build(parent_project(tmp_path, fetch), tmp_path, f"-DONNXCC_EXECUTABLE={ONNXCC}")
    assert "This is a 7" in run(folder / "app")
    assert not re.search(r" -[WfO]", (folder / "compile_commands.json").read_text())
    assert "Total Tests: 0" in run("ctest", "--test-dir", folder, "--show-only")


def test_a_parent_with_several_configurations(tmp_path: Path, need: Need) -> None:
    need("ninja")
    source = parent_project(tmp_path, f'add_subdirectory("{ROOT}" onnxcc)')
    folder = build(source, tmp_path, "-GNinja Multi-Config", f"-DONNXCC_EXECUTABLE={ONNXCC}")
    assert "This is a 7" in run(folder / "Debug/app")


def test_a_cross_compiling_parent_builds_the_compiler(build_tree: Path, tmp_path: Path, need: Need) -> None:
    """With ONNXCC_TEST_FRESH_BUILD=1 it starts from nothing; otherwise it finds our build up to date."""
    need("arm-none-eabi-gcc")
    options = [CORTEX_M4]
    if not os.environ.get("ONNXCC_TEST_FRESH_BUILD"):
        generator = re.findall(
            r"^CMAKE_GENERATOR:\w+=(.*)", (build_tree / "CMakeCache.txt").read_text(), re.M
        )
        options += [f"-DONNXCC_HOST_BINARY_DIR={build_tree}", f"-G{generator[0]}"]
    folder = build(parent_project(tmp_path, f'add_subdirectory("{ROOT}" onnxcc)'), tmp_path, *options)
    assert "T digits_run" in run("arm-none-eabi-nm", folder / "libdigits.a")


def test_debian_package(build_tree: Path, tmp_path: Path, need: Need) -> None:
    need("dpkg-shlibdeps", "file")
    run("cpack", "--config", build_tree / "CPackConfig.cmake", cwd=tmp_path)
    (package,) = tmp_path.glob("onnxcc_*.deb")
    assert "libprotobuf" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert json.loads(run(tmp_path / "root/usr/bin/onnxcc", "verify", DIGITS, "--json"))["ok"]


def test_a_project_without_flags_gets_vector_code(installed: Path, tmp_path: Path) -> None:
    source = parent_project(tmp_path, "find_package(onnxcc 0.1 REQUIRED)")
    app = build(source, tmp_path, f"-DCMAKE_PREFIX_PATH={installed}") / "app"
    code = run("objdump", "-d", app)
    assert "%ymm" in code and "%zmm" in code
    assert "This is a 7" in run(app)
