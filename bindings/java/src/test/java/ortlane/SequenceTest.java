package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class SequenceTest {
  /** y is twice the sum of every x so far. */
  @AutoClose
  private final Model model = load(vector("accumulator"), options().state("total", "next_total"));

  private static Map<String, TensorView> add(float amount) {
    return Map.of("x", TensorView.of(new float[] {amount, 0, 0, 0}, 1, 4));
  }

  private static float total(Outputs outputs) {
    return y(outputs)[0] / 2;
  }

  @Test
  void twoSequencesKeepTheirOwnStateOnTheDeviceAndOneIsReset() {
    try (Sequence ones = model.sequence();
        Sequence tens = model.sequence()) {
      for (int step = 1; step <= 10; step++) {
        assertEquals(step, total(ones.run(add(1))));
        assertEquals(10 * step, total(tens.run(add(10))));
      }
      assertEquals(GPU ? 20 * 4 * Float.BYTES : 0, model.stats().bytesDownloaded());
      ones.reset();
      assertEquals(1, total(ones.run(add(1))));
      assertEquals(110, total(tens.run(add(10))));
      assertEquals(2, model.stats().sequences());
    }
    assertEquals(0, model.stats().sequences());
  }

  @Test
  void stateCanBeSavedRestoredAndForked() {
    try (Sequence first = model.sequence()) {
      first.run(add(5)).close();
      try (Outputs saved = first.state();
          Sequence fork = first.fork();
          Sequence restored = model.sequence(saved.asMap())) {
        assertEquals(6, total(first.run(add(1))));
        assertEquals(7, total(fork.run(add(2))));
        assertEquals(8, total(restored.run(add(3))));
        first.reset(saved.asMap());
        assertEquals(9, total(first.run(add(4))));
      }
    }
  }

  @Test
  void submittedStepsKeepTheirOrderAndCloseWaitsForThem() {
    Sequence sequence = model.sequence();
    var steps = IntStream.rangeClosed(1, 50).mapToObj(n -> sequence.submit(add(n))).toList();
    sequence.close();
    sequence.close();
    for (int n = 1; n <= steps.size(); n++) {
      assertEquals(n * (n + 1) / 2, total(steps.get(n - 1).join()));
    }
    assertFails(ErrorCode.CLOSED, "sequence", () -> sequence.run(add(1)));
    assertFails(ErrorCode.CLOSED, "sequence", () -> model.runSequences(List.of(sequence), add(1)));
  }

  @Test
  void oneCallStepsManySequences() {
    try (Sequence first = model.sequence();
        Sequence second = model.sequence()) {
      second.run(add(100)).close();
      var rows = Map.of("x", TensorView.of(new float[] {1, 0, 0, 0, 2, 0, 0, 0}, 2, 4));
      assertArrayEquals(
          new float[] {202, 0, 0, 0, 4, 0, 0, 0},
          y(model.runSequences(List.of(second, first), rows)));
      assertEquals(2, total(first.run(add(0))));
    }
  }

  @Test
  void stateMayChangeItsShape() {
    try (Model append = load(file("append"), options().state("past", "present"));
        Sequence sequence =
            append.sequence(Map.of("past", TensorView.of(new float[0], 1, 2, 0, 4)))) {
      for (int step = 0; step < 3; step++) {
        sequence.run(Map.of("new", TensorView.of(counting(step, 8), 1, 2, 1, 4))).close();
      }
      try (Outputs state = sequence.state()) {
        assertArrayEquals(new long[] {1, 2, 3, 4}, state.tensor("past").shape());
        assertEquals(2 + 7, state.tensor("past").toFloatArray()[23]);
      }
    }
  }

  @Test
  void stateIsNotUpdatedInPlace() {
    RunOptions showState = RunOptions.builder().outputs("y").build();
    try (Model reverse = load(file("reverse"), options().state("x", "y"));
        Sequence sequence = reverse.sequence(Map.of("x", TensorView.of(counting(1, 3), 3)))) {
      for (int step = 0; step < 4; step++) {
        assertArrayEquals(new float[] {3, 2, 1}, y(sequence.run(Map.of(), showState)));
        assertArrayEquals(new float[] {1, 2, 3}, y(sequence.run(Map.of(), showState)));
      }
    }
  }

  @Test
  void theCleanerClosesForgottenSequences() {
    for (int i = 0; i < 100; i++) {
      model.sequence().run(add(i)).close();
    }
    collectUntil("they are closed", () -> model.stats().sequences() == 0);
  }
}
