import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import ortlane.Model;
import ortlane.Outputs;
import ortlane.TensorView;

/** Loads a model and runs it once. The argument is the folder of the example models. */
class FirstRun {
  public static void main(String[] arguments) {
    float[] x = {1, 2, 3, 4};
    try (Model model = Model.load(Path.of(arguments[0], "affine.onnx"));
        Outputs out = model.run(Map.of("x", TensorView.of(x, 1, 4)))) {
      float[] y = out.tensor("y").toFloatArray();
      System.out.println("On " + model.device() + ", 2x + 1 = " + Arrays.toString(y));
      if (!Arrays.equals(y, new float[] {3, 5, 7, 9})) {
        throw new AssertionError("The answer is wrong.");
      }
    }
  }
}
