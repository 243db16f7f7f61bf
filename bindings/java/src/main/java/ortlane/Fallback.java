// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

/**
 * Something that runs eagerly, and why.
 *
 * @param subject "model", or the inputs concerned
 * @param reason Why it runs eagerly
 */
public record Fallback(
    String subject,
    String reason) {
  static Fallback from(Json json) {
    return new Fallback(
        json.get("subject").asString(),
        json.get("reason").asString());
  }
}
