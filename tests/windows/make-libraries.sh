#!/usr/bin/env bash
# Compiles GoogleTest and miniz from Debian's sources, since conda-forge's builds are for MSVC.
# Usage: make-libraries.sh DEBIAN_FOLDER PREFIX
set -euo pipefail
sources=$(realpath "$1")/usr/src
mkdir -p "$2/include" "$2/lib"
cd "$2"
cross=x86_64-w64-mingw32

gtest=$sources/googletest/googletest
cp -r "$gtest/include/gtest" include/
$cross-g++ -std=c++20 -c -Iinclude -I"$gtest" "$gtest/src/gtest-all.cc" "$gtest/src/gtest_main.cc"
$cross-ar rcs lib/libgtest.a gtest-all.o
$cross-ar rcs lib/libgtest_main.a gtest_main.o

# That copy is the header, and then the implementation, which begins with its licence.
tar -xOf "$sources"/assimp_*.orig.tar.xz --wildcards '*/miniz.h' > miniz.c
sed '/^\/\*\{70,\}$/,$d' miniz.c > include/miniz.h
$cross-gcc -O1 -w -include direct.h -c miniz.c
$cross-ar rcs lib/libminiz.a miniz.o
rm ./*.o miniz.c
