add_executable(ortlane_suite suite.cpp)
target_link_libraries(ortlane_suite PRIVATE ortlane_tools)

add_executable(call_cost call_cost.cpp)
target_link_libraries(call_cost PRIVATE ortlane::ortlane)
