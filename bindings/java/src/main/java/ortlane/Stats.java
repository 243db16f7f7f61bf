package ortlane;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Counts since a model was loaded, and the memory that it holds now. See docs/observing.md.
 *
 * @param items all of them, by names such as "bytes_downloaded"
 * @param histograms of times, batches and memory, by names such as "compute_seconds"
 */
public record Stats(Map<String, Long> items, Map<String, Histogram> histograms) {
  static Stats read(Call call, long model) {
    long count = call.result(Function.MODEL_STATS, model, 0, 0);
    long stats = call.allocate(count * Structs.Entry.SIZE);
    call.result(Function.MODEL_STATS, model, stats, count);
    Map<String, Long> items = new LinkedHashMap<>();
    for (long i = 0; i < count; i++) {
      long stat = stats + i * Structs.Entry.SIZE;
      items.put(
          Memory.getText(stat + Structs.Entry.NAME), Memory.getLong(stat + Structs.Entry.VALUE));
    }
    return new Stats(Collections.unmodifiableMap(items), Histogram.readAll(call, model));
  }

  static Stats from(Json json) {
    Map<String, Json> members = new LinkedHashMap<>(json.asMap(member -> member));
    Json histograms = members.remove("histograms");
    return new Stats(new Json(members).asMap(Json::asLong), histograms.asMap(Histogram::from));
  }

  // BEGIN generated stats: edit schema/, then run `make generate`.
  /** Calls that run or submit a request. A warm-up is not counted. */
  public long requests() {
    return items.get("requests");
  }

  /** Requests that ended in an error. */
  public long failedRequests() {
    return items.get("failed_requests");
  }

  /** Runs that answered requests: replays and eager runs together. */
  public long batches() {
    return items.get("batches");
  }

  /** Runs of a captured graph. */
  public long graphReplays() {
    return items.get("graph_replays");
  }

  /** Runs without a captured graph. */
  public long eagerRuns() {
    return items.get("eager_runs");
  }

  /** Bytes of inputs that went to the GPU. */
  public long bytesUploaded() {
    return items.get("bytes_uploaded");
  }

  /** Bytes of outputs that came from the GPU. */
  public long bytesDownloaded() {
    return items.get("bytes_downloaded");
  }

  /** Plans held now. */
  public long plans() {
    return items.get("plans");
  }

  /** Plans dropped for others. */
  public long plansEvicted() {
    return items.get("plans_evicted");
  }

  /** A plan has a graph for each lane that uses it. */
  public long graphsCaptured() {
    return items.get("graphs_captured");
  }

  /** Failed captures, whose requests ran eagerly. */
  public long capturesFailed() {
    return items.get("captures_failed");
  }

  /** Held now, with the library handles that the memory limit leaves out. */
  public long deviceBytes() {
    return items.get("device_bytes");
  }

  /** The most device memory that the model has held. */
  public long peakDeviceBytes() {
    return items.get("peak_device_bytes");
  }

  /** Page-locked host memory. */
  public long pinnedBytes() {
    return items.get("pinned_bytes");
  }

  /** Callers' rows that ran in merged batches. */
  public long batchedRows() {
    return items.get("batched_rows");
  }

  /** Rows that filled batches up to a bucket. */
  public long paddingRows() {
    return items.get("padding_rows");
  }

  /** Sequences open now. */
  public long sequences() {
    return items.get("sequences");
  }

  /** Requests that were compared with plain ONNX Runtime. */
  public long verifiedRequests() {
    return items.get("verified_requests");
  }

  /** Verified requests whose answers differed. */
  public long differingRequests() {
    return items.get("differing_requests");
  }

  /** Requests that are waiting now for their turn. */
  public long waitingRequests() {
    return items.get("waiting_requests");
  }

  /** Requests that have had their turn, and have not ended. */
  public long runningRequests() {
    return items.get("running_requests");
  }
  // END generated stats
}
