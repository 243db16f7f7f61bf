// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * One size of batch.
 *
 * @param rows The size
 * @param batches How many batches ran at this size
 */
public record BucketReport(
    long rows,
    long batches) {
  static BucketReport from(Json json) {
    return new BucketReport(
        json.get("rows").asLong(),
        json.get("batches").asLong());
  }
}
