package ortlane;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** The settings of a preprocessor or a postprocessor. It never changes. */
final class ProcessorSettings {
  static final ProcessorSettings NONE = new ProcessorSettings(Map.of());

  private final Map<String, Object> values;

  private ProcessorSettings(Map<String, Object> values) {
    this.values = values;
  }

  ProcessorSettings with(String name, Object value) {
    var changed = new LinkedHashMap<>(values);
    changed.put(name, value);
    return new ProcessorSettings(changed);
  }

  /** Such as "size=640,640:fit=crop". */
  @Override
  public String toString() {
    return values.entrySet().stream()
        .map(entry -> entry.getKey() + "=" + entry.getValue())
        .collect(Collectors.joining(":"));
  }
}
