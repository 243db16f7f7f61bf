# Only the code that the targets reach, since clang has to compile it anew.
set(src "${PROJECT_SOURCE_DIR}/src")
set(patterns analysis/batch_checker cache/* passes/custom_ops/* io/* ir/* ir/rules/* onnx/* passes/*
  core/dtype core/error core/options core/samples core/setting core/shapes core/tensor core/text core/value
  device/* platform/* platform/linux/*
  runtime/providers tune/candidates tune/serialization weights/sources)
list(TRANSFORM patterns REPLACE ".+" "${src}/\\0.cpp")
file(GLOB sources CONFIGURE_DEPENDS ../*_target.cpp ../*_targets.cpp ../mutator.cpp ${patterns})

add_executable(ortlane_fuzzer main.cpp ${sources})
target_include_directories(ortlane_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/include" "${src}" ../..)
target_compile_definitions(ortlane_fuzzer PRIVATE _GLIBCXX_ASSERTIONS)
set_source_files_properties("${src}/runtime/providers.cpp" PROPERTIES
  COMPILE_DEFINITIONS ORTLANE_VERSION="${PROJECT_VERSION}")
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(ortlane_fuzzer PRIVATE ${sanitizers} -O1 -g1 -ffunction-sections)
# A fetched clang brings a C++ library that may be newer than the system's.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compilers)
target_link_options(ortlane_fuzzer PRIVATE ${sanitizers} "LINKER:--gc-sections,-rpath,${compilers}/../lib")
target_link_libraries(ortlane_fuzzer PRIVATE
  ortlane_deps::fmt ortlane_deps::json ortlane_deps::miniz ortlane_deps::onnxruntime
  ortlane_deps::jpeg ortlane_deps::png ortlane_deps::utf8 ortlane_deps::xxhash)
ortlane_unite(ortlane_fuzzer APART "${src}/core/text.cpp")
