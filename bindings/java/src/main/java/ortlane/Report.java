package ortlane;

import java.util.List;
import java.util.Map;

/**
 * What a model runs on, and which paths it takes: device, runtime, precision, weights, batching,
 * each plan, and each fallback with its reason. Each method reads its field from {@code json}.
 *
 * @param text for a terminal
 * @param json every field, as the command's {@code --json} has it
 */
public record Report(String text, String json) {
  @Override
  public String toString() {
    return text;
  }

  // BEGIN generated fields: edit schema/, then run `make generate`.
  /** Such as "cpu", "cuda:0" or "dml:0". */
  public String device() {
    return Json.parse(json).get("device").asString();
  }

  /** What the device calls itself. */
  public String deviceName() {
    return Json.parse(json).get("device_name").asString();
  }

  /** Why "auto" chose the device. */
  public String deviceReason() {
    return Json.parse(json).get("device_reason").asString();
  }

  /** Such as "cuda" or "tensorrt". */
  public String provider() {
    return Json.parse(json).get("provider").asString();
  }

  /** How float32 is computed. */
  public String precision() {
    return Json.parse(json).get("precision").asString();
  }

  /** How many places of the graph each rewrite has changed. */
  public Map<String, Integer> rewrites() {
    return Json.parse(json).get("rewrites").asMap(Json::asInt);
  }

  /** The version of ONNX Runtime. */
  public String runtimeVersion() {
    return Json.parse(json).get("runtime_version").asString();
  }

  /** The library of ONNX Runtime. */
  public String runtimePath() {
    return Json.parse(json).get("runtime_path").asString();
  }

  /** Requests that may compute side by side. */
  public int lanes() {
    return Json.parse(json).get("lanes").asInt();
  }

  /** In bytes. */
  public long memoryLimit() {
    return Json.parse(json).get("memory_limit").asLong();
  }

  /** How the weights were loaded. */
  public WeightsReport weights() {
    return WeightsReport.from(Json.parse(json).get("weights"));
  }

  /** How calls are merged. */
  public BatchingReport batching() {
    return BatchingReport.from(Json.parse(json).get("batching"));
  }

  /** Empty on one device. */
  public List<ReplicaReport> replicas() {
    return Json.parse(json).get("replicas").asList(ReplicaReport::from);
  }

  /** Empty without TensorRT. */
  public List<EngineReport> engines() {
    return Json.parse(json).get("engines").asList(EngineReport::from);
  }

  /** What tuning chose. */
  public TuningReport tuning() {
    return TuningReport.from(Json.parse(json).get("tuning"));
  }

  /** The plans held now. */
  public List<PlanReport> plans() {
    return Json.parse(json).get("plans").asList(PlanReport::from);
  }

  /** What runs eagerly, and why. */
  public List<Fallback> fallbacks() {
    return Json.parse(json).get("fallbacks").asList(Fallback::from);
  }

  /** Anything else that a user should know. */
  public List<String> notices() {
    return Json.parse(json).get("notices").asList(Json::asString);
  }

  /** The statistics at the time of the report. */
  public Stats stats() {
    return Stats.from(Json.parse(json).get("stats"));
  }
  // END generated fields
}
