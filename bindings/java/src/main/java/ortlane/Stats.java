package ortlane;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Counts since a model was loaded, and the memory that it holds now. docs/options.md explains each.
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

  public long requests() {
    return items.get("requests");
  }

  public long failedRequests() {
    return items.get("failed_requests");
  }

  public long batches() {
    return items.get("batches");
  }

  public long graphReplays() {
    return items.get("graph_replays");
  }

  public long eagerRuns() {
    return items.get("eager_runs");
  }

  public long bytesUploaded() {
    return items.get("bytes_uploaded");
  }

  public long bytesDownloaded() {
    return items.get("bytes_downloaded");
  }

  public long plans() {
    return items.get("plans");
  }

  public long plansEvicted() {
    return items.get("plans_evicted");
  }

  public long graphsCaptured() {
    return items.get("graphs_captured");
  }

  public long capturesFailed() {
    return items.get("captures_failed");
  }

  public long deviceBytes() {
    return items.get("device_bytes");
  }

  public long peakDeviceBytes() {
    return items.get("peak_device_bytes");
  }

  public long pinnedBytes() {
    return items.get("pinned_bytes");
  }

  public long batchedRows() {
    return items.get("batched_rows");
  }

  public long paddingRows() {
    return items.get("padding_rows");
  }

  public long sequences() {
    return items.get("sequences");
  }

  public long verifiedRequests() {
    return items.get("verified_requests");
  }

  public long differingRequests() {
    return items.get("differing_requests");
  }
}
