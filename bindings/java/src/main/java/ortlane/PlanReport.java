// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

import java.util.List;

/**
 * What is prepared for one set of input shapes.
 *
 * @param inputs Such as <code>x [1,3,224,224]</code>
 * @param graphs One for each lane that has used the plan
 * @param graphNodes The nodes of each graph
 * @param replays The replays of all its graphs
 * @param sealed Whether the plan has a session of its own
 * @param tier "captured" while it replays the kernels of ONNX Runtime, or "eager" if it cannot, and
 *     then "compiled"
 * @param kernels The compiled kernels of each graph
 * @param notCompiledReason Why a captured plan will stay so. Empty while it may yet be compiled
 * @param tolerance For a model that amplifies rounding, the relative error allowed to the compiled
 *     plan. Otherwise 0
 * @param runtimeNodes What a compiled plan leaves to ONNX Runtime
 */
public record PlanReport(
    String inputs,
    int graphs,
    int graphNodes,
    long replays,
    boolean sealed,
    String tier,
    int kernels,
    String notCompiledReason,
    double tolerance,
    List<RuntimeNode> runtimeNodes) {
  static PlanReport from(Json json) {
    return new PlanReport(
        json.get("inputs").asString(),
        json.get("graphs").asInt(),
        json.get("graph_nodes").asInt(),
        json.get("replays").asLong(),
        json.get("sealed").asBoolean(),
        json.get("tier").asString(),
        json.get("kernels").asInt(),
        json.get("not_compiled_reason").asString(),
        json.get("tolerance").asDouble(),
        json.get("runtime_nodes").asList(RuntimeNode::from));
  }
}
