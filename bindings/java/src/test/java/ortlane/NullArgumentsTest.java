package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.lang.foreign.MemorySegment;
import java.lang.reflect.Array;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Parameter;
import java.nio.FloatBuffer;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Finds every public method by reflection, so that a new one cannot leave out its checks. */
class NullArgumentsTest {
  /** Their documentation says what null means. */
  private static final Set<String> TAKING_NULL =
      Set.of(
          "ortlane.Ortlane.logTo",
          "ortlane.Options$Builder.progress",
          "ortlane.RunOptions$Builder.cancel",
          "ortlane.RunOptions$Builder.whenFull");

  @AutoClose
  private final Model model = load(vector("accumulator"), options().state("total", "next_total"));

  @AutoClose private final Sequence sequence = model.sequence();
  @AutoClose private final Outputs outputs = sequence.run(row(0));

  /** The first that is of a parameter's type is its argument, and likewise for a receiver. */
  private final List<Object> samples =
      List.of(
          "x",
          float[][].class,
          model,
          sequence,
          outputs,
          outputs.tensor("y"),
          model.slot(Map.of("x", new long[] {1, 4}, "total", new long[] {1, 4})),
          TensorView.of(new float[1]),
          Options.DEFAULT,
          Options.builder(),
          RunOptions.DEFAULT,
          RunOptions.builder(),
          Location.CPU,
          Preprocessor.bitPlanes(),
          Resize.to(1, 1),
          Boxes.of(Boxes.Layout.YOLOV8),
          (Progress) (step, done, total) -> true,
          Duration.ofSeconds(1),
          file("affine"),
          FloatBuffer.allocate(1),
          MemorySegment.ofArray(new float[1]));

  @Test
  void eachPublicMethodNamesANullArgumentAndANullInsideOne() throws Exception {
    int tried = 0;
    for (Method method : publicMethods()) {
      Parameter[] parameters = method.getParameters();
      for (int index = 0; index < parameters.length; index++) {
        Class<?> type = parameters[index].getType();
        String name = parameters[index].getName();
        if (type.isPrimitive()) {
          continue;
        }
        assertRefused(method, index, null, name);
        tried++;
        if (type == Map.class) {
          assertRefused(method, index, Collections.singletonMap("x", null), name + "[\"x\"]");
          assertRefused(
              method, index, Collections.singletonMap(null, null), name + " has a key that");
        } else if (type == List.class) {
          assertRefused(method, index, Collections.singletonList(null), name + "[0]");
        } else if (parameters[index].isVarArgs() && !type.componentType().isPrimitive()) {
          assertRefused(method, index, Array.newInstance(type.componentType(), 1), name + "[0]");
        }
      }
    }
    assertTrue(tried > 100, tried + " arguments");
    // The refusals have left the queue and the state as they were.
    assertEquals(0, model.stats().failedRequests());
    assertArrayEquals(new float[] {0, 4, 8, 12}, y(sequence.run(row(0))));
  }

  @Test
  void aLocationNamesANullKind() {
    var refusal = assertThrows(NullPointerException.class, () -> new Location(null, 0));
    assertEquals("The argument kind is null.", refusal.getMessage());
  }

  @Test
  void nullTakesBackAnOptionalSetting() {
    CancelToken cancelled = new CancelToken();
    cancelled.cancel();
    RunOptions none = RunOptions.builder().cancel(cancelled).cancel(null).whenFull(null).build();
    Options.Builder silent = options().progress((step, done, total) -> false).progress(null);
    try (Model affine = load(file("affine"), silent)) {
      assertAffine(counting(1, 4), affine.run(row(1), none));
    }
  }

  private void assertRefused(Method method, int index, Object argument, String name) {
    Object[] arguments = Arrays.stream(method.getParameterTypes()).map(this::sample).toArray();
    arguments[index] = argument;
    Object receiver =
        Modifier.isStatic(method.getModifiers()) ? null : sample(method.getDeclaringClass());
    Throwable refusal =
        assertThrows(
                InvocationTargetException.class,
                () -> method.invoke(receiver, arguments),
                method + ": " + name)
            .getCause();
    assertInstanceOf(NullPointerException.class, refusal, method + ": " + refusal);
    assertEquals("The argument " + name + " is null.", refusal.getMessage(), method.toString());
  }

  private Object sample(Class<?> type) {
    if (type.isPrimitive()) {
      return Array.get(Array.newInstance(type, 1), 0);
    } else if (type.isArray() || type == Object.class) {
      return Array.newInstance(type.isArray() ? type.componentType() : float.class, 0);
    } else if (type.isEnum()) {
      return type == DType.class ? DType.FLOAT32 : type.getEnumConstants()[0];
    }
    return Stream.concat(samples.stream(), Stream.of(Map.of(), List.of()))
        .filter(type::isInstance)
        .findFirst()
        .orElseThrow(() -> new AssertionError("Add a sample of " + type));
  }

  /** Without callbacks, and those that the compiler writes for records and enums. */
  private static List<Method> publicMethods() throws Exception {
    List<Method> methods = new ArrayList<>();
    for (String name : classNames()) {
      Class<?> type = Class.forName(name, false, Model.class.getClassLoader());
      for (Method method : type.getDeclaredMethods()) {
        if (isPublic(type)
            && !type.isInterface()
            && Modifier.isPublic(method.getModifiers())
            && !Set.of("equals", "valueOf").contains(method.getName())
            && !TAKING_NULL.contains(name + "." + method.getName())) {
          methods.add(method);
        }
      }
    }
    return methods;
  }

  private static boolean isPublic(Class<?> type) {
    return type == null
        || Modifier.isPublic(type.getModifiers()) && isPublic(type.getEnclosingClass());
  }

  private static List<String> classNames() throws Exception {
    Path source = Path.of(Model.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    try (FileSystem jar = Files.isDirectory(source) ? null : FileSystems.newFileSystem(source);
        Stream<Path> files =
            Files.list(jar == null ? source.resolve("ortlane") : jar.getPath("ortlane"))) {
      return files
          .map(file -> file.getFileName().toString())
          .filter(file -> file.endsWith(".class"))
          .map(file -> "ortlane." + file.replace(".class", ""))
          .toList();
    }
  }
}
