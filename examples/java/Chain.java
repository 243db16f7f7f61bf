import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import ortlane.Model;
import ortlane.Outputs;
import ortlane.Pipeline;
import ortlane.RunOptions;
import ortlane.Tensor;
import ortlane.TensorView;

/**
 * Feeds one model from another without leaving the device: by hand, then as a pipeline. The
 * argument is the folder of the example models.
 */
class Chain {
  public static void main(String[] arguments) {
    var inputs = Map.of("x", TensorView.of(new float[] {1, 2, 3, 4, 0, 0, 1, 1}, 2, 4));
    try (Model encoder = Model.load(Path.of(arguments[0], "encoder.onnx"));
        Model head = Model.load(Path.of(arguments[0], "head.onnx"))) {
      if ("1".equals(System.getenv("ORTLANE_REQUIRE_GPU")) && encoder.device().onHost()) {
        throw new AssertionError("A GPU is required, but:\n" + encoder.report());
      }

      RunOptions onDevice = RunOptions.builder().keepOnDevice(true).build();
      try (Outputs hidden = encoder.run(inputs, onDevice);
          Outputs out = head.run(hidden.asMap())) {
        check("By hand", out.tensor("y"), encoder, head);
      }

      try (Pipeline both = Pipeline.of(encoder, head);
          Outputs out = both.run(inputs)) {
        check("As a pipeline", out.tensor("y"), both);
      }
    }
  }

  private static void check(String how, Tensor y, Model... models) {
    long downloaded = Arrays.stream(models).mapToLong(m -> m.stats().bytesDownloaded()).sum();
    System.out.printf(
        "%s on %s: y = %s, and %d bytes were downloaded.%n",
        how, models[0].device(), Arrays.toString(y.toFloatArray()), downloaded);
    if (!Arrays.equals(y.toFloatArray(), new float[] {480, 32})) {
      throw new AssertionError("The answer is wrong.");
    }
    if (downloaded != (models[0].device().onHost() ? 0 : y.sizeBytes())) {
      throw new AssertionError("Only y should have left the device.");
    }
  }
}
