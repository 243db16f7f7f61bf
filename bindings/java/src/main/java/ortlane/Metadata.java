package ortlane;

import java.util.Map;
import java.util.stream.Collectors;

/** What a model's file says about itself. */
public record Metadata(
    String producer,
    String graphName,
    String domain,
    String description,
    String graphDescription,
    long version,
    Map<String, String> custom) {

  static Metadata read(long struct) {
    var entries =
        Memory.getList(
            Memory.getLong(struct + Structs.Metadata.CUSTOM),
            Memory.getLong(struct + Structs.Metadata.CUSTOM_COUNT),
            Structs.Entry.SIZE,
            entry ->
                Map.entry(
                    Memory.getText(entry + Structs.Entry.NAME),
                    Memory.getText(entry + Structs.Entry.VALUE)));
    return new Metadata(
        Memory.getText(struct + Structs.Metadata.PRODUCER),
        Memory.getText(struct + Structs.Metadata.GRAPH_NAME),
        Memory.getText(struct + Structs.Metadata.DOMAIN),
        Memory.getText(struct + Structs.Metadata.DESCRIPTION),
        Memory.getText(struct + Structs.Metadata.GRAPH_DESCRIPTION),
        Memory.getLong(struct + Structs.Metadata.VERSION),
        // Keys that are not UTF-8 can decode to the same text.
        entries.stream()
            .collect(
                Collectors.toUnmodifiableMap(
                    Map.Entry::getKey, Map.Entry::getValue, (first, second) -> first)));
  }
}
