# Cross-compiles for 64-bit Windows with MinGW-w64, whose programs must be on the PATH.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++)
# The build machine's own headers and libraries are for Linux.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_IGNORE_PATH /usr/include /usr/local/include /usr/lib /usr/local/lib)
