// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * How the weights were loaded.
 *
 * @param bytes Of the weights that ortlane loaded: all but the small ones
 * @param route Such as "direct I/O"
 * @param cache Of the optimised graph: "hit", "stored", "not stored" or "unused"
 */
public record WeightsReport(
    long bytes,
    String route,
    String cache) {
  static WeightsReport from(Json json) {
    return new WeightsReport(
        json.get("bytes").asLong(),
        json.get("route").asString(),
        json.get("cache").asString());
  }
}
