add_executable(first_run cpp/first_run.cpp)
target_link_libraries(first_run PRIVATE ortlane::ortlane)

add_executable(drop_in cpp/drop_in.cpp)
target_link_libraries(drop_in PRIVATE ortlane::ortlane ortlane_linked_runtime)
