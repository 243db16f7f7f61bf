// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * One candidate that tuning tried.
 *
 * @param settings Such as "threads=2"
 * @param seconds For a call. 0 if the trial does not count
 * @param failure Why the trial does not count
 */
public record TuningTrial(
    String settings,
    double seconds,
    String failure) {
  static TuningTrial from(Json json) {
    return new TuningTrial(
        json.get("settings").asString(),
        json.get("seconds").asDouble(),
        json.get("failure").asString());
  }
}
