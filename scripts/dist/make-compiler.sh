#!/usr/bin/env bash
# Installs a GCC 12 whose programs run wherever manylinux_2_28 wheels do: with glibc 2.28, and the
# C++ library of GCC 7. Usage: make-compiler.sh FOLDER
set -euo pipefail
folder=$(realpath -m "$1")
fetch=("$VIRTUAL_ENV/bin/python" "$(dirname "$0")/../fetch_deps.py")

rm -rf "$folder"
"${fetch[@]}" --programs "$folder" 'gxx_impl_linux-64 ==12.4.0' 'sysroot_linux-64 ==2.28'
"${fetch[@]}" "$folder/oldest" 'libstdcxx-ng ==7.5.0' 'libgcc-ng ==7.5.0'
cd "$folder"/lib/gcc/*/12.4.0

# This file would put the compiler's folder on the run path of everything that it links.
rm specs

# Exceptions cross between ortlane, its callers and ONNX Runtime, so all must share the system's
# libstdc++. Only what the oldest one lacks, such as std::filesystem, is linked statically. The
# members that hold the process's state are removed, so that a need for one fails the link.
tools=$folder/bin/x86_64-conda-linux-gnu
cp libstdc++.a libstdc++_newer.a
"$tools-ar" d libstdc++_newer.a \
  eh_{alloc,globals,terminate,term_handler,unex_handler}.o new_{handler,op}.o \
  {locale,locale_init,ios_init,globals_io,system_error,future,mutex}.o
# std::exception_ptr calls this function of a removed member, which no libstdc++ exports.
"$tools-g++" -O2 -fPIC -c -o call_terminate.o -x c++ - <<'END'
#include <cstdlib>
namespace __cxxabiv1 {
[[noreturn]] void __terminate(void (*handler)()) noexcept {
  handler();
  std::abort();
}
}
END
"$tools-ar" rs libstdc++_newer.a call_terminate.o
rm libstdc++.so libgcc_s.so
echo "INPUT(\"$folder/oldest/lib/libstdc++.so.6\" -lstdc++_newer)" > libstdc++.so
echo "GROUP(\"$folder/oldest/lib/libgcc_s.so.1\" -lgcc)" > libgcc_s.so
