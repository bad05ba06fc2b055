cmake_minimum_required(VERSION 3.22)
project(onnxcc VERSION 0.1.0 DESCRIPTION "An ahead-of-time compiler from ONNX to C" LANGUAGES C CXX)

option(ONNXCC_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
option(ONNXCC_WERROR "Treat warnings as errors" OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Folded constants must not depend on whether the host fuses a multiply with an add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off
                    $<$<BOOL:${ONNXCC_WERROR}>:-Werror>)

include(third_party/dependencies.cmake)
include(cmake/embed.cmake)
add_subdirectory(compiler)
if(ONNXCC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
