# Used when another project adds onnxcc by add_subdirectory or FetchContent. The compiler is then a separate
# build for this machine, so the parent may cross-compile, and neither side's flags, dependencies or tests
# reach the other.
set(ONNXCC_EXECUTABLE "" CACHE FILEPATH "An onnxcc to use in place of building one")
set(ONNXCC_HOST_BINARY_DIR "${CMAKE_CURRENT_BINARY_DIR}/host" CACHE PATH "Where to build onnxcc; several builds may share it")
set(ONNXCC_HOST_CMAKE_ARGS "" CACHE STRING "Further arguments that configure the build of onnxcc")

add_executable(onnxcc::onnxcc IMPORTED GLOBAL)
if(ONNXCC_EXECUTABLE)
  set_target_properties(onnxcc::onnxcc PROPERTIES IMPORTED_LOCATION "${ONNXCC_EXECUTABLE}")
else()
  set(defaults -DONNXCC_BUILD_TESTS:BOOL=OFF)
  if(CMAKE_CROSSCOMPILING)
    list(APPEND defaults -DCMAKE_TOOLCHAIN_FILE:FILEPATH=)
  elseif(CMAKE_PREFIX_PATH)
    list(APPEND defaults "-DCMAKE_PREFIX_PATH:STRING=${CMAKE_PREFIX_PATH}")
  endif()
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  include(ExternalProject)
  ExternalProject_Add(
    onnxcc_host
    SOURCE_DIR "${PROJECT_SOURCE_DIR}"
    BINARY_DIR "${ONNXCC_HOST_BINARY_DIR}"
    CMAKE_CACHE_DEFAULT_ARGS ${defaults}
    CMAKE_ARGS ${ONNXCC_HOST_CMAKE_ARGS}
    BUILD_COMMAND "${CMAKE_COMMAND}" --build <BINARY_DIR> --target onnxcc --config Release --parallel ${cores}
    BUILD_BYPRODUCTS <BINARY_DIR>/onnxcc
    BUILD_ALWAYS ON
    USES_TERMINAL_BUILD ON
    INSTALL_COMMAND "")
  set_target_properties(onnxcc::onnxcc PROPERTIES IMPORTED_LOCATION "${ONNXCC_HOST_BINARY_DIR}/onnxcc")
  add_dependencies(onnxcc::onnxcc onnxcc_host)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/onnxcc_add_model.cmake")
