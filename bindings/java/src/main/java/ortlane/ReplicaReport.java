// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * One copy of a model that was loaded on a list of devices.
 *
 * @param device Such as "cpu", "cuda:0" or "dml:0"
 * @param requests The requests that were sent to it
 */
public record ReplicaReport(
    String device,
    long requests) {
  static ReplicaReport from(Json json) {
    return new ReplicaReport(
        json.get("device").asString(),
        json.get("requests").asLong());
  }
}
