#!/usr/bin/env bash
# Gathers what scripts/gpu-check.sh needs on an offline GPU host. `make gpu-bundle` builds and
# then runs this. Usage: gpu-bundle.sh BUILD_FOLDER BUNDLE_FOLDER
set -euo pipefail
build=$1 bundle=$2

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib}
cp -r "$build/test-models" "$build/vectors" "$bundle/"
# These include ortlane-worker, which the library finds in ../bin.
for program in "$build"/bin/*; do
  strip -o "$bundle/bin/${program##*/}" "$program"
  ldd "$program" | awk '/lib(gtest|miniz|ortlane)/ { print $3 }' | xargs -r cp -L -t "$bundle/lib"
done
cp "$build"/lib/lib{triple_op,old_runtime}.so "$bundle/lib/"
mkdir -p "$bundle/python/ortlane"
tar -C "$build/python/ortlane" --exclude ./bin --exclude __pycache__ -ch . | tar -C "$bundle/python/ortlane" -x
find "$bundle" -name '*.so*' -exec strip --strip-unneeded {} +
du -sh "$bundle"
