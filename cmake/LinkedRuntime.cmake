# The target ortlane_linked_runtime, for examples and tests of programs that link ONNX Runtime
# themselves. It uses the Python wheel's library, which lacks the name that the loader looks for.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/scripts/link_runtime.py" "${PROJECT_BINARY_DIR}/runtime"
  COMMAND_ERROR_IS_FATAL ANY)
add_library(ortlane_linked_runtime INTERFACE)
target_link_libraries(ortlane_linked_runtime INTERFACE
  ortlane_deps::onnxruntime "${PROJECT_BINARY_DIR}/runtime/libonnxruntime.so.1")
