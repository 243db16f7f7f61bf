# A project outside the checkout, with no C++. The test copies this file and run.c into a folder.
cmake_minimum_required(VERSION 3.25)
project(c_consumer C)
find_package(ortlane 0.1 REQUIRED)
add_executable(run run.c)
target_link_libraries(run PRIVATE ortlane::ortlane)
