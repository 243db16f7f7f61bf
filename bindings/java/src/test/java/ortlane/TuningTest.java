package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TuningTest {
  private static final Duration AMPLE = Duration.ofMinutes(10);

  @TempDir Path cache;

  private Model affineModel() {
    return load(file("affine"), options().cacheDir(cache).rewrite("all", false).maxBatch(1));
  }

  @Test
  void trialsRunFromTheJarsLibraryAndALaterLoadIsTuned() {
    try (Model model = affineModel()) {
      Tuning tuning = model.tune(row(1));
      assertTrue(tuning.text().matches("(?s).*\\d  lanes=.*"), tuning.text());
      assertTrue(model.report().json().contains(tuning.json()));
      assertEquals("defaults", tuning.report().trials().getFirst().settings());
      assertEquals(tuning.report(), model.report().tuning());
      assertAffine(counting(2, 4), model.run(row(2)));
    }
    try (Model later = affineModel()) {
      assertTrue(later.report().text().contains("on x [1,4]"), later.report().text());
    }
  }

  @Test
  void whatTheCallbackThrowsEndsTheSearch() {
    Map<String, long[]> shapes = Map.of("x", new long[] {1, 4});
    Progress failing =
        (candidate, done, total) -> {
          throw new ArithmeticException(candidate);
        };
    try (Model model = affineModel()) {
      var thrown =
          assertThrows(ArithmeticException.class, () -> model.tuneShapes(shapes, AMPLE, failing));
      assertEquals("defaults", thrown.getMessage());
      assertInvalid("budget", () -> model.tuneShapes(shapes, Duration.ZERO, failing));
    }
  }
}
