# The library's code. The command and the tests link it whole, to reach what libortlane hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/((io|tools)/[^/]*|api/worker_main\\.cpp)$")
if(WIN32)
  list(FILTER sources EXCLUDE REGEX "/src/platform/linux/")
else()
  list(FILTER sources EXCLUDE REGEX "/src/platform/windows/")
endif()
# Of the tensor files' code it needs only the conversion of numbers, for `constants`.
add_library(ortlane_objects OBJECT ${sources} io/numbers.cpp)
include(kernels/Preprocessors.cmake)
include(compiler/codegen/KernelTexts.cmake)
target_include_directories(ortlane_objects PUBLIC "${PROJECT_SOURCE_DIR}/include" .)
if(NOT ORTLANE_WORKER_DIR)
  file(RELATIVE_PATH ORTLANE_WORKER_DIR "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
endif()
target_compile_definitions(ortlane_objects PRIVATE ORTLANE_VERSION="${PROJECT_VERSION}"
                                                   ORTLANE_WORKER_DIR="${ORTLANE_WORKER_DIR}")
target_link_libraries(ortlane_objects
  PUBLIC ortlane_deps::fmt Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE ortlane_deps::onnxruntime ortlane_deps::cuda ortlane_deps::json ortlane_deps::xxhash
          ortlane_deps::nvtx ortlane_deps::utf8)

ortlane_unite(ortlane_objects APART core/text.cpp)

add_library(ortlane_internal STATIC)
target_link_libraries(ortlane_internal PUBLIC ortlane_objects)

add_library(ortlane SHARED)
add_library(ortlane::ortlane ALIAS ortlane)
target_link_libraries(ortlane PRIVATE ortlane_objects)
target_compile_features(ortlane PUBLIC cxx_std_20)
target_include_directories(ortlane PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
set_target_properties(ortlane PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0.2)
if(WIN32)
  target_compile_definitions(ortlane_objects PUBLIC ORTLANE_BUILDING)
  target_link_libraries(ortlane_objects PUBLIC advapi32 shell32)
  # The C functions carry no mark, so their list comes from the header.
  set(header "${PROJECT_SOURCE_DIR}/include/ortlane/ortlane.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" text)
  string(REGEX MATCHALL "ortlane_[a-z0-9_]+\\(" functions "${text}")
  list(REMOVE_DUPLICATES functions)
  list(JOIN functions "" functions)
  string(REPLACE "(" "\n" functions "${functions}")
  file(CONFIGURE OUTPUT exports.def CONTENT "EXPORTS\n${functions}")
  target_sources(ortlane PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/exports.def")
  set_target_properties(ortlane PROPERTIES PDB_NAME ortlane_dll)  # The command has the same name.
else()
  # ONNX Runtime keeps pointers to our logger and is never unloaded, so neither are we.
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  target_link_options(ortlane PRIVATE LINKER:-z,nodelete "LINKER:--version-script=${exports}")
  set_target_properties(ortlane PROPERTIES LINK_DEPENDS "${exports}")
endif()

# The program that runs tuning's trials. It holds its own copy of the code, so that it also serves
# programs that link ortlane statically. The link lets the library in the build folder find it.
add_executable(ortlane_worker api/worker_main.cpp)
target_link_libraries(ortlane_worker PRIVATE ortlane_objects)
set_target_properties(ortlane_worker PROPERTIES OUTPUT_NAME ortlane-worker)
add_dependencies(ortlane ortlane_worker)
add_dependencies(ortlane_internal ortlane_worker)
if(NOT WIN32)
  file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  file(CREATE_LINK ../bin/ortlane-worker "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ortlane-worker" SYMBOLIC)
endif()
install(TARGETS ortlane_worker)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ortlaneConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS ortlane EXPORT ortlane)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/ortlane" TYPE INCLUDE)
install(EXPORT ortlane FILE ortlaneConfig.cmake NAMESPACE ortlane::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/ortlane)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/ortlaneConfigVersion.cmake"
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/ortlane)

# Its paths are relative to itself, so that the prefix may move.
file(RELATIVE_PATH includes_from_libraries
     "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(ortlane.pc.in ortlane.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/ortlane.pc" DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(ORTLANE_BUILD_CLI OR ORTLANE_BUILD_TESTS)
  add_subdirectory(tools)
endif()
