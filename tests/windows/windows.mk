# The port to Windows: built with MinGW, and tested under Wine. The Makefile includes this.

WINDOWS := build/windows
WITH_MINGW := PATH="$(CURDIR)/$(WINDOWS)/mingw/bin:$$PATH"
WINE := tests/windows/wine.sh
FETCH := .venv/bin/python scripts/fetch_deps.py
PIP_FOR_WINDOWS := $(PIP) --platform win_amd64 --python-version 3.12 --only-binary :all: --no-compile --upgrade
WINDOWS_PYTHON := $(CURDIR)/$(WINDOWS)/python
WINDOWS_PACKAGES := $(WINDOWS_PYTHON)/Lib/site-packages
# Wine's drive Z: is the root, so these paths serve as they are.
WINDOWS_ENV := ORTLANE_RUNTIME="$(WINDOWS_PACKAGES)/onnxruntime/capi" ORTLANE_MODELS="$(CURDIR)/build/models" \
  ORTLANE_CACHE_DIR="$(CURDIR)/$(WINDOWS)/cache" ORTLANE_CLI="$(CURDIR)/$(WINDOWS)/release/bin/ortlane.exe" \
  PYTHONPATH="$(CURDIR)/$(WINDOWS)/release/python" PYTHONUTF8=1 CI=
WINE_PYTEST := $(WINE) $(WINDOWS)/python/python.exe -m pytest -q -p no:cacheprovider -m "not linux" $(PYTEST_FLAGS)
WINDOWS_MAVEN = $(JAVA_MAVEN) -Dortlane.java="$(CURDIR)/$(WINDOWS)/java" -Dortlane.system=Windows
WINDOWS_PARTS := $(addprefix test-windows-,cpp command python directml java rust)

.PHONY: lint-windows windows-build test-windows $(WINDOWS_PARTS)

# Needs neither Wine nor root.
lint-windows: test-build $(WINDOWS)/mingw/.complete
	.venv/bin/python .ci/check_windows.py build/release $(WINDOWS)/mingw/bin/x86_64-w64-mingw32-g++

# Not optimised, since the tests' time goes to ONNX Runtime.
windows-build: .venv/.dev $(WINDOWS)/libraries/.complete $(WINDOWS)/python/.packages
	$(WITH_MINGW) $(CONFIGURE) -B $(WINDOWS)/release --toolchain "$(CURDIR)/cmake/mingw-toolchain.cmake" \
	  -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_PREFIX_PATH="$(CURDIR)/$(WINDOWS)/libraries" -DORTLANE_WERROR=ON \
	  -DORTLANE_BUILD_TESTS=ON -DORTLANE_BUILD_PYTHON=ON -DORTLANE_TARGET_PYTHON="$(WINDOWS_PYTHON)"
	$(WITH_MINGW) $(CMAKE) --build $(WINDOWS)/release -j $(JOBS)

test-windows: $(WINDOWS_PARTS)

test-windows-cpp: windows-build build/models/minilm.txt
	$(WINDOWS_ENV) $(WINE) $(WINDOWS)/release/bin/ortlane_tests.exe --gtest_brief=1 --gtest_filter='-*/cuda'
	$(WINDOWS_ENV) $(WINE) $(WINDOWS)/release/bin/c_vectors.exe $(WINDOWS)/release/vectors manifest.txt cpu

test-windows-command: windows-build
	$(WINDOWS_ENV) $(WINE_PYTEST) tests/cli tests/windows/test_windows.py

test-windows-python: windows-build build/models/minilm.txt build/models/chess.onnx
	$(WINDOWS_ENV) $(WINE_PYTEST) $(CORE_PYTHON_TESTS)

test-windows-directml: windows-build $(WINDOWS)/directml $(WINDOWS)/vkd3d.complete build/models/minilm.txt
	$(WINDOWS_ENV) ORTLANE_RUNTIME= ORTLANE_TEST_PROVIDER=dml \
	  PYTHONPATH="$(CURDIR)/$(WINDOWS)/directml;$(CURDIR)/$(WINDOWS)/release/python" \
	  $(WINE_PYTEST) tests/python/test_bound_providers.py

test-windows-java: windows-build $(WINDOWS)/jdk/.complete build/models/minilm.txt
	mkdir -p $(WINDOWS)/java/native
	$(WITH_MINGW); for file in $(WINDOWS)/release/bin/*.dll $(WINDOWS)/release/bin/ortlane-worker.exe; do \
	  x86_64-w64-mingw32-strip -o $(WINDOWS)/java/native/$${file##*/} $$file || exit; \
	done
	$(WINDOWS_MAVEN) -DskipTests package dependency:copy-dependencies -DexcludeGroupIds=com.microsoft.onnxruntime
	cd $(WINDOWS)/java/target && $(WINDOWS_ENV) "$(CURDIR)/$(WINE)" ../../jdk/Library/lib/jvm/bin/java.exe \
	  --enable-native-access=ALL-UNNAMED -Xlog:os+thread=off -XX:-PrintWarnings -Dortlane.build="$(CURDIR)/$(WINDOWS)/release" \
	  -cp 'ortlane.jar;test-classes;dependency/*' org.junit.platform.console.ConsoleLauncher execute \
	  --scan-classpath test-classes --fail-if-no-tests --details=summary --disable-banner

# conda-forge has Rust's standard library only for MSVC, which is enough to check the types.
test-windows-rust: $(WINDOWS)/rust/.complete
	cd bindings/rust && PATH="$(CURDIR)/$(WINDOWS)/rust/bin:$$PATH" ORTLANE_LIB_DIR="$(CURDIR)/$(WINDOWS)" \
	  cargo check --quiet --all-features --all-targets --target x86_64-pc-windows-msvc \
	  --target-dir "$(CURDIR)/$(WINDOWS)/rust/target" --package ortlane

$(WINDOWS)/mingw/.complete: | .venv/.build
	$(FETCH) --programs $(@D) 'gxx_impl_win-64 ==14.3.0'
	touch $@

$(WINDOWS)/debian.complete: tests/windows/make-debian.sh
	mkdir -p $(@D)
	tests/windows/make-debian.sh $(WINDOWS)/debian
	touch $@

$(WINDOWS)/libraries/.complete: $(WINDOWS)/mingw/.complete $(WINDOWS)/debian.complete
	$(WITH_MINGW) tests/windows/make-libraries.sh $(WINDOWS)/debian $(@D)
	touch $@

$(WINDOWS)/vkd3d.complete: tests/windows/make-vkd3d.sh $(WINDOWS)/mingw/.complete $(WINDOWS)/debian.complete
	$(WITH_MINGW) tests/windows/make-vkd3d.sh $(WINDOWS)/debian
	touch $@

$(WINDOWS)/python/.complete: | .venv/.build
	$(FETCH) --programs --platform win-64 $(@D) 'python 3.12.*' vc14_runtime
	touch $@

$(WINDOWS)/python/.packages: tests/windows/requirements.txt $(WINDOWS)/python/.complete
	$(PIP_FOR_WINDOWS) --target "$(WINDOWS_PACKAGES)" -r $<
	touch $@

$(WINDOWS)/directml: | .venv/.build
	$(PIP_FOR_WINDOWS) --no-deps --target $@ onnxruntime-directml==1.24.4

$(WINDOWS)/jdk/.complete: | .venv/.build
	$(FETCH) --platform win-64 $(@D) 'openjdk ==24.0.2'
	touch $@

$(WINDOWS)/rust/.complete: | .venv/.build
	$(FETCH) $(@D) 'rust ==1.95.0' 'rust-std-x86_64-unknown-linux-gnu ==1.95.0' \
	  'rust-std-x86_64-pc-windows-msvc ==1.95.0'
	ln -sf ../../Library/lib/rustlib/x86_64-pc-windows-msvc $(@D)/lib/rustlib/
	touch $@
