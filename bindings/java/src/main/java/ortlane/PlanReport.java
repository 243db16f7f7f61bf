// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * What is prepared for one set of input shapes.
 *
 * @param inputs Such as <code>x [1,3,224,224]</code>
 * @param graphs One for each lane that has used the plan
 * @param graphNodes The nodes of each graph
 * @param replays The replays of all its graphs
 * @param sealed Whether the plan has a session of its own
 */
public record PlanReport(
    String inputs,
    int graphs,
    int graphNodes,
    long replays,
    boolean sealed) {
  static PlanReport from(Json json) {
    return new PlanReport(
        json.get("inputs").asString(),
        json.get("graphs").asInt(),
        json.get("graph_nodes").asInt(),
        json.get("replays").asLong(),
        json.get("sealed").asBoolean());
  }
}
