#!/usr/bin/env bash
# Gathers the examples, the tests and the benchmark for a GPU host that has no Rust.
# Usage: gpu-bundle.sh FOLDER, where FOLDER is within the bundle of `make gpu-bundle`.
set -euo pipefail
scripts=$(dirname "$0") bundle=$1

rm -rf "$bundle"
mkdir -p "$bundle/examples"
"$scripts/cargo.sh" build --release --package ortlane --all-features \
  --examples --test api --test exit --bench call_cost --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
  while read -r program; do
    name=${program##*/}
    case $program in
      */release/examples/*) cp "$program" "$bundle/examples/" ;;
      *) cp "$program" "$bundle/${name%-*}" ;;
    esac
  done
cp "$scripts/gpu-run.sh" "$bundle/run.sh"
du -sh "$bundle"
