# Tensor files. They are for the command only, so that libortlane needs no zip library.
ortlane_dependency(miniz SPEC "miniz ==3.1.1" HEADER miniz.h SUFFIX miniz LIBRARIES miniz
                   NEEDS "define MZ_VERSION \"11")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/numbers\\.cpp$")  # In the library.
add_library(ortlane_io STATIC ${sources})
target_link_libraries(ortlane_io PUBLIC ortlane_internal
                      PRIVATE ortlane_deps::jpeg ortlane_deps::json ortlane_deps::miniz
                              ortlane_deps::png ortlane_deps::utf8)
ortlane_unite(ortlane_io)
