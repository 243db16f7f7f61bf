#!/usr/bin/env bash
# Runs cargo in bindings/rust. Where the system's Rust is missing, too old, or lacks clippy or
# rustfmt, it uses one that it fetches into build/rust. Usage: cargo.sh ARGUMENT...
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(cd ../.. && pwd)

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
pinned=1.95.0
fetched=$root/build/rust/$pinned

system_rust_will_do() {
  local version
  version=$(rustc --version | cut -d' ' -f2) &&
    printf '%s\n' "$oldest" "$version" | sort --version-sort --check=quiet &&
    cargo clippy --version && cargo fmt --version
}

if ! system_rust_will_do &>/dev/null; then
  if [ ! -e "$fetched/.complete" ]; then
    echo "Fetching Rust $pinned" >&2
    "$root/.venv/bin/python" "$root/scripts/fetch_deps.py" "$fetched" \
      "rust ==$pinned" "rust-std-x86_64-unknown-linux-gnu ==$pinned" >&2
    touch "$fetched/.complete"
  fi
  PATH=$fetched/bin:$PATH
fi

export ORTLANE_BUILD=$root/build/release ORTLANE_MODELS=$root/build/models
export ORTLANE_LIB_DIR=$ORTLANE_BUILD/lib CARGO_TARGET_DIR=$root/build/rust/target
# Without this, a stable rustdoc ignores the error code that a compile_fail test names.
export RUSTC_BOOTSTRAP=ortlane
exec cargo "$@"
