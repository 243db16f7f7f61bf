package ortlane.bench;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import java.io.BufferedReader;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import ortlane.DType;
import ortlane.Model;
import ortlane.Options;
import ortlane.Outputs;
import ortlane.RunOptions;
import ortlane.Slot;
import ortlane.Tensor;
import ortlane.TensorView;

/**
 * What Java adds to a call from C++, on a model that does next to nothing. Arguments: the program
 * call_cost, one_node.onnx, and the device.
 */
final class CallCost {
  private static final double MAX_ADDED_MICROSECONDS = 3;

  private CallCost() {}

  public static void main(String[] arguments) throws Exception {
    Map<String, Double> cpp = fromCpp(arguments);
    boolean keepsUp = true;
    for (var java : fromJava(Path.of(arguments[1]), arguments[2]).entrySet()) {
      String path = java.getKey();
      double added = java.getValue() - cpp.get(path);
      System.out.printf(
          Locale.ROOT,
          "cpp %s %.2f%njava %s %.2f%n# Java adds %.2f us, of the %.0f allowed%n",
          path,
          cpp.get(path),
          path,
          java.getValue(),
          added,
          MAX_ADDED_MICROSECONDS);
      keepsUp &= added <= MAX_ADDED_MICROSECONDS;
    }
    System.exit(keepsUp ? 0 : 1);
  }

  private static Map<String, Double> fromCpp(String[] command) throws Exception {
    Process program =
        new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    Map<String, Double> times = new HashMap<>();
    try (BufferedReader output = program.inputReader()) {
      output
          .lines()
          .map(line -> line.split(" "))
          .filter(words -> words[0].equals("cpp"))
          .forEach(words -> times.put(words[1], Double.valueOf(words[2])));
    }
    if (!times.containsKey("slot")) {
      throw new IllegalStateException(command[0] + " failed with " + program.waitFor());
    }
    return times;
  }

  private static Map<String, Double> fromJava(Path file, String device) throws Exception {
    try (Model model = Model.load(file, Options.builder().device(device).threads(1).build());
        Slot slot = model.slot(Map.of("x", new long[] {1, 8}));
        Tensor output = model.buffer(DType.FLOAT32, 1, 8)) {
      RunOptions intoOutput = RunOptions.builder().into("y", output).build();
      MemorySegment x = slot.input("x").segment();
      MemorySegment y = output.segment();
      return new Race()
          .add("run", number -> run(model, number))
          .add(
              "slot",
              number -> {
                x.set(JAVA_FLOAT, 0, number);
                slot.runInto(Slot.ALL_ROWS, intoOutput);
                Race.expect(y.get(JAVA_FLOAT, 0) == -number);
              })
          .run(2000);
    }
  }

  /** From an array to an array. */
  static void run(Model oneNode, int number) {
    float[] x = new float[8];
    x[0] = number;
    try (Outputs out = oneNode.run(Map.of("x", TensorView.of(x, 1, 8)))) {
      Race.expect(out.tensor("y").toFloatArray()[0] == -number);
    }
  }
}
