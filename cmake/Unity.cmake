# Compiles each folder of a target as one file. Most of a small file's time goes to the standard
# headers, so this makes a build, and clang-tidy, about three times as fast. The price is that names
# in anonymous namespaces must differ within a folder.
#
# ortlane_unite(TARGET [APART file...]). A file with a macro or flags of its own stays apart.
function(ortlane_unite target)
  cmake_parse_arguments(arg "" "" "APART" ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ORTLANE_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
  set_source_files_properties(${arg_APART} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
