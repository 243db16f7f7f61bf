# The Rust crates, on the library in build/release. The Makefile includes this.

RUST_CARGO := bindings/rust/scripts/cargo.sh
RUST_EXAMPLES := $(basename $(notdir $(wildcard bindings/rust/ortlane/examples/*.rs)))
# Finds the libclang of requirements-dev.txt.
RUST_BINDGEN := LIBCLANG_PATH=$$(echo "$(CURDIR)"/.venv/lib/python*/site-packages/clang/native) \
  $(RUST_CARGO) run --quiet --package generate-sys

.PHONY: generate-rust test-rust test-rust-source examples-rust lint-rust pin-names-rust \
  bench-rust gpu-bundle-rust

# Writes the declarations of ortlane-sys from the C header.
generate-rust: .venv/.dev
	$(RUST_BINDGEN)

test-rust: examples-rust build/models/minilm.txt
	$(RUST_CARGO) test --quiet --all-features

# A git dependency on the last commit, which builds the whole library again.
test-rust-source: .venv/.dev build/models/minilm.txt
	$(RUST_CARGO) test --quiet --all-features --test outside -- --ignored

examples-rust: test-build
	for example in $(RUST_EXAMPLES); do \
	  $(RUST_CARGO) run --quiet --all-features --example $$example -- "$(CURDIR)/build/release/vectors" || exit; \
	done

lint-rust: test-build
	$(RUST_BINDGEN) -- --check
	$(RUST_CARGO) fmt --all --check
	$(RUST_CARGO) clippy --quiet --all-features --all-targets -- -D warnings
	RUSTDOCFLAGS=-Dwarnings $(RUST_CARGO) doc --quiet --all-features --no-deps
	$(PUBLIC_NAMES) rust

pin-names-rust: test-build
	$(RUST_CARGO) doc --quiet --all-features --no-deps
	$(PUBLIC_NAMES) --add rust

bench-rust: test-build build/models/chess.onnx
	$(RUST_CARGO) bench --quiet --all-features --bench call_cost -- \
	  "$(CURDIR)/build/release/bin/call_cost" "$(CURDIR)/build/models/one_node.onnx" $(DEVICE)

gpu-bundle-rust: test-build
	bindings/rust/scripts/gpu-bundle.sh build/gpu/rust
