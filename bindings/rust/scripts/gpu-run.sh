#!/usr/bin/env bash
# Becomes build/gpu/rust/run.sh. It needs ORTLANE_RUNTIME, and with ORTLANE_REQUIRE_GPU=1 it fails
# unless it runs on a GPU.
# Usage: run.sh                         the examples and tests
#        run.sh bench one_node.onnx     the time of a call, beside C++'s
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export ORTLANE_BUILD=${here%/*}
export LD_LIBRARY_PATH=$ORTLANE_BUILD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

if [ "${1:-}" = bench ]; then
  exec "$here/call_cost" "$ORTLANE_BUILD/bin/call_cost" "$2" cuda
fi

status=0
for example in "$here"/examples/*; do
  timeout 60 "$example" "$ORTLANE_BUILD/vectors" || status=1
done
timeout 200 "$here/api" --quiet --test-threads 1 || status=1
# Each process takes seconds to start CUDA.
EXIT_REPEATS=12 timeout 100 "$here/exit" || status=1
exit $status
