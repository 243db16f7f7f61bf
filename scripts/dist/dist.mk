# The packages, which `make dist` writes to dist/. The Makefile includes this.

DIST := build/dist
# Setting up the cross-compiler's libraries needs root. DIST_WINDOWS= leaves Windows out.
DIST_WINDOWS ?= yes
# The wheel of the last serves every later Python too.
DIST_PYTHONS := 3.10 3.11 3.12
PACK := PATH="$(CURDIR)/$(DIST)/gcc/bin:$(CURDIR)/$(WINDOWS)/mingw/bin:$$PATH" \
  $(DIST)/python$(lastword $(DIST_PYTHONS))/bin/python scripts/dist/pack.py

.PHONY: dist test-dist lint-workflow

dist: $(DIST)/gcc/.complete $(DIST_PYTHONS:%=$(DIST)/python%/.packages) \
  $(if $(DIST_WINDOWS),$(WINDOWS)/libraries/.complete $(WINDOWS)/python/.packages)
	rm -rf dist $(DIST)/stage
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PACK) linux $(DIST_PYTHONS)
	$(if $(DIST_WINDOWS),CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PACK) windows)
	$(PACK) jar
	$(PACK) sources
	ls -l dist

# Tests the packages that are in dist/. `make dist test-dist` builds them first.
test-dist: .venv/.dev build/models/minilm.txt $(DIST)/python3.14/.complete
	$(JAVA_TOOLS) .venv/bin/pytest -q -s tests/dist/check_packages.py \
	  $(if $(DIST_WINDOWS),,--deselect tests/dist/check_packages.py::test_the_windows_wheel) $(PYTEST_FLAGS)

lint-workflow: build/actionlint/.complete
	build/actionlint/bin/actionlint

build/actionlint/.complete: | .venv/.build
	$(FETCH) $(@D) 'actionlint ==1.7.12'
	touch $@

$(DIST)/gcc/.complete: scripts/dist/make-compiler.sh | .venv/.build
	$< $(@D)
	touch $@

.PRECIOUS: $(DIST)/python%/.complete
$(DIST)/python%/.complete: | .venv/.build
	$(FETCH) --programs $(@D) 'python $*.*' 'python_abi $*.* *_cp$(subst .,,$*)' pip
	touch $@

$(DIST)/python%/.packages: requirements-dist.txt $(DIST)/python%/.complete
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-warn-script-location \
	  --root-user-action=ignore -r $<
	touch $@
