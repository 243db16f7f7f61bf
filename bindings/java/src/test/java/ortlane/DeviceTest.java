package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static org.junit.jupiter.api.Assertions.*;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static ortlane.Fixture.*;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Device tensors and pipelines. On the CPU, the device is the host. */
class DeviceTest {
  private static final RunOptions ON_DEVICE = RunOptions.builder().keepOnDevice(true).build();

  @AutoClose private final Model model = load("affine");

  @Test
  void aDeviceResultFeedsTheNextCallWithoutADownload() {
    for (int seed = 0; seed < 10; seed++) {
      long before = model.stats().bytesDownloaded();
      try (Outputs first = model.run(row(seed), ON_DEVICE);
          Outputs second = model.submit(Map.of("x", first.tensor("y")), ON_DEVICE).join()) {
        assertEquals(before, model.stats().bytesDownloaded());
        assertEquals(GPU ? Location.cuda(0) : Location.CPU, second.tensor("y").location());
        try (Tensor host = second.tensor("y").toHost()) {
          assertArrayEquals(affine(affine(counting(seed, 4))), host.toFloatArray());
        }
      }
    }
    assertEquals(GPU, model.stats().graphReplays() > 0);
  }

  @Test
  void deviceMemoryIsNeverReadFromTheHost() {
    try (Model onCpu = load(file("affine"), options().device("cpu"));
        Tensor tensor = Tensor.wrap(4096, Location.cuda(1), DType.FLOAT32, 1, 4)) {
      assertEquals("float32 [1,4] on cuda:1", tensor.toString());
      assertEquals(4096, tensor.address());
      assertInvalid("toHost", tensor::segment);
      assertInvalid("toHost", tensor::toFloatArray);
      assertInvalid("toHost", () -> tensor.copyFrom(row(0).get("x")));
      assertInvalid("cuda:1", () -> onCpu.run(Map.of("x", tensor)));
    }
  }

  @Test
  void rawHostPointersAreReadAndWrittenInPlace() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment x = arena.allocateFrom(JAVA_FLOAT, counting(1, 4));
      MemorySegment y = arena.allocate(JAVA_FLOAT, 4);
      Tensor output = Tensor.wrap(y.address(), Location.CPU, DType.FLOAT32, 1, 4);
      Tensor input = Tensor.wrap(x.address(), Location.CPU, DType.FLOAT32, 1, 4);
      model.run(Map.of("x", input), RunOptions.builder().into("y", output).build()).close();
      assertArrayEquals(affine(counting(1, 4)), y.toArray(JAVA_FLOAT));
    }
  }

  @Test
  void rawDevicePointersFollowTheCallersStreams() {
    assumeTrue(GPU, "It needs a GPU, and ORTLANE_REQUIRE_GPU=1.");
    int length = 1 << 20;
    CallersStream producer = new CallersStream();
    CallersStream consumer = new CallersStream();
    long x = producer.allocate(length);
    long y = producer.allocate(length);
    Tensor input = Tensor.wrap(x, model.device(), DType.FLOAT32, 1, length);
    Tensor output = Tensor.wrap(y, model.device(), DType.FLOAT32, 1, length);
    var ordered = RunOptions.builder().stream(producer.handle).keepOnDevice(true);
    RunOptions kept = ordered.build();
    RunOptions into = ordered.into("y", output).build();
    for (int seed = 0; seed < 10; seed++) {
      float[] wanted = affine(counting(seed, length));
      producer.write(x, counting(seed, length));
      try (Outputs out = model.run(Map.of("x", input), kept)) {
        assertArrayEquals(
            wanted, consumer.read(out.tensor("y").addressOn(consumer.handle), length));
      }
      model.run(Map.of("x", input), into).close();
      assertArrayEquals(wanted, producer.read(y, length));
    }
    await("the stream has passed the mark", model.mark(producer.handle));
    assertEquals(0, model.stats().bytesUploaded() + model.stats().bytesDownloaded());
    assertTrue(model.stats().graphReplays() > 0);
  }

  @Test
  void aPipelineDownloadsOnlyItsLastOutputAndOutlivesItsModels() {
    int rows = 1 << 18; // 64 MiB pass between the two.
    float[] x = new float[rows * 4];
    float[] wanted = new float[rows];
    for (int i = 0; i < x.length; i++) {
      x[i] = i % 7;
      wanted[i / 4] += 16 * x[i] * x[i];
    }
    Pipeline both;
    try (Model encoder = load(vector("encoder"), options());
        Model head = load(vector("head"), options())) {
      both = Pipeline.of(encoder, head);
    }
    try (both) {
      assertArrayEquals(wanted, y(both.run(Map.of("x", TensorView.of(x, rows, 4)))));
      assertEquals(GPU ? rows * Float.BYTES : 0, both.stats().bytesDownloaded());
      assertEquals(List.of("hidden"), both.intermediates().stream().map(Port::name).toList());
    }
  }

  @Test
  void wiresJoinPortsOfDifferentNames() {
    try (Model encoder = load(vector("encoder"), options());
        Pipeline both =
            Pipeline.of(List.of(encoder, model), Options.builder().wire("1.x", "hidden").build())) {
      float[] y = y(both.run(row(2)));
      assertEquals(64, y.length);
      assertEquals(2 * 5 * 5 + 1, y[63]);
    }
  }
}
