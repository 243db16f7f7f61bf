# What every target needs on Windows, with MSVC or MinGW.

# ortlane.dll, whichever compiler made it.
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_SHARED_MODULE_PREFIX "")
add_compile_definitions(NOMINMAX _CRT_SECURE_NO_WARNINGS)
# A folder that is compiled as one file has more sections than a plain object may.
if(MSVC)
  add_compile_options(/bigobj /utf-8 /permissive- /Zc:preprocessor /Zc:__cplusplus)
  return()
endif()
add_compile_options(-Wa,-mbig-obj)

# Exceptions cross between ortlane.dll and its callers, so all must share MinGW's runtime.
foreach(name libstdc++-6.dll libgcc_s_seh-1.dll libwinpthread-1.dll)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=${name}
                  OUTPUT_VARIABLE file OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(IS_ABSOLUTE "${file}")
    file(COPY "${file}" DESTINATION "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
    install(FILES "${file}" TYPE BIN)
  endif()
endforeach()
