package ortlane;

/**
 * What a model runs on, and which paths it takes: device, runtime, precision, weights, batching,
 * each plan, and each fallback with its reason.
 *
 * @param text for a terminal
 * @param json every field, for a program
 */
public record Report(String text, String json) {
  @Override
  public String toString() {
    return text;
  }
}
