# Compiles for old releases of Linux, with the compiler of scripts/dist/make-compiler.sh, whose
# programs must be on the PATH.
set(CMAKE_CXX_COMPILER x86_64-conda-linux-gnu-g++)
# What is linked statically must not take the place of the system's copy for other libraries.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -Wl,--exclude-libs,ALL)
endforeach()
# The build machine's own headers and libraries are for its own glibc.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
