import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import ortlane.Model;
import ortlane.Ortlane;
import ortlane.Outputs;
import ortlane.TensorView;

class MinilmTest {
  private static final Path MINILM = Path.of(System.getProperty("minilm"));
  private static final Map<String, long[]> SENTENCE =
      Map.of(
          "input_ids", new long[] {101, 7592, 2088, 102, 0},
          "attention_mask", new long[] {1, 1, 1, 1, 0},
          "token_type_ids", new long[5]);

  @Test
  void matchesPlainOrtWithMicrosoftsJarAsItsOnlyRuntime() throws OrtException {
    Map<String, TensorView> inputs = new HashMap<>();
    SENTENCE.forEach((name, values) -> inputs.put(name, TensorView.of(values, 1, values.length)));
    try (Model model = Model.load(MINILM);
        Outputs out = model.run(inputs)) {
      assertArrayEquals(plainAnswer(), out.tensor("last_hidden_state").toFloatArray(), 1e-4f);
    }
    Ortlane.RuntimeInfo runtime = Ortlane.runtime();
    assertEquals(OrtEnvironment.getEnvironment().getVersion(), runtime.version());
    Path folder = Path.of(runtime.path()).getParent();
    assertTrue(folder.getFileName().toString().startsWith("ortlane"), runtime.path());
  }

  private static float[] plainAnswer() throws OrtException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    Map<String, OnnxTensor> inputs = new HashMap<>();
    for (var input : SENTENCE.entrySet()) {
      long[][] rows = {input.getValue()};
      inputs.put(input.getKey(), OnnxTensor.createTensor(environment, rows));
    }
    try (OrtSession session = environment.createSession(MINILM.toString());
        OrtSession.Result out = session.run(inputs)) {
      return ((OnnxTensor) out.get(0)).getFloatBuffer().array();
    }
  }
}
