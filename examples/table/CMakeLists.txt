cmake_minimum_required(VERSION 3.22)
project(table C)

find_package(onnxcc REQUIRED)
onnxcc_add_model(loans MODEL model.onnx OPTIONS --selftest "${CMAKE_CURRENT_SOURCE_DIR}/rows.csv" DEPENDS rows.csv)

add_executable(table main.c)
target_link_libraries(table PRIVATE loans)
