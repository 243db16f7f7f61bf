package ortlane;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs {@link Scenarios}. A race at exit may need {@code -Dortlane.repeats=100} to show. */
class ProcessTest {
  private static final int REPEATS = Integer.getInteger("ortlane.repeats", 1);

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource({
    "loading, return",
    "loading, exit",
    "running, return",
    "running, exit",
    "queued, return",
    "queued, exit",
    "hook, return",
    "progress, exit",
    "retry, return"
  })
  void theJvmEndsCleanlyAndLeavesNoFiles(String scenario, String ending) throws Exception {
    Path temporary = Files.createDirectory(folder.resolve("tmp"));
    Path log = folder.resolve("log");
    for (int repeat = 0; repeat < REPEATS; repeat++) {
      Process jvm =
          new ProcessBuilder(
                  Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                  "--enable-native-access=ALL-UNNAMED",
                  "-XX:TieredStopAtLevel=1",
                  "-XX:ErrorFile=" + folder.resolve("crash"),
                  "-Djava.io.tmpdir=" + temporary,
                  "-Dortlane.build=" + Fixture.BUILD,
                  "-cp",
                  System.getProperty("java.class.path"),
                  Scenarios.class.getName(),
                  scenario,
                  ending,
                  Integer.toString(repeat % 25))
              .redirectErrorStream(true)
              .redirectOutput(log.toFile())
              .start();
      try {
        assertTrue(jvm.waitFor(120, TimeUnit.SECONDS), "It hangs.");
      } finally {
        jvm.destroyForcibly();
      }
      assertEquals("", Files.readString(log));
      assertEquals(0, jvm.exitValue());
      try (Stream<Path> left = Files.list(temporary)) {
        assertEquals(List.of(), left.toList());
      }
    }
  }
}
