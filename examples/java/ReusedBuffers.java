import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Map;
import ortlane.DType;
import ortlane.Model;
import ortlane.RunOptions;
import ortlane.Slot;
import ortlane.Tensor;

/**
 * Fills one input buffer and reads one output buffer in place, call after call. On a GPU both are
 * pinned. The argument is the folder of the example models.
 */
class ReusedBuffers {
  private static final int ROWS = 16;
  private static final int CALLS = 100;

  public static void main(String[] arguments) {
    try (Model model = Model.load(Path.of(arguments[0], "affine.onnx"));
        Slot slot = model.slot(Map.of("x", new long[] {ROWS, 4}));
        Tensor output = model.buffer(DType.FLOAT32, ROWS, 4)) {
      FloatBuffer x = slot.input("x").buffer().asFloatBuffer();
      FloatBuffer y = output.buffer().asFloatBuffer();
      RunOptions intoOutput = RunOptions.builder().into("y", output).build();

      for (int call = 0; call < CALLS; call++) {
        for (int i = 0; i < x.capacity(); i++) {
          x.put(i, call + i);
        }
        slot.runInto(ROWS, intoOutput);
        for (int i = 0; i < y.capacity(); i++) {
          if (y.get(i) != 2 * (call + i) + 1) {
            throw new AssertionError("The answer of call " + call + " is wrong.");
          }
        }
      }
      System.out.printf(
          "On %s, %d calls shared two buffers. %d replayed a graph.%n",
          model.device(), CALLS, model.stats().graphReplays());
    }
  }
}
