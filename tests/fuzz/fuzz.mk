# `make fuzz` runs every target under libFuzzer, ASan and UBSan, and `make fuzz-npz` runs one.
# A finding is saved in build/fuzz/findings. What a run learns is kept in build/fuzz/corpus.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(addprefix fuzz-,model npy npz pb json safetensors image cache)
# The largest image that is read takes 512 MiB.
FUZZ_MALLOC_MB = $(if $(filter image,$*),600,256)

.PHONY: fuzz fuzz-build $(FUZZ_TARGETS)

fuzz: $(FUZZ_TARGETS)

$(FUZZ_TARGETS): fuzz-%: fuzz-build
	mkdir -p build/fuzz/corpus/$* build/fuzz/findings
	ORTLANE_FUZZ_TARGET=$* PATH="$(CURDIR)/build/clang/bin:$$PATH" UBSAN_OPTIONS=print_stacktrace=1 \
	  $(FIXED_ADDRESSES) build/fuzz/bin/ortlane_fuzzer build/fuzz/corpus/$* build/fuzz/seeds/$* \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=30 -malloc_limit_mb=$(FUZZ_MALLOC_MB) -verbosity=0 \
	  -print_final_stats=1 -artifact_prefix=build/fuzz/findings/$*-

fuzz-build: .venv/.dev build/clang/.complete
	$(CONFIGURE) -B build/fuzz -DORTLANE_BUILD_FUZZER=ON -DCMAKE_CXX_COMPILER="$(CURDIR)/build/clang/bin/clang++"
	$(CMAKE) --build build/fuzz -j $(JOBS) --target ortlane_fuzzer
	.venv/bin/python tests/fuzz/seeds.py build/fuzz/seeds

build/clang/.complete: | .venv/.build
	.venv/bin/python scripts/fetch_deps.py --programs $(@D) 'clangxx 19.1.*' 'compiler-rt 19.1.*' \
	  'llvm-tools 19.1.*' 'libstdcxx-devel_linux-64 13.*' 'libgcc-devel_linux-64 13.*'
	touch $@
