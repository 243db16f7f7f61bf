import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import ortlane.BucketReport;
import ortlane.Model;
import ortlane.Options;
import ortlane.Outputs;
import ortlane.Report;
import ortlane.Stats;
import ortlane.TensorView;

/**
 * Many virtual threads send one row each, and the model merges them into batches. The argument is
 * the folder of the example models.
 */
class Batching {
  private static final int CALLERS = 500;

  public static void main(String[] arguments) throws InterruptedException, ExecutionException {
    Options options = Options.builder().maxBatch(32).maxDelay(Duration.ofMillis(5)).build();
    try (Model model = Model.load(Path.of(arguments[0], "batchable.onnx"), options);
        ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      List<Future<?>> callers = new ArrayList<>();
      for (int i = 0; i < CALLERS; i++) {
        int caller = i;
        callers.add(threads.submit(() -> ask(model, caller)));
      }
      for (Future<?> caller : callers) {
        caller.get();
      }

      Stats stats = model.stats();
      System.out.printf(
          "On %s, %d requests ran in %d batches.%n",
          model.device(), stats.requests(), stats.batches());
      Report report = model.report();
      for (BucketReport bucket : report.batching().buckets()) {
        System.out.printf("%d batches had %d rows.%n", bucket.batches(), bucket.rows());
      }
      if (stats.batches() >= stats.requests()) {
        throw new AssertionError("No requests were merged.");
      }
    }
  }

  private static void ask(Model model, int caller) {
    float[] x = {caller, 1, 0, caller};
    try (Outputs out = model.run(Map.of("x", TensorView.of(x, 1, 4)))) {
      if (!Arrays.equals(out.tensor("y").toFloatArray(), new float[] {caller + 1, -caller})) {
        throw new AssertionError("Caller " + caller + " got another's answer.");
      }
    }
  }
}
