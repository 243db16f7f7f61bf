# A project outside the checkout. The test copies this file and an example into a folder.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
find_package(ortlane 0.1 REQUIRED)
add_executable(first_run first_run.cpp)
target_link_libraries(first_run PRIVATE ortlane::ortlane)
