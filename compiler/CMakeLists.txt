# onnxcc_layer(FOLDER DEPENDENCY...) builds a folder as the library onnxcc_FOLDER, with one unity unit for
# each of its subfolders. A layer may include only those that it depends on, which tests/test_includes.py
# checks.
function(onnxcc_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  add_library(onnxcc_${name} STATIC ${sources})
  set_target_properties(onnxcc_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(onnxcc_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
  target_link_libraries(onnxcc_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY ONNXCC_LAYERS onnxcc_${name})
endfunction()

onnxcc_layer(support absl::strings absl::str_format absl::flat_hash_map absl::flat_hash_set)
target_link_libraries(onnxcc_support PRIVATE PkgConfig::xxhash)
onnxcc_layer(memory onnxcc_support)
onnxcc_embed_runtime(onnxcc_support)
onnxcc_layer(ir onnxcc_support)
onnxcc_layer(ops onnxcc_ir)
target_link_libraries(onnxcc_ops PRIVATE PkgConfig::libutf8proc)
onnxcc_layer(target onnxcc_ir)
onnxcc_layer(analysis onnxcc_target)
onnxcc_layer(passes onnxcc_analysis)
onnxcc_layer(quantizer onnxcc_passes)
onnxcc_layer(plan onnxcc_passes onnxcc_memory)
onnxcc_layer(lower onnxcc_analysis)
onnxcc_layer(import onnxcc_ops)
target_link_libraries(onnxcc_import PRIVATE protobuf::libprotobuf flatbuffers::flatbuffers PkgConfig::libzip)
onnxcc_layer(data onnxcc_import)
target_link_libraries(onnxcc_data PRIVATE PkgConfig::libutf8proc libcsv::libcsv)
onnxcc_layer(export onnxcc_import onnxcc_analysis)
onnxcc_layer(emit onnxcc_target)
onnxcc_layer(backends onnxcc_import onnxcc_emit)
onnxcc_layer(driver onnxcc_plan onnxcc_lower onnxcc_emit)
onnxcc_layer(tools onnxcc_data onnxcc_driver onnxcc_quantizer onnxcc_export)
onnxcc_layer(api onnxcc_tools onnxcc_backends)
target_link_libraries(onnxcc_api PRIVATE CLI11::CLI11)
foreach(layer tools api)
  target_compile_definitions(onnxcc_${layer} PRIVATE ONNXCC_VERSION="${PROJECT_VERSION}")
endforeach()
onnxcc_layer(cli onnxcc_api)
target_link_libraries(onnxcc_cli PRIVATE nlohmann_json::nlohmann_json)

# The code that parses model files is generated from our own schemas. The target onnxcc_schema writes it
# without compiling anything, which is all that clang-tidy needs.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(onnx_schema "${CMAKE_CURRENT_SOURCE_DIR}/import/onnx/schema.proto")
set(onnx_parser "${generated}/import/onnx/schema.pb")
set(tflite_schema "${CMAKE_CURRENT_SOURCE_DIR}/import/tflite/schema.fbs")
set(tflite_parser "${generated}/import/tflite/schema_generated.h")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT "${onnx_parser}.h" "${onnx_parser}.cc"
  COMMAND protobuf::protoc "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}" "--cpp_out=${generated}" "${onnx_schema}"
  DEPENDS "${onnx_schema}" protobuf::protoc VERBATIM)
add_custom_command(
  OUTPUT "${tflite_parser}"
  COMMAND flatbuffers::flatc --cpp --scoped-enums --reflect-names -o "${generated}/import/tflite"
          "${tflite_schema}"
  DEPENDS "${tflite_schema}" flatbuffers::flatc VERBATIM)
add_custom_target(onnxcc_schema DEPENDS "${onnx_parser}.h" "${tflite_parser}")
add_dependencies(onnxcc_import onnxcc_schema)
target_sources(onnxcc_import PRIVATE "${onnx_parser}.cc")
# The warnings of generated code are not ours to mend.
set_source_files_properties("${onnx_parser}.cc" PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(onnxcc_import SYSTEM PRIVATE "${generated}")

# Optimising takes most of the build, so each layer gets what its loops are worth. The evaluator, the
# simplifier, the arena planner and the quantiser keep -O2.
foreach(layer analysis passes plan lower emit import)
  target_compile_options(onnxcc_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
foreach(layer ops data export backends driver tools api cli)
  target_compile_options(onnxcc_${layer} PRIVATE $<$<CONFIG:Release>:-Og>)
endforeach()

add_executable(onnxcc main.cc)
target_link_libraries(onnxcc PRIVATE onnxcc_cli)
# The wheel carries its shared libraries in that folder. The linker must write DT_RPATH and not DT_RUNPATH,
# since only the former also applies when those libraries look for each other.
set_target_properties(onnxcc PROPERTIES BUILD_RPATH "$ORIGIN/../lib/onnxcc")
target_link_options(onnxcc PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
# The generator expression keeps a multi-configuration generator from adding a folder such as Release/.
set_target_properties(onnxcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
