package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import com.sun.management.ThreadMXBean;
import java.lang.management.BufferPoolMXBean;
import java.lang.management.ManagementFactory;
import java.nio.FloatBuffer;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class SlotTest {
  private static final int ROWS = 16;
  private static final int COLUMNS = 4096;
  private static final long BYTES = ROWS * COLUMNS * Float.BYTES;

  @AutoClose private final Model model = load("affine");
  private final Slot slot = model.slot(Map.of("x", new long[] {ROWS, COLUMNS}));

  @Test
  void itStartsAsZerosAndRunsOnlyTheRowsAskedFor() {
    assertEquals(Set.of("x"), slot.inputs().keySet());
    assertAffine(new float[ROWS * COLUMNS], slot.run());
    float[] x = counting(1, 3 * COLUMNS);
    slot.input("x").copyFrom(TensorView.of(x, 3, COLUMNS));
    assertAffine(x, slot.run(3));
    assertAffine(x, slot.submit(3).join());
    assertInvalid("rows", () -> slot.run(ROWS + 1));
    assertInvalid("\"z\"", () -> slot.input("z"));
  }

  @Test
  void aBufferCannotBeFilledPastItsEndOrFromAnotherType() {
    Tensor x = slot.input("x");
    float[] tooMany = new float[(ROWS + 1) * COLUMNS];
    assertInvalid("fewer", () -> x.copyFrom(TensorView.of(tooMany, ROWS + 1, COLUMNS)));
    assertInvalid("fewer", () -> x.copyFrom(TensorView.of(tooMany, 1, tooMany.length)));
    assertInvalid("fewer", () -> x.copyFrom(TensorView.of(new double[COLUMNS], 1, COLUMNS)));
  }

  @Test
  void withIntoItAllocatesNoTensorMemory() {
    Tensor output = model.buffer(DType.FLOAT32, ROWS, COLUMNS);
    RunOptions into = RunOptions.builder().into("y", output).build();
    FloatBuffer x = slot.input("x").buffer().asFloatBuffer();
    FloatBuffer y = output.buffer().asFloatBuffer();
    for (int call = 0; call < 20; call++) {
      slot.runInto(ROWS, into);
    }

    int calls = 200;
    Stats before = model.stats();
    long javaBefore = bytesAllocatedByJava();
    for (int call = 0; call < calls; call++) {
      x.put(call, call);
      try (Outputs out = slot.run(ROWS, into)) {
        assertEquals(2 * call + 1, y.get(call));
        assertEquals(output.address(), out.tensor("y").address());
      }
    }
    long perCall = (bytesAllocatedByJava() - javaBefore) / calls;
    assertTrue(perCall < BYTES / 50, perCall + " bytes a call");
    assertEquals(before.peakDeviceBytes(), model.stats().peakDeviceBytes());
    assertEquals(before.pinnedBytes(), model.stats().pinnedBytes());
    assertEquals(GPU, before.pinnedBytes() >= 2 * BYTES);
  }

  @Test
  void closingItWithSubmitsPendingLetsThemFinish() {
    float[] x = counting(1, ROWS * COLUMNS);
    FloatBuffer buffer = slot.input("x").buffer().asFloatBuffer().put(x);
    var futures = Stream.generate(slot::submit).limit(50).toList();
    slot.close();
    slot.close();
    assertThrows(IllegalStateException.class, () -> buffer.put(0, 0));
    assertFails(ErrorCode.CLOSED, "slot", slot::run);
    futures.forEach(future -> assertAffine(x, future.join()));
  }

  /** On the heap by this thread, and in direct buffers. */
  private static long bytesAllocatedByJava() {
    return ((ThreadMXBean) ManagementFactory.getThreadMXBean()).getCurrentThreadAllocatedBytes()
        + ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class).stream()
            .mapToLong(BufferPoolMXBean::getMemoryUsed)
            .sum();
  }
}
