package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.WeakReference;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** No order of closing, collecting and using can harm the JVM. */
class LifetimeTest {
  private static final int LARGE = 1 << 18;

  @AutoClose private final Model model = load("affine");

  private Outputs run(float[] x) {
    return model.run(Map.of("x", TensorView.of(x, 1, x.length)));
  }

  /** Reuses whatever memory has been freed. */
  private void churn(int length) {
    for (int seed = 100; seed < 110; seed++) {
      run(counting(seed, length)).close();
    }
  }

  @Test
  void aResultOutlivesItsModelAndASharedValueItsResult() {
    Outputs out = model.run(row(1));
    model.close();
    model.close();
    Tensor borrowed = out.tensor("y");
    Tensor kept = borrowed.share();
    assertAffine(counting(1, 4), out);
    out.close();
    assertArrayEquals(affine(counting(1, 4)), kept.toFloatArray());
    assertFails(ErrorCode.CLOSED, "result", borrowed::toFloatArray);
    assertFails(ErrorCode.CLOSED, "result", borrowed::segment);
    assertFails(ErrorCode.CLOSED, "result", out::names);
    assertFails(ErrorCode.CLOSED, "closed", () -> model.run(row(2)));
    assertEquals("x", model.inputs().getFirst().name());
    assertEquals(2, model.stats().requests());
  }

  @Test
  void anInputThatIsAlsoAnOutputDoesNotPointAtTheCallersMemory() {
    float[] x = counting(1, LARGE);
    Outputs out;
    try (Model passthrough = load("passthrough");
        Arena arena = Arena.ofConfined()) {
      var view = TensorView.of(DType.FLOAT32, arena.allocateFrom(JAVA_FLOAT, x), LARGE);
      out = passthrough.run(Map.of("x", view, "unused", view));
    }
    churn(LARGE);
    assertArrayEquals(x, out.tensor("x").toFloatArray());
  }

  @Test
  void aClosedTensorCannotBeFedOrWritten() {
    Tensor buffer = model.buffer(DType.FLOAT32, 1, 4);
    RunOptions into = RunOptions.builder().into("y", buffer).build();
    buffer.close();
    buffer.close();
    assertFails(ErrorCode.CLOSED, "value", () -> model.run(Map.of("x", buffer)));
    assertFails(ErrorCode.CLOSED, "value", () -> model.submit(row(1), into));
    assertFails(ErrorCode.CLOSED, "value", () -> buffer.copyFrom(row(1).get("x")));
    assertFails(ErrorCode.CLOSED, "value", buffer::address);
  }

  @Test
  void closingALargeResultFreesItAndRevokesItsViews() {
    Outputs out = run(counting(1, LARGE));
    MemorySegment segment = out.tensor("y").segment();
    FloatBuffer buffer = out.tensor("y").buffer().asFloatBuffer();
    out.close();
    assertThrows(IllegalStateException.class, () -> segment.get(JAVA_FLOAT, 0));
    assertThrows(IllegalStateException.class, () -> buffer.get(0));
  }

  @Test
  void theViewOfASmallResultKeepsItsMemoryAfterClose() {
    Outputs out = run(counting(1, 4));
    MemorySegment segment = out.tensor("y").segment();
    out.close();
    churn(4);
    assertArrayEquals(affine(counting(1, 4)), segment.toArray(JAVA_FLOAT));
  }

  @ParameterizedTest
  @ValueSource(ints = {4, LARGE})
  void aBufferKeepsItsOwnerFromTheCollector(int length) {
    Tensor y = run(counting(1, length)).tensor("y");
    var tensor = new WeakReference<>(y);
    var handle = new WeakReference<>(y.owner);
    FloatBuffer buffer = y.buffer().asFloatBuffer();
    y = null;
    collectUntil("the tensor is collected", () -> tensor.refersTo(null));
    churn(length);
    assertFalse(handle.refersTo(null));
    assertEquals(FloatBuffer.wrap(affine(counting(1, length))), buffer);
    buffer = null;
    collectUntil("the memory's owner is collected", () -> handle.refersTo(null));
  }

  @Test
  void theCleanerFreesResultsThatAreNeverClosed() {
    RunOptions onDevice = RunOptions.builder().keepOnDevice(true).build();
    model.warmUp(row(0), onDevice);
    List<Outputs> forgotten = new ArrayList<>();
    long before = model.stats().deviceBytes();
    for (int seed = 0; seed < 100_000; seed++) {
      forgotten.add(model.run(row(seed), onDevice));
    }
    long held = model.stats().deviceBytes() - before;
    assertTrue(held >= 100_000 * 16, "They hold " + held + " bytes.");
    forgotten.clear();
    collectUntil(
        "the results are freed",
        () -> {
          model.trim();
          return model.stats().deviceBytes() - before < held / 4;
        });
  }

  @Test
  void requestsFinishAfterTheirModelAndSlotAreGone() {
    List<CompletableFuture<Outputs>> futures = new ArrayList<>();
    for (int seed = 0; seed < 10; seed++) {
      futures.add(load("affine").submit(row(seed)));
      try (Slot slot = load("affine").slot(Map.of("x", new long[] {1, 4}))) {
        slot.input("x").copyFrom(row(seed).get("x"));
        futures.add(slot.submit());
      }
      System.gc();
    }
    for (int i = 0; i < futures.size(); i++) {
      assertAffine(counting(i / 2, 4), futures.get(i).join());
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void closingAModelUnderEightCallersFailsThemAsClosed(boolean virtual) throws Exception {
    try (ExecutorService threads =
        virtual ? Executors.newVirtualThreadPerTaskExecutor() : Executors.newCachedThreadPool()) {
      List<Future<?>> callers = new ArrayList<>();
      for (int caller = 0; caller < 8; caller++) {
        callers.add(threads.submit(() -> assertFails(ErrorCode.CLOSED, "", this::runForEver)));
      }
      await("the callers are busy", () -> model.stats().requests() > 200);
      callers.add(threads.submit(model::close));
      model.close();
      for (Future<?> caller : callers) {
        caller.get();
      }
    }
  }

  private void runForEver() {
    for (int seed = 0; ; seed = (seed + 1) % 1000) {
      assertAffine(counting(seed, 4), model.run(row(seed)));
    }
  }

  @Test
  void closingAnInputUnderARunGivesTheRightAnswerOrAnException() throws Exception {
    float[] x = counting(1, LARGE);
    var input = new AtomicReference<Input>(TensorView.of(x, 1, LARGE));
    IntConsumer replaceAndClose =
        round -> {
          Tensor tensor = Tensor.copyOf(TensorView.of(x, 1, LARGE));
          Arena arena = Arena.ofShared();
          MemorySegment own = arena.allocateFrom(JAVA_FLOAT, x);
          input.set(
              switch (round % 3) {
                case 0 -> tensor;
                case 1 -> TensorView.of(DType.FLOAT32, tensor.segment(), 1, LARGE);
                default -> TensorView.of(DType.FLOAT32, own, 1, LARGE);
              });
          long started = model.stats().requests();
          await("a run has it", () -> model.stats().requests() > started + 1);
          tensor.close();
          await("the arena is let go", () -> tryClose(arena));
        };
    var closer = CompletableFuture.runAsync(() -> IntStream.range(0, 30).forEach(replaceAndClose));
    while (!closer.isDone()) {
      try {
        assertAffine(x, model.run(Map.of("x", input.get())));
      } catch (OrtlaneException closed) {
        assertEquals(ErrorCode.CLOSED, closed.code());
      } catch (IllegalStateException closedArena) {
        assertTrue(closedArena.getMessage().contains("closed"));
      }
    }
    closer.get();
  }

  private static boolean tryClose(Arena arena) {
    try {
      arena.close();
      return true;
    } catch (IllegalStateException inUse) {
      return false;
    }
  }
}
