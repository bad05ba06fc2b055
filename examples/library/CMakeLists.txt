cmake_minimum_required(VERSION 3.22)
project(library C CXX)

find_package(onnxcc REQUIRED COMPONENTS api)
add_executable(print_header main.cc)
target_link_libraries(print_header PRIVATE onnxcc::api)
