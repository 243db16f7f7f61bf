package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class ReportTest {
  private static final Pattern WORD_START = Pattern.compile("_(.)");

  @Test
  void everyFieldOfTheLibrarysReportHasAMethod() throws ReflectiveOperationException {
    Options.Builder options = options().maxBatch(8).buckets(4, 8).memoryLimit(1L << 33);
    try (Model model = load(vector("batchable"), options)) {
      model.run(row(1)).close();
      Report report = model.report();
      for (String key : Json.parse(report.json()).asMap(value -> value).keySet()) {
        if (!key.equals("version")) {
          String name = WORD_START.matcher(key).replaceAll(at -> at.group(1).toUpperCase());
          assertNotNull(Report.class.getMethod(name).invoke(report), key);
        }
      }
      assertEquals(model.device().toString(), report.device());
      assertEquals(Ortlane.runtime().version(), report.runtimeVersion());
      assertEquals(1L << 33, report.memoryLimit());
      assertEquals(
          new BatchingReport(
              8, List.of(new BucketReport(4, 1), new BucketReport(8, 0)), Map.of("x", 0, "y", 0)),
          report.batching());
      assertEquals(model.stats().items().keySet(), report.stats().items().keySet());
      assertEquals(3, report.stats().paddingRows());
      assertEquals(
          model.stats().histograms().get("queue_seconds"),
          report.stats().histograms().get("queue_seconds"));
    }
  }

  @Test
  void recordsThatOnlyAGpuGivesAreReadAndUnknownKeysAreIgnored() {
    String json =
        """
        {"new": {"a": [null, {}]},
         "plans": [{"inputs": "x [1,4]", "graphs": 2, "graph_nodes": 3, "replays": 5000000000,
                    "sealed": true, "tier": "compiled", "kernels": 4, "not_compiled_reason": "",
                    "runtime_nodes": [{"subject": "a node", "reason": "is odd"}],
                    "tolerance": 0.5, "new": 1}],
         "engines": [{"min_rows": 1, "max_rows": 64, "cache": "hit"}],
         "replicas": [{"device": "cuda:1", "requests": 7}],
         "tuning": {"inputs": "x", "settings": [{"name": "lanes", "text": "2"}], "speedup": 1.5,
                    "trials": [{"settings": "defaults", "seconds": 2.5e-05, "failure": ""}]}}
        """;
    Report report = new Report("", json);
    var left = List.of(new RuntimeNode("a node", "is odd"));
    var plan = new PlanReport("x [1,4]", 2, 3, 5_000_000_000L, true, "compiled", 4, "", 0.5, left);
    assertEquals(List.of(plan), report.plans());
    assertEquals(List.of(new EngineReport(1, 64, "hit")), report.engines());
    assertEquals(List.of(new ReplicaReport("cuda:1", 7)), report.replicas());
    var trials = List.of(new TuningTrial("defaults", 2.5e-5, ""));
    assertEquals(
        new TuningReport("x", List.of(Map.entry("lanes", "2")), 1.5, trials), report.tuning());
    assertInvalid("\"device\"", report::device);
  }

  @Test
  void aModelsNamesStayTextAndDamagedJsonIsAnError() {
    String json = "{\"notices\":[\"\",\" a,]}:\",\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u001b 模型 🙂\"]}";
    assertEquals(
        List.of("", " a,]}:", "\"\\/\b\f\n\r\t\033 模型 🙂"), new Report("", json).notices());
    for (int size = 0; size < json.length(); size++) {
      assertInvalid("not JSON", new Report("", json.substring(0, size))::notices);
    }
  }
}
