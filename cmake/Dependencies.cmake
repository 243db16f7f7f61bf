# Finds each build dependency on the system, and fetches a pinned copy of those that are missing.
# Each becomes the interface target ortlane_deps::NAME.

set(ORTLANE_DEPS_DIR "${PROJECT_BINARY_DIR}/deps" CACHE PATH "Where fetched dependencies are kept")

# ortlane_dependency(NAME SPEC spec [WITH spec...] HEADER file [SUFFIX folder]
#                    [LIBRARIES name... [STATIC]] [NEEDS text-in-header])
# WITH names the packages that are fetched along with it. STATIC links a fetched copy statically,
# except on Windows. NEEDS turns down a system copy that is too old to have it.
function(ortlane_dependency name)
  cmake_parse_arguments(arg "STATIC" "SPEC;HEADER;SUFFIX;NEEDS" "LIBRARIES;WITH" ${ARGN})
  string(MAKE_C_IDENTIFIER "${arg_SPEC}" pinned)
  set(prefix "${ORTLANE_DEPS_DIR}/${pinned}")
  # Headers are the same for every system.
  set(platform linux-64)
  if(WIN32 AND arg_LIBRARIES)
    set(platform win-64)
    string(APPEND prefix "_win_64")
  endif()

  if(NOT EXISTS "${prefix}/.complete")
    find_path(headers "${arg_HEADER}" PATH_SUFFIXES ${arg_SUFFIX} NO_CACHE)
    if(headers AND arg_NEEDS)
      file(STRINGS "${headers}/${arg_HEADER}" recent REGEX "${arg_NEEDS}" LIMIT_COUNT 1)
      if(NOT recent)
        unset(headers)
      endif()
    endif()
    if(NOT headers)
      message(STATUS "Fetching ${arg_SPEC}")
      find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
      execute_process(
        COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/scripts/fetch_deps.py"
                --platform ${platform} "${prefix}" "${arg_SPEC}" ${arg_WITH}
        COMMAND_ERROR_IS_FATAL ANY)
      file(TOUCH "${prefix}/.complete")
    endif()
  endif()
  if(EXISTS "${prefix}/.complete")
    file(GLOB targets "${prefix}/targets/*/include")
    find_path(headers "${arg_HEADER}" PATHS "${prefix}/include" "${prefix}/Library/include" ${targets}
              PATH_SUFFIXES ${arg_SUFFIX} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  endif()

  add_library(ortlane_deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(ortlane_deps::${name} SYSTEM INTERFACE "${headers}")
  foreach(library IN LISTS arg_LIBRARIES)
    if(arg_STATIC AND EXISTS "${prefix}/lib/lib${library}.a")
      set(path_of_${library} "${prefix}/lib/lib${library}.a")
    endif()
    find_library(path_of_${library} ${library} HINTS "${prefix}/lib" "${prefix}/Library/lib"
                 NO_CACHE REQUIRED)
    target_link_libraries(ortlane_deps::${name} INTERFACE "${path_of_${library}}")
    if(EXISTS "${prefix}/Library/bin/${library}.dll")
      file(COPY "${prefix}/Library/bin/${library}.dll" DESTINATION "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
      install(FILES "${prefix}/Library/bin/${library}.dll" TYPE BIN)
    endif()
  endforeach()
endfunction()

# Headers only: ONNX Runtime and the CUDA driver are loaded at run time.
ortlane_dependency(onnxruntime SPEC "onnxruntime-cpp ==1.24.2 *cpu" HEADER onnxruntime_c_api.h
                   SUFFIX "onnxruntime/core/session" NEEDS "define ORT_API_VERSION 24")
ortlane_dependency(cuda SPEC "cuda-cudart-dev_linux-64 ==12.9.79" HEADER cuda.h
                   NEEDS "define CUDA_VERSION 120[5-9]")
ortlane_dependency(nvtx SPEC "cuda-nvtx-dev ==12.9.79" HEADER nvtx3/nvToolsExt.h)
ortlane_dependency(fmt SPEC "fmt ==12.2.0" HEADER fmt/base.h NEEDS "define FMT_VERSION 12")
ortlane_dependency(json SPEC "nlohmann_json ==3.12.0" HEADER nlohmann/json.hpp
                   NEEDS "version 3.1[2-9]")
ortlane_dependency(utf8 SPEC "utfcpp ==4.0.6" HEADER utf8/cpp17.h SUFFIX utf8cpp)
ortlane_dependency(xxhash SPEC "xxhash ==0.8.3" HEADER xxhash.h NEEDS "XXH3_128bits_digest")
# Images, for the command too. Older releases of libpng have known faults in reading damaged files.
set(png_libraries png16 z)
if(WIN32)
  set(png_libraries libpng16 zlib)
endif()
ortlane_dependency(png SPEC "libpng ==1.6.58" WITH "zlib ==1.3.2" "libzlib ==1.3.2" HEADER png.h
                   LIBRARIES ${png_libraries} STATIC NEEDS "define PNG_LIBPNG_VER_RELEASE +(5[89]|[6-9][0-9])")
ortlane_dependency(jpeg SPEC "libjpeg-turbo ==3.1.2" HEADER turbojpeg.h LIBRARIES turbojpeg STATIC
                   NEEDS "tj3Init")
