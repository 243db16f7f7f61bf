# The Java package. The Makefile includes this.

JAVA_BUILD := $(CURDIR)/build/java
JAVA_TOOLS := bindings/java/with-tools.sh
MAVEN := $(JAVA_TOOLS) mvn --batch-mode --quiet
JAVA_MAVEN := $(MAVEN) -f bindings/java -Dmaven.repo.local="$(JAVA_BUILD)/repository"
JAVA_STAGE := mkdir -p "$(JAVA_BUILD)/native" && \
  strip --strip-unneeded -o "$(JAVA_BUILD)/native/libortlane.so" build/release/lib/libortlane.so && \
  strip -o "$(JAVA_BUILD)/native/ortlane-worker" build/release/bin/ortlane-worker
JAVA_CLASSES := $(JAVA_BUILD)/target/ortlane.jar:$(JAVA_BUILD)/target/test-classes
JAVA_RUN := $(JAVA_TOOLS) java --enable-native-access=ALL-UNNAMED

.PHONY: install-java jar-java test-java lint-java pin-names-java examples-java bench-java gpu-bundle-java

# Puts the jar in the user's own Maven repository.
install-java: .venv/.build
	$(CONFIGURE) -B build/release
	$(CMAKE) --build build/release -j $(JOBS) --target ortlane
	$(JAVA_STAGE)
	$(MAVEN) -f bindings/java -Dmaven.test.skip install

# With the tests, examples and benchmark, and in the checkout's own Maven repository.
jar-java: test-build
	$(JAVA_STAGE)
	$(JAVA_MAVEN) -DskipTests install

# javac's warnings are errors.
lint-java: jar-java

test-java: examples-java build/models/minilm.txt
	$(JAVA_MAVEN) surefire:test $(JAVA_TEST_FLAGS)
	$(JAVA_TOOLS) $(PUBLIC_NAMES) java
	outside=$$(mktemp -d) && trap 'rm -rf "$$outside"' EXIT && \
	  cp -r bindings/java/src/test/consumer/. "$$outside" && \
	  env -u ORTLANE_RUNTIME $(MAVEN) -f "$$outside" -Dmaven.repo.local="$(JAVA_BUILD)/repository" \
	    -Dminilm="$(CURDIR)/build/models/minilm.onnx" test

pin-names-java: jar-java
	$(JAVA_TOOLS) $(PUBLIC_NAMES) --add java

examples-java: jar-java
	for example in examples/java/*.java; do \
	  $(JAVA_RUN) -cp "$(JAVA_CLASSES)" $$(basename $$example .java) build/release/vectors || exit; \
	done

# A small young generation reaches its steady state within the warm-up.
bench-java: jar-java build/models/chess.onnx build/models/ocr.onnx
	$(JAVA_MAVEN) dependency:copy-dependencies
	$(JAVA_RUN) -Xmn32m -cp "$(JAVA_CLASSES)" ortlane.bench.CallCost \
	  build/release/bin/call_cost build/models/one_node.onnx $(DEVICE)
	env -u ORTLANE_RUNTIME $(JAVA_RUN) -Xmn32m \
	  -cp "$(JAVA_CLASSES):$(JAVA_BUILD)/target/dependency/*" ortlane.bench.AgainstMicrosoft build/models

gpu-bundle-java: jar-java
	$(JAVA_MAVEN) dependency:copy-dependencies
	$(JAVA_TOOLS) bindings/java/gpu/bundle.sh "$(JAVA_BUILD)/target" build/gpu/java
