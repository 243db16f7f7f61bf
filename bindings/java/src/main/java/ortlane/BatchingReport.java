// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

import java.util.List;
import java.util.Map;

/**
 * How calls are merged.
 *
 * @param maxBatch 0 when calls are not merged
 * @param buckets Every bucket. Without padding, every size that has run
 * @param axes The batch axis of each port that has rows
 */
public record BatchingReport(
    long maxBatch,
    List<BucketReport> buckets,
    Map<String, Integer> axes) {
  static BatchingReport from(Json json) {
    return new BatchingReport(
        json.get("max_batch").asLong(),
        json.get("buckets").asList(BucketReport::from),
        json.get("axes").asMap(Json::asInt));
  }
}
