package ortlane.bench;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.LongBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import ortlane.DType;
import ortlane.Model;
import ortlane.Options;
import ortlane.Ortlane;
import ortlane.Outputs;
import ortlane.RunOptions;
import ortlane.Slot;
import ortlane.Tensor;
import ortlane.TensorView;

/**
 * ortlane beside Microsoft's Java API on the CPU, both on the runtime in Microsoft's jar. Each gets
 * one thread, because idle pools spin and would slow the other side. The argument is the folder of
 * the benchmarks' models.
 */
final class AgainstMicrosoft {
  /** The noise of a median, when both sides spend nearly all their time in the same kernels. */
  private static final double MAX_RATIO = 1.05;

  /** Tensors that Microsoft's API has made once cost it nothing, while ortlane checks each call. */
  private static final double MAX_ADDED_TO_BARE_RUN_MICROSECONDS = 5;

  private static final long[] ONE_NODE_SHAPE = {1, 8};
  private static final int TOKENS = 32;
  private static final int SENTENCES = 5;
  private static final Options ONE_THREAD = Options.builder().device("cpu").threads(1).build();
  private static final OrtEnvironment ENVIRONMENT = OrtEnvironment.getEnvironment();

  private AgainstMicrosoft() {}

  public static void main(String[] arguments) throws Exception {
    String version = Ortlane.runtime().version();
    if (!version.equals(ENVIRONMENT.getVersion())) {
      throw new IllegalStateException("ortlane has another runtime: " + Ortlane.runtime());
    }
    System.out.println("# ONNX Runtime " + version + ", Java " + Runtime.version());
    boolean keepsUp = oneNode(Path.of(arguments[0], "one_node.onnx"));
    keepsUp &= oneNodeReused(Path.of(arguments[0], "one_node.onnx"));
    keepsUp &= minilm(Path.of(arguments[0], "minilm.onnx"));
    System.exit(keepsUp ? 0 : 1);
  }

  private static boolean oneNode(Path file) throws Exception {
    try (Model model = Model.load(file, ONE_THREAD);
        OrtSession session = open(file)) {
      Race.Way theirs =
          number -> {
            float[] x = new float[8];
            x[0] = number;
            try (var input =
                    OnnxTensor.createTensor(ENVIRONMENT, FloatBuffer.wrap(x), ONE_NODE_SHAPE);
                var out = session.run(Map.of("x", input))) {
              Race.expect(((OnnxTensor) out.get(0)).getFloatBuffer().get(0) == -number);
            }
          };
      return compare("one_node, arrays", 2000, 0, number -> CallCost.run(model, number), theirs);
    }
  }

  /** The fastest that Microsoft's API allows: tensors made once, on direct buffers. */
  private static boolean oneNodeReused(Path file) throws Exception {
    FloatBuffer theirX = directFloats(8);
    FloatBuffer theirY = directFloats(8);
    try (Model model = Model.load(file, ONE_THREAD);
        Slot slot = model.slot(Map.of("x", ONE_NODE_SHAPE));
        Tensor output = model.buffer(DType.FLOAT32, ONE_NODE_SHAPE);
        OrtSession session = open(file);
        var theirInput = OnnxTensor.createTensor(ENVIRONMENT, theirX, ONE_NODE_SHAPE);
        var theirOutput = OnnxTensor.createTensor(ENVIRONMENT, theirY, ONE_NODE_SHAPE)) {
      FloatBuffer x = slot.input("x").buffer().asFloatBuffer();
      FloatBuffer y = output.buffer().asFloatBuffer();
      RunOptions intoOutput = RunOptions.builder().into("y", output).build();
      var inputs = Map.of("x", theirInput);
      var outputs = Map.of("y", theirOutput);
      return compare(
          "one_node, reused buffers",
          2000,
          MAX_ADDED_TO_BARE_RUN_MICROSECONDS,
          number -> {
            x.put(0, number);
            slot.runInto(Slot.ALL_ROWS, intoOutput);
            Race.expect(y.get(0) == -number);
          },
          number -> {
            theirX.put(0, number);
            session.run(inputs, outputs).close();
            Race.expect(theirY.get(0) == -number);
          });
    }
  }

  private static boolean minilm(Path file) throws Exception {
    try (Model model = Model.load(file, ONE_THREAD);
        OrtSession session = open(file)) {
      Random random = new Random(0);
      long[][] sentences = new long[SENTENCES][];
      float[][] wanted = new float[SENTENCES][];
      for (int i = 0; i < SENTENCES; i++) {
        sentences[i] = random.longs(TOKENS, 1000, 30000).toArray();
        wanted[i] = embed(session, sentences[i]);
      }
      return compare(
          "minilm, 1 x 32 tokens",
          SENTENCES,
          0,
          number -> expectClose(embed(model, sentences[number - 1]), wanted[number - 1]),
          number -> expectClose(embed(session, sentences[number - 1]), wanted[number - 1]));
    }
  }

  private static float[] embed(Model model, long[] tokens) {
    var inputs =
        Map.of(
            "input_ids", TensorView.of(tokens, 1, TOKENS),
            "attention_mask", TensorView.of(filled(1), 1, TOKENS),
            "token_type_ids", TensorView.of(filled(0), 1, TOKENS));
    try (Outputs out = model.run(inputs)) {
      return out.tensor("last_hidden_state").toFloatArray();
    }
  }

  private static float[] embed(OrtSession session, long[] tokens) throws OrtException {
    try (var ids = row(tokens);
        var mask = row(filled(1));
        var types = row(filled(0));
        var out =
            session.run(
                Map.of("input_ids", ids, "attention_mask", mask, "token_type_ids", types))) {
      return ((OnnxTensor) out.get(0)).getFloatBuffer().array();
    }
  }

  private static boolean compare(
      String name, int calls, double allowedMicroseconds, Race.Way ours, Race.Way theirs)
      throws Exception {
    var times = new Race().add("ours", ours).add("theirs", theirs).run(calls);
    double ratio = times.get("ours") / times.get("theirs");
    System.out.printf(
        Locale.ROOT,
        "%-26s ortlane %9.2f us   Microsoft %9.2f us   ratio %.2f%n",
        name,
        times.get("ours"),
        times.get("theirs"),
        ratio);
    return ratio <= MAX_RATIO || times.get("ours") - times.get("theirs") <= allowedMicroseconds;
  }

  private static OrtSession open(Path file) throws OrtException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      return ENVIRONMENT.createSession(file.toString(), options);
    }
  }

  private static OnnxTensor row(long[] values) throws OrtException {
    return OnnxTensor.createTensor(ENVIRONMENT, LongBuffer.wrap(values), new long[] {1, TOKENS});
  }

  private static long[] filled(long value) {
    long[] values = new long[TOKENS];
    Arrays.fill(values, value);
    return values;
  }

  private static FloatBuffer directFloats(int count) {
    ByteBuffer bytes = ByteBuffer.allocateDirect(count * Float.BYTES);
    return bytes.order(ByteOrder.nativeOrder()).asFloatBuffer();
  }

  private static void expectClose(float[] got, float[] wanted) {
    Race.expect(got.length == wanted.length);
    for (int i = 0; i < got.length; i++) {
      Race.expect(Math.abs(got[i] - wanted[i]) <= 1e-4);
    }
  }
}
