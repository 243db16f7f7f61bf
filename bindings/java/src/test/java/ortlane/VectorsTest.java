package ortlane;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Scanner;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The cases that every language runs, as tests/vectors/README.md describes them. */
class VectorsTest {
  @TestFactory
  List<DynamicTest> everyCaseMatchesPlainOrt() throws IOException {
    Path manifest = Fixture.BUILD.resolve("vectors/manifest.txt");
    Scanner words = new Scanner(Files.readString(manifest)).useLocale(Locale.ROOT);
    assertEquals("ortlane-vectors 1", words.nextLine());
    List<DynamicTest> tests = new ArrayList<>();
    while (words.hasNext()) {
      assertEquals("case", words.next());
      tests.add(readCase(words, manifest));
    }
    assertFalse(tests.isEmpty());
    return tests;
  }

  private static DynamicTest readCase(Scanner words, Path manifest) {
    String name = words.next();
    Path file = manifest.resolveSibling(words.next());
    double tolerance = words.nextDouble();
    Options.Builder options = Fixture.options();
    Map<String, Input> inputs = new LinkedHashMap<>();
    Map<String, Value> wanted = new LinkedHashMap<>();
    for (String record = words.next(); !record.equals("end"); record = words.next()) {
      switch (record) {
        case "option" -> options.set(words.next(), words.next());
        case "entry" -> options.put(words.next(), words.next(), words.next());
        case "input" -> inputs.put(words.next(), readInput(words));
        case "output" -> wanted.put(words.next(), readValue(words));
        default -> throw new AssertionError("Unknown record " + record);
      }
    }
    return dynamicTest(
        name,
        () -> {
          try (Model model = Fixture.load(file, options);
              Outputs ran = model.run(inputs);
              Outputs submitted = model.submit(inputs).join()) {
            for (Outputs got : List.of(ran, submitted)) {
              assertEquals(List.copyOf(wanted.keySet()), got.names(), name);
              wanted.forEach((port, value) -> compare(value, got.value(port), tolerance, name));
            }
          }
        });
  }

  private static Input readInput(Scanner words) {
    return switch (words.next()) {
      case "none" -> Value.none();
      case "tensor" -> readTensor(words);
      case "map" -> Value.map(readValue(words).tensor(), readValue(words).tensor());
      case "sequence" ->
          Value.sequence(Stream.generate(() -> readValue(words)).limit(words.nextInt()).toList());
      default -> throw new AssertionError("Unknown kind of value");
    };
  }

  private static Value readValue(Scanner words) {
    return switch (readInput(words)) {
      case TensorView view -> Tensor.copyOf(view);
      case Value value -> value;
    };
  }

  private static TensorView readTensor(Scanner words) {
    DType dtype = DType.valueOf(words.next().toUpperCase(Locale.ROOT));
    long[] shape = LongStream.generate(words::nextLong).limit(words.nextInt()).toArray();
    if (dtype != DType.STRING) {
      return TensorView.of(dtype, readBytes(words), shape);
    }
    long count = LongStream.of(shape).reduce(1, Math::multiplyExact);
    Stream<String> texts = Stream.generate(() -> new String(readBytes(words), UTF_8));
    return TensorView.of(texts.limit(count).toArray(String[]::new), shape);
  }

  private static byte[] readBytes(Scanner words) {
    return HexFormat.of().parseHex(words.next().substring(1));
  }

  private static void compare(Value wanted, Value got, double tolerance, String name) {
    assertEquals(wanted.kind(), got.kind(), name);
    assertEquals(wanted.size(), got.size(), name);
    switch (wanted.kind()) {
      case NONE -> {}
      case TENSOR -> compareTensors(wanted.tensor(), got.tensor(), tolerance, name);
      case MAP -> {
        compare(wanted.mapKeys(), got.mapKeys(), 0, name);
        compare(wanted.mapValues(), got.mapValues(), tolerance, name);
      }
      case SEQUENCE -> {
        for (int i = 0; i < wanted.size(); i++) {
          compare(wanted.items().get(i), got.items().get(i), tolerance, name);
        }
      }
    }
  }

  private static void compareTensors(Tensor wanted, Tensor got, double tolerance, String name) {
    assertEquals(wanted.dtype(), got.dtype(), name);
    assertArrayEquals(wanted.shape(), got.shape(), name);
    if (wanted.dtype() == DType.STRING) {
      assertArrayEquals(wanted.toStringArray(), got.toStringArray(), name);
    } else if (tolerance > 0 && wanted.dtype() == DType.FLOAT32) {
      float[] right = wanted.toFloatArray();
      float[] answer = got.toFloatArray();
      for (int i = 0; i < right.length; i++) {
        assertEquals(right[i], answer[i], tolerance * (1 + Math.abs(right[i])), name);
      }
    } else {
      assertArrayEquals(wanted.toByteArray(), got.toByteArray(), name);
    }
  }
}
