package ortlane;

import static org.junit.jupiter.api.Assertions.*;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs {@link Scenarios}. A race at exit may need {@code -Dortlane.repeats=100} to show. */
class ProcessTest {
  private static final int REPEATS = Integer.getInteger("ortlane.repeats", 1);

  @TempDir Path folder;
  @TempDir Path temporary;

  @ParameterizedTest
  @CsvSource({"loading, return", "loading, exit", "queued, return", "queued, exit"})
  void exitingWhileOtherThreadsWorkIsClean(String scenario, String ending) throws Exception {
    for (int repeat = 0; repeat < REPEATS; repeat++) {
      assertEndsCleanly(scenario, ending, repeat % 25);
    }
  }

  @ParameterizedTest
  @CsvSource({"running, return", "running, exit", "slow-load, exit"})
  void theExitWaitsForACallInFlight(String scenario, String ending) throws Exception {
    assertEndsCleanly(scenario, ending, 0);
    byte[] proof = Files.readAllBytes(folder.resolve("proof"));
    assertFalse(Arrays.equals(new byte[proof.length], proof));
  }

  @ParameterizedTest
  @CsvSource({"hook", "progress", "retry"})
  void anUnusualStartOrEndIsClean(String scenario) throws Exception {
    assertEndsCleanly(scenario, "return", 0);
  }

  @Test
  @EnabledOnOs(OS.WINDOWS)
  void theNextProcessRemovesTheLibrariesThatOneLeaves() throws Exception {
    assertEndsCleanly("progress", "return", 0);
    assertEndsCleanly("progress", "return", 0);
  }

  private void assertEndsCleanly(String scenario, String ending, int delayMillis) throws Exception {
    Path log = folder.resolve("log");
    Process jvm =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--enable-native-access=ALL-UNNAMED",
                "-XX:TieredStopAtLevel=1",
                "-Xlog:os+thread=off", // This and the next hide the JVM's warnings about Wine.
                "-XX:-PrintWarnings",
                "-XX:ErrorFile=" + folder.resolve("crash"),
                "-Djava.io.tmpdir=" + temporary,
                "-Dortlane.build=" + Fixture.BUILD,
                "-cp",
                System.getProperty("java.class.path"),
                Scenarios.class.getName(),
                scenario,
                ending,
                Integer.toString(delayMillis),
                folder.resolve("proof").toString())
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
      assertEquals(Library.WINDOWS ? 1 : 0, left.count());
    }
  }
}
