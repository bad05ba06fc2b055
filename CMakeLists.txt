cmake_minimum_required(VERSION 3.22)
project(onnxcc VERSION 0.1.0 DESCRIPTION "An ahead-of-time compiler from ONNX to C" LANGUAGES NONE)
if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/subproject.cmake)
  return()
endif()
# -O3 takes longer to build, and makes the compiler no faster.
set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "Flags of the C++ compiler for a release build")
enable_language(C CXX)

option(ONNXCC_BUILD_TESTS "Build the unit tests" ON)
option(ONNXCC_SANITIZE "Build everything with the address and undefined-behaviour sanitizers" OFF)
option(ONNXCC_FUZZ "Build everything with the sanitizers and for libFuzzer; needs clang" OFF)
option(ONNXCC_WERROR "Treat warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Folded constants must not depend on whether the host fuses a multiply with an add.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off
                    $<$<BOOL:${ONNXCC_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It suspects any function that takes a temporary and returns a reference.
  add_compile_options(-Wno-dangling-reference)
endif()
if(ONNXCC_SANITIZE OR ONNXCC_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  # The sanitizers miss an index within a vector's spare capacity, and the value of an empty optional.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
if(ONNXCC_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# Most of a source's time goes into templates that its neighbours instantiate too, so each folder is built as one
# unit. A name in an anonymous namespace must therefore be unique within its folder.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile the sources of a folder together")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# gcc takes a source that a unit includes for a header, in which a type of an anonymous namespace would be a slip.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
endif()

include(third_party/dependencies.cmake)
include(cmake/embed.cmake)
add_subdirectory(compiler)
include(cmake/install.cmake)
if(ONNXCC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
