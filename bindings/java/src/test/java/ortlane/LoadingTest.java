package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LoadingTest {
  @Test
  void theLibraryAcceptsTheBuildersSpellingOfEachType() {
    Options options =
        Options.builder()
            .device("cuda:1")
            .devices("cuda:0", "cuda:1")
            .provider("tensorrt")
            .providerLibrary(Path.of("plugin.so"))
            .builderLevel(5)
            .range("length", 1, 32, 64)
            .rewrite("all", true)
            .compile(false)
            .useTuning(false)
            .verify(1e-5)
            .trace(Path.of("trace.json"))
            .seed(-1)
            .providerOption("a=b", "c")
            .precision(Options.Precision.FP32)
            .graphs(Options.Graphs.WARMED)
            .lanes(2)
            .threads(3)
            .memoryLimit(1L << 33)
            .maxQueue(4)
            .whenFull(WhenFull.FAIL)
            .maxBatch(8)
            .maxDelay(Duration.ofMillis(2))
            .buckets(2, 8)
            .batchAxis("h", 1)
            .noBatchAxis("k")
            .assumeIndependentRows(true)
            .pad("length", 32, 64)
            .padValue("x", Double.NEGATIVE_INFINITY)
            .assumeExactPadding(true)
            .preprocess("x", Preprocessor.image(new double[] {1e-9}, new double[] {2}, true))
            .state("h", "next_h")
            .constant("rate", 16000)
            .wire("1.x", "0.y")
            .baseDir(Path.of("models"))
            .mapWeights(true)
            .directStorage(Options.DirectStorage.OFF)
            .cacheDir(Path.of("cache"))
            .cacheLimit(0)
            .dimension("batch", 4)
            .optimization(Options.Optimization.BASIC)
            .customOps(Path.of("ops.so"))
            .sessionConfig("a", "b")
            .build();
    try (Call call = new Call()) {
      assertDoesNotThrow(() -> options.encode(call));
    }
  }

  @Test
  void everyChoiceIsOneThatTheLibraryHas() {
    Options.Builder builder = Options.builder();
    List.of(Options.Precision.values()).forEach(builder::precision);
    List.of(Options.Graphs.values()).forEach(builder::graphs);
    List.of(Options.Optimization.values()).forEach(builder::optimization);
    List.of(Options.DirectStorage.values()).forEach(builder::directStorage);
    try (Call call = new Call()) {
      assertDoesNotThrow(() -> builder.build().encode(call));
    }
    assertInvalid("lanes", () -> load(file("affine"), options().lanes(-1)));
    assertFails(ErrorCode.INVALID_MODEL, "missing.onnx", () -> load("missing"));
  }

  @Test
  void constantsAndPreprocessorsReachTheModel() {
    try (Model model = load(vector("scaled"), options().constant("scale", 0.5))) {
      assertArrayEquals(new float[] {1, 1.5f, 2, 2.5f}, y(model.run(row(2))));
    }
    var image = Preprocessor.image(new double[] {0, 0, 1}, new double[] {0.5}, true);
    try (Model model = load(vector("image"), options().preprocess("x", image))) {
      var pixel = TensorView.of(DType.UINT8, new byte[] {0, 51, (byte) 255}, 1, 1, 1, 3);
      assertArrayEquals(new float[] {4, 0.8f, -4}, y(model.run(Map.of("x", pixel))), 1e-5f);
    }
    var resize = Resize.to(1, 2).fit(Resize.Fit.CROP).fill(51).fit(Resize.Fit.LETTERBOX);
    var boxed = Preprocessor.image(new double[] {0}, new double[] {1}, false, resize);
    try (Model model = load(vector("image"), options().preprocess("x", boxed))) {
      var black = TensorView.of(DType.UINT8, new byte[27], 1, 3, 3, 3);
      var planes = new float[] {0, 0.4f, 0, 0.4f, 0, 0.4f};
      assertArrayEquals(planes, y(model.run(Map.of("x", black))), 1e-5f);
    }
    var boxes = Boxes.of(Boxes.Layout.YOLOV5).scoreThreshold(1e-5).maxDetections(9).bestClass(true);
    assertInvalid("layout yolov5", () -> load(vector("image"), options().postprocess("y", boxes)));
    try (Model model =
        load(vector("planes"), options().preprocess("planes", Preprocessor.bitPlanes()))) {
      var names = model.inputs().stream().map(Port::name).toList();
      assertEquals(List.of("planes.masks", "planes.values"), names);
    }
  }

  @Test
  void aGpuThatIsNotThereIsAnExceptionAndNeverTheCpu() {
    var missing = options().device("cuda:99");
    var failure = assertThrows(OrtlaneException.class, () -> load(file("affine"), missing));
    assertEquals(ErrorCode.UNAVAILABLE, failure.code(), failure.getMessage());
  }

  @Test
  void pathsMayHoldAnyCharacter(@TempDir Path temporary) throws IOException {
    Path folder = Files.createDirectory(temporary.resolve("模型 モデル 🙂"));
    Path copy = Files.copy(file("external"), folder.resolve("한국어 🙂.onnx"));
    Files.copy(file("external").resolveSibling("external.data"), folder.resolve("external.data"));
    var x = Map.of("x", TensorView.of(counting(1, 64), 1, 64));
    Options inFolder = options().baseDir(folder).cacheDir(folder.resolve("キャッシュ 🙂")).build();
    try (Model plain = load("external");
        Model fromFile = Model.load(copy, inFolder);
        Model fromBytes = Model.load(Files.readAllBytes(copy), inFolder)) {
      assertArrayEquals(y(plain.run(x)), y(fromFile.run(x)));
      assertArrayEquals(y(plain.run(x)), y(fromBytes.run(x)));
    }
    assertFails(
        ErrorCode.INVALID_MODEL, "猫 🙂", () -> load(folder.resolve("猫 🙂.onnx"), options()));
  }

  @Test
  void progressIsHeardAndCanStopALoadOrThrow() {
    List<String> steps = new ArrayList<>();
    load(file("affine"), options().progress((step, done, total) -> steps.add(step))).close();
    assertEquals("opening", steps.getLast());
    assertFails(
        ErrorCode.CANCELLED,
        "",
        () -> load(file("affine"), options().progress((_, _, _) -> false)));
    Progress broken =
        (_, _, _) -> {
          throw new ArithmeticException();
        };
    assertThrows(ArithmeticException.class, () -> load(file("affine"), options().progress(broken)));
  }

  @Test
  void aVirtualThreadLeavesItsLoadToAPlatformThread() throws Exception {
    Progress onPlatformThread = (_, _, _) -> !Thread.currentThread().isVirtual();
    var task = new FutureTask<>(() -> load(file("affine"), options().progress(onPlatformThread)));
    Thread.startVirtualThread(task);
    try (Model model = task.get()) {
      assertAffine(counting(1, 4), model.run(row(1)));
    }
  }

  @Test
  void aModelDescribesItself() {
    try (Model model = load("map_input")) {
      Port counts = model.inputs().getFirst();
      assertEquals(
          List.of(Value.Kind.MAP, DType.STRING, DType.FLOAT32),
          List.of(counts.kind(), counts.keyDtype(), counts.dtype()));
      assertEquals("ortlane tests", model.metadata().producer());
      assertEquals(Map.of("colour", "green"), model.metadata().custom());
    }
    try (Model model = load("overridable")) {
      var shape = Optional.of(List.of(new Port.Dimension(-1, "N")));
      assertEquals(
          new Port(
              "y",
              "tensor(float)",
              "float32 [N]",
              Value.Kind.TENSOR,
              DType.FLOAT32,
              DType.UNDEFINED,
              shape,
              false),
          model.outputs().getFirst());
      assertTrue(model.overridableInitializers().getFirst().optional());
    }
  }

  @Test
  void statsAndTheReportFollowWhatRan() throws ReflectiveOperationException {
    try (Model model = load("two_outputs")) {
      RunOptions doubled = RunOptions.builder().outputs("doubled").build();
      model.warmUpShapes(Map.of("x", new long[] {1, 8}), doubled);
      try (Outputs out = model.run(Map.of("x", TensorView.of(counting(1, 8), 1, 8)), doubled)) {
        assertEquals(List.of("doubled"), out.names());
        assertInvalid("negated", () -> out.tensor("negated"));
      }
      Stats stats = model.stats();
      assertEquals(1, stats.requests());
      assertEquals(1, GPU ? stats.graphReplays() : stats.eagerRuns());
      for (var getter : Stats.class.getDeclaredMethods()) {
        if (getter.getReturnType() == long.class) {
          String name = getter.getName().replaceAll("([A-Z])", "_$1").toLowerCase();
          assertEquals(stats.items().get(name), getter.invoke(stats), name);
        }
      }
      assertTrue(model.report().text().contains(Ortlane.runtime().version()));
      assertTrue(model.report().json().contains("\"" + model.device() + "\""));
      model.trim(true);
      assertEquals(0, model.stats().plans());
      assertTrue(Ortlane.version().matches("\\d+\\.\\d+\\.\\d+"));
    }
  }
}
