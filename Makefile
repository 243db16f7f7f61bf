# Every target sets up what it needs, inside the checkout: tools in .venv, the rest in build/.

PYTHON ?= python3
SENTENCES ?= examples/sentences.txt
SOAK_ANSWERS ?= 1000000
SOAK_SECONDS ?= 180
# Models or groups of bench/zoo/cases.py.
ZOO ?= all
# The oldest release that ortlane takes, and the newest.
RUNTIMES ?= 1.24.4 1.32.0
JOBS ?= $(shell nproc)
EXPORTS := distilgpt2 SmolLM2-135M-Instruct t5-small whisper-tiny

# The two runtimes overwrite each other. fastembed, which a test runs, insists on the CPU's.
ifeq ($(shell nvidia-smi -L 2>/dev/null | grep -c ^GPU),0)
  RUNTIME ?= onnxruntime==1.31.1
  CLIENTS := -r tests/python/dropin/requirements.txt
else
  RUNTIME ?= onnxruntime-gpu[cuda,cudnn]==1.31.1
  CLIENTS := 'rapidocr>=3.10,<4'
endif
DEVICE ?= $(if $(findstring -gpu,$(RUNTIME)),cuda,cpu)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYTHONPATH := $(CURDIR)/build/release/python
export ORTLANE_CLI := $(CURDIR)/build/release/bin/ortlane
export ORTLANE_CACHE_DIR := $(CURDIR)/build/cache
export ORT_DISABLE_TELEMETRY := 1

PIP := .venv/bin/python -m pip install --quiet --disable-pip-version-check
PUBLIC_NAMES := .venv/bin/python tests/names/public_names.py
CMAKE := .venv/bin/cmake
CONFIGURE := $(CMAKE) -S . -G Ninja --log-level=WARNING \
  -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python" -DORTLANE_DEPS_DIR="$(CURDIR)/build/deps"

comma := ,
SANITIZER ?= address,undefined
SANITIZED := build/$(firstword $(subst $(comma), ,$(SANITIZER)))
# The sanitizers of older compilers cannot start under newer kernels' address randomisation.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
# Runs the C++ tests that follow it as two processes, side by side.
IN_SHARDS := sh -c 'seq 0 1 | xargs -P 2 -I {} env GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX={} "$$@"' shards

# Runs the C++ tests that match a filter, and hides the notes of those that skip for want of a GPU.
cpp_tests = $(IN_SHARDS) build/release/bin/ortlane_tests --gtest_brief=1 --gtest_filter='$(1)' \
  > build/tests.log; status=$$?; \
  grep -v -e ': Skipped$$' -e '^It needs a GPU.$$' build/tests.log; exit $$status
# What `make test-quick` leaves out of the C++ tests, and what it runs of the Python tests.
SLOW_CPP_TESTS := */cuda:MixedLoad.*:FaultSweep.*:Fuzz*:Tuning.*:*OverTwoGigabytes*:*PlainZipCounts
CORE_PYTHON_TESTS := $(patsubst %,tests/python/test_%.py,cancel pipeline rewrites sequence \
  $(addprefix model_,batching dlpack futures in_place inputs loading runs slots tuning values))

# Each has a bindings/LANGUAGE/LANGUAGE.mk, which defines test-, lint-, examples-, bench-,
# pin-names- and gpu-bundle-LANGUAGE. `make test LANGUAGES=` leaves them out.
LANGUAGES ?= $(basename $(notdir $(wildcard bindings/*/*.mk)))
# A command for a recipe, so that the languages come after the steps that they build on.
each_language = $(if $(LANGUAGES),+$(MAKE) --no-print-directory -o test-build $(LANGUAGES:%=$(1)-%))
C_SOURCES := git ls-files -z '*.c' '*.cpp' '*.h' '*.hpp'

.PHONY: build demo test test-quick test-build test-providers test-webgpu test-runtimes test-exports examples bench bench-zoo bench-bindings lint-quick lint format generate pin-names \
  lint-tidy sanitize sanitize-build soak plant-faults gpu-bundle clean

build: .venv/.build
	$(CONFIGURE) -B build/release -DORTLANE_BUILD_PYTHON=ON $(CMAKE_FLAGS)
	$(CMAKE) --build build/release -j $(JOBS) --target ortlane_python ortlane_cli

demo: build
	.venv/bin/python examples/demo.py "$(SENTENCES)"

test-build: .venv/.dev
	$(CONFIGURE) -B build/release -DORTLANE_BUILD_PYTHON=ON -DORTLANE_BUILD_TESTS=ON $(CMAKE_FLAGS)
	$(CMAKE) --build build/release -j $(JOBS)

test: test-build build/models/minilm.txt build/models/chess.onnx
	$(call cpp_tests,*)
	.venv/bin/pytest -q tests $(PYTEST_FLAGS)
	$(call each_language,test)

test-quick: test-build build/models/minilm.txt build/models/chess.onnx
	$(call cpp_tests,-$(SLOW_CPP_TESTS))
	.venv/bin/pytest -q $(CORE_PYTHON_TESTS) $(PYTEST_FLAGS)

# Two more builds of ONNX Runtime, which take 600 MB. Neither needs a GPU.
test-providers: test-build build/providers/gpu build/providers/openvino
	.venv/bin/python tests/providers/make_stubs.py build/providers/gpu/*/capi build/providers/stubs
	ORTLANE_RUNTIME=$$(ls $(CURDIR)/build/providers/gpu/*/capi/libonnxruntime.so.*) \
	  LD_LIBRARY_PATH=build/providers/stubs build/release/bin/tensorrt_parser_tests
	PYTHONPATH=$(PYTHONPATH):build/providers/openvino .venv/bin/pytest -q tests/python/test_providers.py

# On Mesa's software Vulkan, so it needs no GPU.
test-webgpu: test-build build/providers/webgpu build/providers/vulkan/.complete build/models/minilm.txt
	PYTHONPATH=$(PYTHONPATH):build/providers/webgpu LD_LIBRARY_PATH=$(CURDIR)/build/providers/vulkan/lib \
	  VK_ICD_FILENAMES=$(CURDIR)/build/providers/vulkan/share/vulkan/icd.d/lvp_icd.x86_64.json \
	  ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 ORTLANE_TEST_PROVIDER=webgpu \
	  .venv/bin/pytest -q tests/python/test_bound_providers.py $(PYTEST_FLAGS)

test-runtimes: test-build build/models/minilm.txt build/models/chess.onnx
	scripts/test-runtimes.sh build/release build/runtimes $(RUNTIMES)

# Decoders as optimum exports them, which takes PyTorch and 3 GB of models.
test-exports: test-build $(EXPORTS:%=build/exports/%)
	ORTLANE_EXPORTS=build/exports .venv/bin/pytest -q tests/process/test_generation.py $(PYTEST_FLAGS)

examples: test-build
	.venv/bin/pytest -q -s tests/process/test_first_examples.py
	$(call each_language,examples)

bench: test-build build/models/ocr.onnx build/models/chess.onnx build/models/bert.onnx
	bash -o pipefail -c 'build/release/bin/ortlane_suite build/models $(DEVICE) | tee build/bench.md'
ifeq ($(DEVICE),cuda)
	$(PIP) -r bench/requirements.txt
	.venv/bin/python bench/plot_grid.py build/bench.md build/bench.svg
	.venv/bin/python bench/torch_bench.py build/models
	.venv/bin/python bench/start_bench.py build/models
	.venv/bin/python bench/kernel_profile.py build/models
endif

bench-zoo: test-build build/zoo-venv/.ready
	build/zoo-venv/bin/python bench/zoo_exports.py build/zoo --only $(ZOO)
	.venv/bin/python bench/zoo_bench.py build/zoo --only $(ZOO) --device $(DEVICE)
ifeq ($(ZOO)$(DEVICE),allcuda)
	.venv/bin/python bench/sizes_bench.py build/zoo
endif

bench-bindings: test-build build/models/chess.onnx
	build/release/bin/call_cost build/models/one_node.onnx $(DEVICE)
	$(call each_language,bench)

# Needs no build, and takes seconds.
lint-quick: .venv/.dev
	$(C_SOURCES) | xargs -0 .venv/bin/clang-format --dry-run --Werror
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python .ci/check_layers.py
	.venv/bin/python scripts/codegen/codegen.py --check

lint: lint-quick lint-workflow lint-tidy lint-windows
	$(call each_language,lint)

lint-tidy: test-build
	.venv/bin/python .ci/tidy.py build/release

format: .venv/.dev
	$(C_SOURCES) | xargs -0 .venv/bin/clang-format -i
	.venv/bin/ruff format

# Writes each language's forms of the options and reports that schema/ declares.
generate: .venv/.dev
	.venv/bin/python scripts/codegen/codegen.py

# Adds new public names to the lists in tests/names.
pin-names: test-build
	$(PUBLIC_NAMES) --add
	$(call each_language,pin-names)

# SANITIZER=address,undefined or SANITIZER=thread. ONNX Runtime's own threads are not instrumented.
sanitize-build: .venv/.dev
	$(CONFIGURE) -B $(SANITIZED) -DORTLANE_BUILD_TESTS=ON -DORTLANE_SANITIZE=$(SANITIZER)
	$(CMAKE) --build $(SANITIZED) -j $(JOBS) --target ortlane_tests

sanitize: sanitize-build build/models/ocr.onnx
	TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 $(IN_SHARDS) $(FIXED_ADDRESSES) \
	  $(SANITIZED)/bin/ortlane_tests --gtest_brief=1 --gtest_filter='-*/cuda'

soak: test-build
	ORTLANE_STRESS_ANSWERS=$(SOAK_ANSWERS) build/release/bin/ortlane_tests --gtest_shuffle \
	  --gtest_filter='MixedLoad.*/simulated'
ifeq ($(DEVICE),cuda)
	$(PIP) --constraint bench/requirements.txt torch
	.venv/bin/python tests/soak/soak.py build/release/test-models $(SOAK_SECONDS)
endif

plant-faults: .venv/.dev
	.venv/bin/python scripts/plant_faults.py build/planted --log-level=WARNING \
	  -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python" -DORTLANE_DEPS_DIR="$(CURDIR)/build/deps"

gpu-bundle: test-build build/models/minilm.txt
	scripts/gpu-bundle.sh build/release build/gpu
	$(call each_language,gpu-bundle)

clean:
	rm -rf build .venv

.venv/.build: requirements-build.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	$(PIP) -r requirements-build.txt '$(RUNTIME)'
	touch $@

.venv/.dev: .venv/.build requirements-dev.txt tests/python/dropin/requirements.txt
	$(PIP) --constraint requirements-build.txt -r requirements-dev.txt $(CLIENTS)
	touch $@

# The exporters need older releases of transformers and tokenizers than the tests do.
build/zoo-venv/.ready: bench/requirements-zoo.txt bench/requirements-optimum.txt
	$(PYTHON) -m venv build/zoo-venv
	build/zoo-venv/bin/python -m pip install --quiet --disable-pip-version-check $(^:%=-r %)
	touch $@

build/exports/distilgpt2: EXPORT := distilbert/distilgpt2 --task text-generation-with-past
build/exports/SmolLM2-135M-Instruct: EXPORT := HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past
build/exports/t5-small: EXPORT := google-t5/t5-small --task text2text-generation-with-past
build/exports/whisper-tiny: EXPORT := openai/whisper-tiny --task automatic-speech-recognition-with-past
$(EXPORTS:%=build/exports/%): | build/zoo-venv/.ready
	build/zoo-venv/bin/optimum-cli export onnx --model $(EXPORT) $@.partial
	mv $@.partial $@

build/providers/gpu: | .venv/.build
	$(PIP) --no-deps --target $@ onnxruntime-gpu==1.31.1

build/providers/openvino: | .venv/.build
	$(PIP) --no-deps --target $@ onnxruntime-openvino==1.24.1

build/providers/webgpu: | .venv/.build
	$(PIP) --no-deps --target $@ onnxruntime-ep-webgpu==0.4.0

build/providers/vulkan/.complete: | .venv/.build
	.venv/bin/python scripts/fetch_deps.py --programs $(@D) mesa-lavapipe libvulkan-loader
	touch $@

build/models/ocr.onnx: bench/models.py | .venv/.dev
	.venv/bin/python bench/models.py fetch build/models

build/models/minilm.txt: tests/vectors/generate.py | build/models/ocr.onnx
	.venv/bin/python $< minilm build/models

build/models/chess.onnx: bench/models.py bench/net.py bench/speech.py | .venv/.dev
	.venv/bin/python bench/models.py generate build/models

build/models/bert.onnx: bench/net.py bench/transformer_nets.py | .venv/.dev
	.venv/bin/python bench/models.py large build/models

include tests/fuzz/fuzz.mk $(wildcard bindings/*/*.mk) tests/windows/windows.mk scripts/dist/dist.mk
