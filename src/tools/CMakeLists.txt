file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ortlane_tools STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(ortlane_tools PUBLIC ortlane_internal)
ortlane_unite(ortlane_tools)
