import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import ortlane.Model;
import ortlane.Outputs;
import ortlane.RunOptions;
import ortlane.TensorView;

/**
 * Passes nested arrays, and has a result written to a direct buffer. The argument is the folder of
 * the example models.
 */
class OwnMemory {
  public static void main(String[] arguments) {
    try (Model model = Model.load(Path.of(arguments[0], "affine.onnx"))) {
      float[][] x = {{1, 2, 3, 4}, {5, 6, 7, 8}};
      float[][] y;
      try (Outputs out = model.run(Map.of("x", TensorView.ofNested(x)))) {
        y = out.tensor("y").toNestedArray(float[][].class);
      }

      FloatBuffer mine =
          ByteBuffer.allocateDirect(8 * Float.BYTES).order(ByteOrder.nativeOrder()).asFloatBuffer();
      RunOptions intoMine = RunOptions.builder().into("y", TensorView.of(mine, 2, 4)).build();
      model.run(Map.of("x", TensorView.ofNested(x)), intoMine).close();

      System.out.println("2x + 1 = " + Arrays.deepToString(y));
      if (!Arrays.deepEquals(y, new float[][] {{3, 5, 7, 9}, {11, 13, 15, 17}})
          || !mine.equals(FloatBuffer.wrap(new float[] {3, 5, 7, 9, 11, 13, 15, 17}))) {
        throw new AssertionError("An answer is wrong.");
      }
    }
  }
}
