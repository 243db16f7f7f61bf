#!/usr/bin/env bash
# Runs the tests of C++, C, Python and the command on other releases of ONNX Runtime's CPU wheel.
# `make test-runtimes` builds and then runs this.
# Usage: test-runtimes.sh BUILD_FOLDER WORK_FOLDER VERSION...
set -uo pipefail
build=$(realpath "$1") work=$(realpath -m "$2")
shift 2

test_on() (
  set -e
  home=$work/$1
  [ -d "$home/packages/onnxruntime" ] ||
    python3 -m pip install --quiet --no-deps --target "$home/packages" "onnxruntime==$1"
  # The programs look for test data beside themselves, and the answers there must be this release's.
  rm -rf "$home/build"
  mkdir "$home/build"
  cp -al "$build"/{bin,lib,test-models,fuzz-seeds} "$home/build"
  export ORTLANE_BUILD=$home/build ORTLANE_RUNTIME=$home/packages/onnxruntime/capi
  export ORTLANE_MODELS=${ORTLANE_MODELS:-$PWD/build/models} PYTHONPATH=$build/python:$home/packages
  python3 tests/vectors/generate.py all "$home/build/vectors"

  status=0
  "$home/build/bin/ortlane_tests" --gtest_brief=1 --gtest_filter='-*/cuda' || status=1
  python3 -m pytest -q tests --ignore tests/ray -m "not wheel" || status=1
  exit $status
)

failed=()
for version in "$@"; do
  echo "== ONNX Runtime $version"
  test_on "$version"
  # Not with ||, under which the function's `set -e` would do nothing.
  # shellcheck disable=SC2181
  [ $? -eq 0 ] || failed+=("$version")
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed: ${failed[*]}"; exit 1; }
