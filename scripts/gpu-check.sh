#!/usr/bin/env bash
# Runs the GPU tests and benchmarks on a host that needs no network and no compiler.
#
# Usage, from the checkout: scripts/gpu-check.sh [STEP...]
#   Steps: tests sanitizer compiler python java rust bench torch start zoo sizes speech sequences generate accuracy rankings kernels load python-bench nodes ocr memory soak.
#   All of them run by default.
#   FILTER picks among the tests, and PARTS among the benchmarks. SOAK_SECONDS is 180.
#   ONLY lists the models for the steps torch, start, zoo, sizes, speech, generate, accuracy and kernels.
#
# It needs build/gpu from `make gpu-bundle`; what that fetched into build/models, there or in
# ORTLANE_MODELS; and a python3 that imports onnxruntime-gpu, onnx and pytest. The python step also
# uses PyTorch, CuPy, JAX, OpenCV and Pillow, the soak PyTorch, the steps memory and sequences CuPy, and the ocr step rapidocr. The steps
# zoo, sizes, speech, sequences, accuracy and rankings need the models of bench/zoo_exports.py, in build/zoo or in ORTLANE_ZOO, and
# the last two tokenizers. The generate step needs bench/requirements-optimum.txt, and the models of
# `make test-exports`, in build/exports or in ORTLANE_EXPORTS. Logs go to OUT (default build/gpu-logs).
set -uo pipefail
cd "$(dirname "$0")/.."

export ORTLANE_BUILD=$PWD/build/gpu ORTLANE_MODELS=${ORTLANE_MODELS:-$PWD/build/models}
export ORTLANE_CACHE_DIR=$ORTLANE_BUILD/cache ORTLANE_REQUIRE_GPU=1 ORT_DISABLE_TELEMETRY=1
export HF_HUB_OFFLINE=1
export PYTHONPATH=$ORTLANE_BUILD/python${PYTHONPATH:+:$PYTHONPATH}
export LD_LIBRARY_PATH=$ORTLANE_BUILD/lib:$ORTLANE_BUILD/runtime${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
bin=$ORTLANE_BUILD/bin logs=${OUT:-build/gpu-logs}
mkdir -p "$logs"
python3 scripts/link_runtime.py "$ORTLANE_BUILD/runtime" || exit 1
runtime=$(readlink "$ORTLANE_BUILD/runtime/libonnxruntime.so.1")

# A CUDA fault poisons its process, so the tests run in several. xargs would start no more after one
# that a signal has ended, so a shell turns that into a plain failure.
# Usage: sharded SHARDS SECONDS COMMAND...
sharded() {
  local shards=$1
  shift
  seq 0 $((shards - 1)) | xargs -P "${JOBS:-$(nproc)}" -I {} \
    env GTEST_TOTAL_SHARDS="$shards" GTEST_SHARD_INDEX={} ORTLANE_RUNTIME="$runtime" \
    sh -c '"$@" || { echo "FAILED with status $?: shard $GTEST_SHARD_INDEX"; exit 1; }' shard \
    timeout --verbose "$@" --gtest_brief=1 --gtest_filter="${FILTER:-*/cuda}"
}

generate_models() {
  [ -f "$ORTLANE_MODELS/speech.wav" ] || python3 bench/models.py generate "$ORTLANE_MODELS"
}

generate_all_models() {
  generate_models
  [ -f "$ORTLANE_MODELS/bert.onnx" ] || python3 bench/models.py large "$ORTLANE_MODELS"
}

step_tests() { sharded 8 200 "$bin/ortlane_tests"; }

# API errors are not counted: some tests provoke them, and the product checks every call itself.
# docs/contributing.md says why MixedLoad is left out.
step_sanitizer() {
  local FILTER=${FILTER:-*/cuda:-MixedLoad.*} tests
  # The sanitizer fails a process that has no test, since it never calls CUDA.
  tests=$("$bin/ortlane_tests" --gtest_list_tests --gtest_filter="$FILTER" | grep -c '^  ')
  sharded $((tests < 64 ? tests : 64)) 600 \
    compute-sanitizer --error-exitcode 1 --report-api-errors no "$bin/ortlane_tests"
}

step_python() {
  generate_models
  local status=0 pids=() pid
  for suite in "tests/process" "tests/python/gpu tests/python/test_vectors.py" \
    "tests/python/test_vision.py" "tests/python/dropin -k cuda"; do
    # shellcheck disable=SC2086
    timeout --verbose 400 python3 -m pytest -q -p no:cacheprovider --tb=short $suite &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}

step_compiler() { ORTLANE_RUNTIME=$runtime timeout --verbose 400 python3 -m pytest -q -p no:cacheprovider --tb=short tests/compiler -k on_a_gpu; }
step_java() { ORTLANE_RUNTIME=$runtime timeout --verbose 400 "$ORTLANE_BUILD/java/run.sh"; }
step_rust() { ORTLANE_RUNTIME=$runtime timeout --verbose 400 "$ORTLANE_BUILD/rust/run.sh"; }

step_bench() {
  generate_all_models
  # shellcheck disable=SC2086
  ORTLANE_RUNTIME=$runtime timeout 550 "$bin/ortlane_suite" "$ORTLANE_MODELS" cuda ${PARTS:-}
}

# Usage: on_chosen_models SECONDS SCRIPT ARGUMENT...
on_chosen_models() {
  # shellcheck disable=SC2086
  timeout "$1" python3 "${@:2}" ${ONLY:+--only $ONLY}
}

step_torch() { generate_all_models && on_chosen_models 550 bench/torch_bench.py "$ORTLANE_MODELS"; }
step_start() { generate_all_models && on_chosen_models 400 bench/start_bench.py "$ORTLANE_MODELS"; }
step_kernels() { generate_all_models && on_chosen_models 200 bench/kernel_profile.py "$ORTLANE_MODELS"; }

step_zoo() {
  ORTLANE_RUNTIME=$runtime on_chosen_models 550 bench/zoo_bench.py "${ORTLANE_ZOO:-build/zoo}" \
    --out "$logs/zoo.json"
}

step_sizes() { on_chosen_models 400 bench/sizes_bench.py "${ORTLANE_ZOO:-build/zoo}"; }
step_speech() { on_chosen_models 400 bench/speech_bench.py "${ORTLANE_ZOO:-build/zoo}"; }
step_sequences() {
  local zoo=${ORTLANE_ZOO:-build/zoo}
  generate_models
  [ -e "$ORTLANE_MODELS/distilgpt2_step.onnx" ] || ln -sr "$zoo/distilgpt2_step.onnx" "$ORTLANE_MODELS/"
  ORTLANE_RUNTIME=$runtime timeout 200 "$bin/ortlane_suite" "$ORTLANE_MODELS" cuda generation || return
  # shellcheck disable=SC2086
  timeout 400 python3 bench/sequences_bench.py "$zoo" ${PARTS:+--parts $PARTS}
}

step_generate() { on_chosen_models 400 bench/generate_bench.py "${ORTLANE_EXPORTS:-build/exports}"; }

step_accuracy() {
  generate_all_models && on_chosen_models 550 bench/accuracy.py "$ORTLANE_MODELS" \
    "${ORTLANE_ZOO:-build/zoo}" --out "$logs/accuracy.json"
}

step_rankings() {
  timeout 200 python3 bench/accuracy.py "${ORTLANE_ZOO:-build/zoo}" --sentences --out "$logs/rankings.json"
}

# The models take 10 GB of disk.
step_load() {
  local name status=0
  for name in ${LOADS:-external_4gb small_tensors embedded_1600mb sparse_40gb}; do
    [ -f "$ORTLANE_MODELS/$name.onnx" ] || python3 bench/load_models.py "$ORTLANE_MODELS" "$name"
    echo "$name"
    ORTLANE_RUNTIME=$runtime timeout 400 "$bin/ortlane" bench "$ORTLANE_MODELS/$name.onnx" \
      --load --device cuda --repeats "${REPEATS:-3}" || status=1
  done
  return $status
}

step_python-bench() {
  generate_models
  timeout 120 python3 bench/python_bench.py --device cuda --models "$ORTLANE_MODELS"
}

step_nodes() {
  timeout 400 python3 bench/node_cases.py --device cuda --jobs 14 --seconds "${NODE_SECONDS:-300}" \
    --out "$logs/nodes.json"
}

step_ocr() { timeout 200 python3 bench/ocr_pages.py --device cuda; }

step_memory() { timeout 120 python3 bench/gpu_memory.py; }

step_soak() {
  local seconds=${SOAK_SECONDS:-180}
  timeout $((seconds + 120)) python3 tests/soak/soak.py "$ORTLANE_BUILD/test-models" "$seconds"
}

[ $# -gt 0 ] || set -- tests sanitizer compiler python java rust bench torch start zoo sizes speech sequences generate accuracy rankings kernels load python-bench nodes ocr memory soak
failed=()
for step in "$@"; do
  echo "== $step"
  start=$SECONDS
  "step_$step" 2>&1 | tee "$logs/$step.log" || failed+=("$step")
  echo "== $step took $((SECONDS - start)) s"
done
[ ${#failed[@]} -eq 0 ] || { echo "Failed: ${failed[*]}"; exit 1; }
