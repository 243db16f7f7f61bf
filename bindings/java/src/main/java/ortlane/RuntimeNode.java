// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * A node that a compiled plan leaves to ONNX Runtime.
 *
 * @param subject Such as <code>the LSTM node "encoder"</code>
 * @param reason Why it is not compiled
 */
public record RuntimeNode(
    String subject,
    String reason) {
  static RuntimeNode from(Json json) {
    return new RuntimeNode(
        json.get("subject").asString(),
        json.get("reason").asString());
  }
}
