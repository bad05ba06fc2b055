# Optimising a test takes longer than running it.
add_compile_options(-O0)

# One test program per layer of compiler/, from the folder of the same name.
foreach(layer support memory ir ops passes plan lower emit driver tools api)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE onnxcc_${layer} GTest::gmock GTest::gtest_main)
  add_test(NAME ${layer} COMMAND ${layer}_test)
endforeach()
target_link_libraries(lower_test PRIVATE onnxcc_plan)
target_compile_definitions(api_test PRIVATE MODELS="${PROJECT_SOURCE_DIR}/models")

add_executable(evaluate_cases evaluate_cases.cc)
target_link_libraries(evaluate_cases PRIVATE onnxcc_data)

# Every build compiles the fuzz target, so that it cannot fall behind.
add_library(fuzz_readers OBJECT fuzz/readers.cc)
target_link_libraries(fuzz_readers PUBLIC onnxcc_data onnxcc_plan)
if(ONNXCC_FUZZ)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_readers -fsanitize=fuzzer)
endif()
