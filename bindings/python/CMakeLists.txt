if(ORTLANE_TARGET_PYTHON)
  include("${PROJECT_SOURCE_DIR}/cmake/CrossPython.cmake")
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
               OPTIONAL_COMPONENTS Development.SABIModule)
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
ortlane_dependency(dlpack SPEC "dlpack ==1.3" HEADER dlpack/dlpack.h NEEDS "kDLFloat8_e8m0fnu")

if(NOT WIN32)
  set(protect_stack PROTECT_STACK)
endif()
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(ortlane_python STABLE_ABI NOMINSIZE ${protect_stack} NB_SUPPRESS_WARNINGS
                    NB_DOMAIN ortlane ${sources})
target_link_libraries(ortlane_python PRIVATE ortlane Python::NumPy ortlane_deps::dlpack)
if(WIN32)
  target_link_libraries(ortlane_python PRIVATE ws2_32)
endif()
ortlane_unite(ortlane_python)
# nanobind's own sources are not written for our warnings.
get_target_property(nanobind_library ortlane_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)

set(package "${PROJECT_BINARY_DIR}/python/ortlane")
set_target_properties(ortlane_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  # The wheel's install prefix is the package, so lib/ and bin/ are inside it. The C and C++ archive
  # is installed from the same build, without this component.
  install(TARGETS ortlane_python LIBRARY DESTINATION . COMPONENT python)
else()
  # Links, so that a change to a Python file needs no build. Windows allows them in developer mode.
  file(MAKE_DIRECTORY "${package}")
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/ortlane" ortlane/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/ortlane/${entry}" "${package}/${entry}" SYMBOLIC)
  endforeach()
  file(CREATE_LINK "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${package}/bin" SYMBOLIC)
endif()
