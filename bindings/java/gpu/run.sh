#!/usr/bin/env bash
# Runs the Java examples and tests from the GPU bundle. With ORTLANE_REQUIRE_GPU=1 they run on cuda
# or fail. Usage: run.sh [examples] [tests] [bench]. The first two by default.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
bundle=$(dirname "$here")
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
tar -C "$unpacked" -xzf "$here/jre.tar.gz" || exit 1

java() {
  LC_ALL=C.UTF-8 timeout 300 "$unpacked/jre/bin/java" --enable-native-access=ALL-UNNAMED \
    -Dortlane.build="$bundle" -cp "$here/lib/*" "$@"
}

step_examples() {
  local example status=0
  for example in FirstRun ReusedBuffers Chain Batching; do
    java $example "$bundle/vectors" || status=1
  done
  return $status
}

step_tests() {
  java org.junit.platform.console.ConsoleLauncher execute --select-package ortlane \
    --fail-if-no-tests --disable-banner --disable-ansi-colors --details=summary
}

step_bench() {
  java -Xmn32m ortlane.bench.CallCost "$bundle/bin/call_cost" \
    "${ORTLANE_MODELS:-build/models}/one_node.onnx" "${DEVICE:-cuda}"
}

[ $# -gt 0 ] || set -- examples tests
status=0
for step in "$@"; do "step_$step" || status=1; done
exit $status
