ortlane_dependency(gtest SPEC "gtest ==1.17.0" HEADER gtest/gtest.h NEEDS "GTEST_DECLARE_bool_.fail_fast"
                   LIBRARIES gtest_main gtest)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

set(test_models "${PROJECT_BINARY_DIR}/test-models")
add_custom_command(OUTPUT "${test_models}/affine.ort" DEPENDS models.py
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/models.py" "${test_models}")
add_custom_target(test_models ALL DEPENDS "${test_models}/affine.ort")

set(vectors "${PROJECT_BINARY_DIR}/vectors")
add_custom_command(OUTPUT "${vectors}/manifest.txt" DEPENDS vectors/generate.py
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/vectors/generate.py" all "${vectors}")
add_custom_target(test_vectors ALL DEPENDS "${vectors}/manifest.txt")

add_library(triple_op MODULE fixtures/triple_op.cpp)
target_link_libraries(triple_op PRIVATE ortlane_deps::onnxruntime)
add_library(tanh_provider MODULE fixtures/tanh_provider.cpp)
target_link_libraries(tanh_provider PRIVATE ortlane_deps::onnxruntime)
add_library(old_runtime MODULE fixtures/old_runtime.cpp)
add_library(nvtx_profiler MODULE fixtures/nvtx_profiler.cpp)
target_link_libraries(nvtx_profiler PRIVATE ortlane_deps::nvtx)

# Unlike the other tests' code it is optimised, since it runs whole models.
add_library(interpreter STATIC support/interpreter.cpp)
target_include_directories(interpreter PUBLIC .)
target_link_libraries(interpreter PUBLIC ortlane_io)
add_executable(compiler_check compiler/check.cpp)
target_link_libraries(compiler_check PRIVATE interpreter ortlane_deps::json)
target_compile_options(compiler_check PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp contract/*.cpp unit/*.cpp io/*.cpp stress/*.cpp)
list(FILTER sources EXCLUDE REGEX "/interpreter\\.cpp$")
add_executable(ortlane_tests ${sources})
target_include_directories(ortlane_tests PRIVATE .)
target_link_libraries(ortlane_tests PRIVATE interpreter ortlane_io ortlane_tools ortlane_deps::gtest ortlane_deps::json)
# Tests spend their time in the library, and compile three times faster this way.
target_compile_options(ortlane_tests PRIVATE -O0)
ortlane_unite(ortlane_tests)
add_dependencies(ortlane_tests test_models test_vectors triple_op)

set(row_models "${test_models}/rows")
file(GLOB pass_cases CONFIGURE_DEPENDS graph/passes/*.txt)
add_custom_command(OUTPUT "${row_models}/other/plain.ort"
  DEPENDS rows/generate.py rows/cases.py rows/random_graphs.py ${pass_cases}
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/rows/generate.py" "${row_models}")
add_custom_target(row_models DEPENDS "${row_models}/other/plain.ort")
add_dependencies(ortlane_tests row_models)

add_custom_command(OUTPUT "${test_models}/nodes/residual_norm_float16.onnx" DEPENDS node_models.py models.py
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/node_models.py" "${test_models}/nodes")
add_custom_target(node_models DEPENDS "${test_models}/nodes/residual_norm_float16.onnx")
add_dependencies(ortlane_tests node_models)

# They join the tests of tensor files, since a unit of their own would double their time to compile.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
target_sources(ortlane_tests PRIVATE ${fuzz_sources})
set_source_files_properties(${fuzz_sources} PROPERTIES UNITY_GROUP io)
set(fuzz_seeds "${PROJECT_BINARY_DIR}/fuzz-seeds")
add_custom_command(OUTPUT "${fuzz_seeds}/cache/0" DEPENDS fuzz/seeds.py rows/generate.py rows/cases.py
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds.py" "${fuzz_seeds}")
add_custom_target(fuzz_seeds DEPENDS "${fuzz_seeds}/cache/0")
add_dependencies(ortlane_tests fuzz_seeds)

add_executable(c_vectors vectors/run.c)
target_link_libraries(c_vectors PRIVATE ortlane::ortlane)

# The programs below need Linux, or link its build of ONNX Runtime.
if(WIN32)
  return()
endif()

add_executable(scenarios process/scenarios.cpp)
target_link_libraries(scenarios PRIVATE ortlane::ortlane ${CMAKE_DL_LIBS} Threads::Threads)
add_executable(c_scenarios process/c_scenarios.c)
target_include_directories(c_scenarios PRIVATE "${PROJECT_SOURCE_DIR}/examples/c")
target_link_libraries(c_scenarios PRIVATE ortlane::ortlane Threads::Threads)
add_executable(adapter_tests process/adapter_test.cpp process/adapter_options_test.cpp)
target_link_libraries(adapter_tests PRIVATE ortlane::ortlane ortlane_linked_runtime ortlane_deps::gtest)
target_compile_options(adapter_tests PRIVATE -O0)
# Ordinary programs for ONNX Runtime, each built as it is and with the classes renamed.
foreach(name plain_run binding from_bytes)
  set(program "${CMAKE_CURRENT_SOURCE_DIR}/process/ort_programs/${name}.cpp")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${program}")
  file(READ "${program}" text)
  string(REPLACE "<onnxruntime_cxx_api.h>" "<ortlane/inference_session.h>" text "${text}")
  string(REGEX REPLACE "Ort::Session([ (&])" "ortlane::InferenceSession\\1" text "${text}")
  string(REPLACE "Ort::IoBinding" "ortlane::IoBinding" text "${text}")
  file(GENERATE OUTPUT "renamed/${name}.cpp" CONTENT "${text}")
  add_executable(${name}_on_ort "${program}")
  add_executable(${name}_on_ortlane "${CMAKE_CURRENT_BINARY_DIR}/renamed/${name}.cpp")
  target_link_libraries(${name}_on_ortlane PRIVATE ortlane::ortlane)
  foreach(target ${name}_on_ort ${name}_on_ortlane)
    target_link_libraries(${target} PRIVATE ortlane_linked_runtime)
    target_include_directories(${target} PRIVATE process/ort_programs)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endforeach()
# Only `make test-providers` runs it, with another build of ONNX Runtime.
add_executable(tensorrt_parser_tests providers/tensorrt_parser_test.cpp)
target_include_directories(tensorrt_parser_tests PRIVATE .)
target_link_libraries(tensorrt_parser_tests PRIVATE
  ortlane_internal ortlane_deps::onnxruntime ortlane_deps::gtest)
target_compile_options(tensorrt_parser_tests PRIVATE -O0)
