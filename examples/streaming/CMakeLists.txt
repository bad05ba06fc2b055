cmake_minimum_required(VERSION 3.22)
project(streaming C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(tone MODEL model.onnx DEPENDS golden.npz
                 OPTIONS --state history=next_history --state level=next_level --selftest golden.npz)
target_compile_options(tone PRIVATE -include "${CMAKE_CURRENT_SOURCE_DIR}/hooks.h")

add_executable(streaming main.c)
target_link_libraries(streaming PRIVATE tone)
