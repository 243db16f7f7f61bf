package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.util.List;
import java.util.Map;
import java.util.ResourceBundle;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class ObservingTest {
  /** Keeps each message, and then fails. */
  private record Keeper(List<String> messages) implements System.Logger {
    @Override
    public String getName() {
      return "keeper";
    }

    @Override
    public boolean isLoggable(Level level) {
      return level.getSeverity() >= Level.INFO.getSeverity();
    }

    @Override
    public void log(Level level, ResourceBundle bundle, String message, Throwable thrown) {
      log(level, bundle, message);
    }

    @Override
    public void log(Level level, ResourceBundle bundle, String message, Object... parameters) {
      messages.add(message);
      throw new IllegalStateException("ours");
    }

    long count(String words) {
      return messages.stream().filter(message -> message.contains(words)).count();
    }
  }

  @Test
  void theLogReachesALoggerUntilItIsTakenAway() {
    Keeper keeper = new Keeper(new CopyOnWriteArrayList<>());
    Ortlane.logTo(keeper);
    try {
      load("two_outputs").close();
      await("the load is logged", () -> keeper.count("two_outputs") == 1);
      load("two_outputs").close();
    } finally {
      Ortlane.logTo(null);
    }
    assertEquals(2, keeper.count("two_outputs"));
    load("two_outputs").close();
    assertEquals(0, Function.LOG_TAKE.invoke());
  }

  @Test
  void statsHaveHistograms() {
    try (Model model = load("two_outputs")) {
      model.run(Map.of("x", TensorView.of(counting(1, 8), 1, 8))).close();
      Histogram queue = model.stats().histograms().get("queue_seconds");
      assertEquals(1, queue.count());
      assertEquals(1e-6, queue.bounds().getFirst());
      assertEquals(queue.bounds().size() + 1, queue.counts().size());
      assertTrue(queue.sum() > 0);
    }
  }
}
