file(GLOB sources CONFIGURE_DEPENDS suite/*.cpp)
add_executable(ortlane_suite ${sources})
# ONNX Runtime's headers are for the rivals that are written here.
target_link_libraries(ortlane_suite PRIVATE ortlane_tools ortlane_deps::onnxruntime)
ortlane_unite(ortlane_suite)

add_executable(call_cost call_cost.cpp)
target_link_libraries(call_cost PRIVATE ortlane::ortlane)

add_executable(zoo_case zoo/zoo_case.cpp)
target_link_libraries(zoo_case PRIVATE ortlane_io ortlane_tools ortlane_deps::json)
