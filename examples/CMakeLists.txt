foreach(name first_run reused_buffers chain batching)
  add_executable(${name} cpp/${name}.cpp)
  add_executable(c_${name} c/${name}.c)
  target_link_libraries(${name} PRIVATE ortlane::ortlane Threads::Threads)
  target_link_libraries(c_${name} PRIVATE ortlane::ortlane Threads::Threads)
endforeach()

if(TARGET ortlane_linked_runtime)
  add_executable(drop_in cpp/drop_in.cpp)
  target_link_libraries(drop_in PRIVATE ortlane::ortlane ortlane_linked_runtime)
endif()

add_executable(chess_backend cpp/chess_backend.cpp)
target_link_libraries(chess_backend PRIVATE ortlane::ortlane Threads::Threads)
