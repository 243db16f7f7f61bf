package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.nio.ByteOrder.BIG_ENDIAN;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Outputs that go to the caller's own buffers, segments and arrays. */
class DestinationsTest {
  /** Enough to be written in place. */
  private static final int LONG = 5000;

  @AutoClose private final Model affine = load("affine");

  private static RunOptions into(String output, TensorView view) {
    return RunOptions.builder().into(output, view).build();
  }

  private static Map<String, TensorView> x(float[] values) {
    return Map.of("x", TensorView.of(values, 1, values.length));
  }

  private static FloatBuffer direct(int length) {
    return ByteBuffer.allocateDirect(length * Float.BYTES).order(LITTLE_ENDIAN).asFloatBuffer();
  }

  private static float[] content(FloatBuffer buffer) {
    float[] values = new float[buffer.remaining()];
    buffer.get(buffer.position(), values);
    return values;
  }

  private static <T> T onAVirtualThread(Supplier<T> call) {
    return CompletableFuture.supplyAsync(call, Thread::startVirtualThread).join();
  }

  @ParameterizedTest
  @CsvSource({"5, 0", "5, 3", "5000, 0", "5000, 8", "5000, 3"})
  void aBufferIsWrittenInItsOrderFromItsPositionToItsLimit(int length, int offset) {
    int seed = 0;
    int bytes = length * Float.BYTES;
    for (ByteOrder order : List.of(BIG_ENDIAN, LITTLE_ENDIAN)) {
      for (ByteBuffer pool :
          List.of(ByteBuffer.allocate(bytes + 50), ByteBuffer.allocateDirect(bytes + 50))) {
        pool.order(order).position(offset).limit(offset + bytes);
        RunOptions options = into("y", TensorView.of(DType.FLOAT32, pool, 1, length));
        for (int way = 0; way < 3; way++) {
          float[] x = counting(++seed, length);
          switch (way) {
            case 0 -> affine.run(x(x), options).close();
            case 1 -> affine.submit(x(x), options).join().close();
            default -> onAVirtualThread(() -> affine.run(x(x), options)).close();
          }
          assertArrayEquals(affine(x), content(pool.asFloatBuffer()));
        }
        assertEquals(offset, pool.position());
        pool.clear();
        assertEquals(ByteBuffer.allocate(offset), pool.slice(0, offset));
        assertEquals(ByteBuffer.allocate(50 - offset), pool.slice(offset + bytes, 50 - offset));
      }
    }
  }

  @Test
  void aDirectBufferIsHandedToTheLibraryAsItIs() {
    FloatBuffer y = direct(LONG);
    try (Call call = new Call();
        Destinations into = Destinations.of(into("y", TensorView.of(y, 1, LONG)), call, false)) {
      assertEquals(MemorySegment.ofBuffer(y).address(), into.tensors.get("y").address());
    }
  }

  @Test
  void arraysTakeOutputsToo() {
    float[][] y = new float[2][2];
    var inputs = Map.of("x", TensorView.of(counting(1, 4), 2, 2));
    affine.run(inputs, into("y", TensorView.ofNested(y))).close();
    assertArrayEquals(new float[][] {{3, 5}, {7, 9}}, y);

    boolean[] mask = {true, false, false, true, true, false, true};
    float[] chosen = new float[7];
    boolean[] other = mask.clone();
    TensorView values = TensorView.of(counting(10, 7), 7);
    RunOptions both =
        RunOptions.builder()
            .into("y", TensorView.ofNested(chosen))
            .into("other", TensorView.of(other, 7))
            .build();
    try (Model where = load(vector("where"), options())) {
      where.run(Map.of("mask", TensorView.of(mask, 7), "a", values, "b", values), both).close();
    }
    assertArrayEquals(counting(10, 7), chosen);
    assertArrayEquals(new boolean[] {false, true, true, false, false, true, false}, other);
  }

  @Test
  void theResultsLeaveItOutAndSoOutliveItsArena() {
    float[] x = counting(1, LONG * 8);
    Outputs out;
    try (Model model = load("two_outputs");
        Arena arena = Arena.ofConfined()) {
      MemorySegment doubled = arena.allocate(JAVA_FLOAT, x.length);
      RunOptions options = into("doubled", TensorView.of(DType.FLOAT32, doubled, LONG, 8));
      out = model.run(Map.of("x", TensorView.of(x, LONG, 8)), options);
      assertEquals(2 * x[x.length - 1], doubled.getAtIndex(JAVA_FLOAT, x.length - 1));
    }
    try (out) {
      assertEquals(List.of("negated"), out.names());
      assertEquals(-1, out.tensor("negated").toFloatArray()[0]);
      assertInvalid("written to your own buffer", () -> out.tensor("doubled"));
    }
  }

  @Test
  void oneBufferMayBeTheInputAndTheOutput() {
    float[] x = counting(1, LONG);
    FloatBuffer buffer = direct(LONG).put(0, x);
    TensorView view = TensorView.of(buffer, 1, LONG);
    affine.run(Map.of("x", view), into("y", view)).close();
    affine.run(Map.of("x", view), into("y", view)).close();
    assertArrayEquals(affine(affine(x)), content(buffer));
  }

  @Test
  void aSlotWritesOnlyTheRowsThatItRuns() {
    try (Slot slot = affine.slot(Map.of("x", new long[] {2, LONG}))) {
      slot.input("x").copyFrom(TensorView.of(counting(1, 2 * LONG), 2, LONG));
      float[] wanted = counting(7, 2 * LONG);
      System.arraycopy(affine(counting(1, LONG)), 0, wanted, 0, LONG);
      for (FloatBuffer y : List.of(direct(2 * LONG), FloatBuffer.allocate(2 * LONG))) {
        RunOptions options = into("y", TensorView.of(y.put(0, counting(7, 2 * LONG)), 2, LONG));
        slot.runInto(1, options);
        assertArrayEquals(wanted, content(y));
        y.put(0, counting(7, 2 * LONG));
        slot.submit(1, options).join().close();
        assertArrayEquals(wanted, content(y));
      }
    }
  }

  @Test
  void aSequenceKeepsNoneOfTheBufferAndDoesNotStepForAWrongOne() {
    int rows = LONG / 4;
    var inputs = Map.of("x", TensorView.of(counting(1, LONG), rows, 4));
    FloatBuffer total = direct(LONG);
    RunOptions.Builder options = RunOptions.builder().outputs("next_total");
    try (Model model = load(vector("accumulator"), options().state("total", "next_total"));
        Sequence sequence = model.sequence()) {
      RunOptions right = options.into("next_total", TensorView.of(total, rows, 4)).build();
      sequence.run(inputs, right).close();
      total.put(0, new float[LONG]);
      RunOptions wrong = options.into("next_total", TensorView.of(total, 4, rows)).build();
      assertInvalid("buffer", () -> sequence.run(inputs, wrong));
      assertArrayEquals(new float[LONG], content(total));
      sequence.run(inputs, right).close();
      assertArrayEquals(new float[] {2, 4, 6}, Arrays.copyOf(content(total), 3));
    }
  }

  @Test
  void aConfinedArenaServesItsOwnThreadsRunsOnly() {
    float[] x = counting(1, LONG);
    Supplier<float[]> run =
        () -> {
          try (Arena arena = Arena.ofConfined()) {
            MemorySegment y = arena.allocate(JAVA_FLOAT, LONG);
            RunOptions options = into("y", TensorView.of(DType.FLOAT32, y, 1, LONG));
            assertInvalid("Arena.ofShared()", () -> affine.submit(x(x), options));
            affine.run(x(x), options).close();
            return y.toArray(JAVA_FLOAT);
          }
        };
    assertArrayEquals(affine(x), run.get());
    assertArrayEquals(affine(x), onAVirtualThread(run));
  }

  @Test
  void anArenaThatClosesFailsTheCallAndNothingElse() {
    var inputs = x(counting(1, LONG));
    Options.Builder batching = options().maxBatch(2).maxDelay(Duration.ofHours(1));
    try (Model model = load(file("affine"), batching)) {
      Arena arena = Arena.ofShared();
      MemorySegment y = arena.allocate(JAVA_FLOAT, LONG);
      RunOptions options = into("y", TensorView.of(DType.FLOAT32, y, 1, LONG));
      var waiting = model.submit(inputs, options);
      arena.close();
      assertAffine(counting(1, LONG), model.run(inputs));
      var failure = assertThrows(CompletionException.class, waiting::join);
      assertInstanceOf(IllegalStateException.class, failure.getCause());
      assertInvalid("has been closed", () -> model.run(inputs, options));
    }
  }

  @Test
  void aBufferThatCannotTakeTheOutputIsRefusedAndUnchanged() {
    FloatBuffer y = direct(8).put(0, counting(1, 8));
    assertInvalid("\"y\" is read-only", () -> into("y", TensorView.of(y.asReadOnlyBuffer(), 8)));
    assertInvalid("strings", () -> into("y", TensorView.of(new String[1], 1)));
    RunOptions.Builder first = RunOptions.builder().into("a", TensorView.of(y.slice(0, 5), 5));
    assertInvalid("overlap", () -> first.into("b", TensorView.of(y.slice(4, 4), 4)));
    first.into("b", TensorView.of(y.slice(5, 3), 3));

    assertInvalid("its buffer is", () -> affine.run(row(1), into("y", TensorView.of(y, 2, 4))));
    assertInvalid("int32", () -> affine.run(row(1), into("y", TensorView.of(new int[4], 1, 4))));
    assertInvalid("no output", () -> affine.run(row(1), into("z", TensorView.of(y, 2, 4))));
    affine.warmUp(x(new float[8]), into("y", TensorView.of(y, 1, 8)));
    assertArrayEquals(counting(1, 8), content(y));
  }
}
