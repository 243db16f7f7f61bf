// Generated from schema/ by `make generate`. Do not edit.

package ortlane;

import java.util.List;
import java.util.Map;

/**
 * What tuning chose.
 *
 * @param inputs The inputs that it timed. Empty for a model that is not tuned
 * @param settings Each option's name and text. Empty if the defaults won
 * @param speedup Over the defaults
 * @param trials Every candidate, the defaults first
 */
public record TuningReport(
    String inputs,
    List<Map.Entry<String, String>> settings,
    double speedup,
    List<TuningTrial> trials) {
  static TuningReport from(Json json) {
    return new TuningReport(
        json.get("inputs").asString(),
        json.get("settings").asList(Json::asSetting),
        json.get("speedup").asDouble(),
        json.get("trials").asList(TuningTrial::from));
  }
}
