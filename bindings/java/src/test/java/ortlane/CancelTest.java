package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CancelTest {
  /** The model adds 1 to x, once for each trip. */
  private static Map<String, TensorView> trips(long count) {
    return Map.of(
        "x", TensorView.of(counting(0, 8), 1, 8), "trips", TensorView.of(new long[] {count}));
  }

  private static void assertStops(Future<Outputs> call, CancelToken token) {
    assertThrows(TimeoutException.class, () -> call.get(100, TimeUnit.MILLISECONDS));
    assertFalse(token.isCancelled());
    token.cancel();
    assertTrue(token.isCancelled());
    Throwable cause = assertThrows(ExecutionException.class, call::get).getCause();
    assertEquals(ErrorCode.CANCELLED, assertInstanceOf(OrtlaneException.class, cause).code());
  }

  private static RunOptions with(CancelToken token) {
    return RunOptions.builder().cancel(token).build();
  }

  private static Future<Outputs> runForEver(Model model, CancelToken token, boolean virtual) {
    var task = new FutureTask<>(() -> model.run(trips(Long.MAX_VALUE), with(token)));
    (virtual ? Thread.ofVirtual() : Thread.ofPlatform()).start(task);
    return task;
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aTokenStopsCallsThatRunOrWaitForRoom(boolean virtual) {
    try (Model model = load(file("loop"), options().maxQueue(1))) {
      CancelToken running = new CancelToken();
      assertStops(runForEver(model, running, virtual), running);

      CancelToken submitted = new CancelToken();
      var future = model.submit(trips(Long.MAX_VALUE), with(submitted));
      CancelToken waiting = new CancelToken();
      assertStops(runForEver(model, waiting, virtual), waiting);
      assertStops(future, submitted);

      assertArrayEquals(counting(2, 8), y(model.run(trips(2))));
    }
  }
}
