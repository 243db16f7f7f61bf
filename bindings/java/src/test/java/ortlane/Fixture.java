package ortlane;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.function.Executable;

/** The tests' models and checks. They run on the CPU, or with ORTLANE_REQUIRE_GPU=1 on cuda. */
final class Fixture {
  static final Path BUILD = Path.of(System.getProperty("ortlane.build"));
  static final boolean GPU = "1".equals(System.getenv("ORTLANE_REQUIRE_GPU"));

  private static final Duration PATIENCE = Duration.ofSeconds(60);

  private Fixture() {}

  static Options.Builder options() {
    return Options.builder().device(GPU ? "cuda" : "cpu").threads(1);
  }

  /** One of tests/models.py. */
  static Path file(String name) {
    return BUILD.resolve("test-models").resolve(name + ".onnx");
  }

  /** One of tests/vectors/README.md. */
  static Path vector(String name) {
    return BUILD.resolve("vectors").resolve(name + ".onnx");
  }

  static Model load(String name) {
    return load(file(name), options());
  }

  static Model load(Path file, Options.Builder options) {
    return Model.load(file, options.build());
  }

  /** Small integers, which differ with the seed and from each other. */
  static float[] counting(int seed, int length) {
    float[] values = new float[length];
    for (int i = 0; i < length; i++) {
      values[i] = seed + i % 1000;
    }
    return values;
  }

  static Map<String, TensorView> row(int seed) {
    return Map.of("x", TensorView.of(counting(seed, 4), 1, 4));
  }

  static float[] affine(float[] x) {
    float[] y = new float[x.length];
    for (int i = 0; i < y.length; i++) {
      y[i] = 2 * x[i] + 1;
    }
    return y;
  }

  /** Closes the outputs. */
  static float[] y(Outputs outputs) {
    try (outputs) {
      return outputs.tensor("y").toFloatArray();
    }
  }

  static void assertAffine(float[] x, Outputs outputs) {
    assertArrayEquals(affine(x), y(outputs));
  }

  static void assertFails(ErrorCode code, String words, Executable action) {
    OrtlaneException failure = assertThrows(OrtlaneException.class, action);
    assertEquals(code, failure.code(), failure.getMessage());
    assertTrue(failure.getMessage().contains(words), failure.getMessage());
  }

  static void assertInvalid(String words, Executable action) {
    assertFails(ErrorCode.INVALID_ARGUMENT, words, action);
  }

  static void await(String what, BooleanSupplier condition) {
    long start = System.nanoTime();
    while (!condition.getAsBoolean()) {
      assertTrue(System.nanoTime() - start < PATIENCE.toNanos(), "Gave up waiting until " + what);
      LockSupport.parkNanos(1_000_000);
    }
  }

  static void collectUntil(String what, BooleanSupplier condition) {
    await(
        what,
        () -> {
          System.gc();
          return condition.getAsBoolean();
        });
  }
}
