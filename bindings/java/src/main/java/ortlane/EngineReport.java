// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * One of TensorRT's engines.
 *
 * @param minRows Its smallest batch
 * @param maxRows Its largest batch. 0 if it serves every call
 * @param cache "hit", "stored", "not stored" or "unused"
 */
public record EngineReport(
    long minRows,
    long maxRows,
    String cache) {
  static EngineReport from(Json json) {
    return new EngineReport(
        json.get("min_rows").asLong(),
        json.get("max_rows").asLong(),
        json.get("cache").asString());
  }
}
