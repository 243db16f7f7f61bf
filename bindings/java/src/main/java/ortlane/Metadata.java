package ortlane;

import java.util.HashMap;
import java.util.Map;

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
    long entries = Memory.getLong(struct + Structs.Metadata.CUSTOM);
    long keySizes = Memory.getLong(struct + Structs.Metadata.CUSTOM_KEY_SIZES);
    long valueSizes = Memory.getLong(struct + Structs.Metadata.CUSTOM_VALUE_SIZES);
    Map<String, String> custom = new HashMap<>();
    for (long i = 0; i < Memory.getLong(struct + Structs.Metadata.CUSTOM_COUNT); i++) {
      long entry = entries + i * Structs.Entry.SIZE;
      // Keys that are not UTF-8 can decode to the same text.
      custom.putIfAbsent(
          Memory.getText(entry + Structs.Entry.NAME, keySizes + i * Long.BYTES),
          Memory.getText(entry + Structs.Entry.VALUE, valueSizes + i * Long.BYTES));
    }
    return new Metadata(
        text(struct, Structs.Metadata.PRODUCER, Structs.Metadata.PRODUCER_SIZE),
        text(struct, Structs.Metadata.GRAPH_NAME, Structs.Metadata.GRAPH_NAME_SIZE),
        text(struct, Structs.Metadata.DOMAIN, Structs.Metadata.DOMAIN_SIZE),
        text(struct, Structs.Metadata.DESCRIPTION, Structs.Metadata.DESCRIPTION_SIZE),
        text(struct, Structs.Metadata.GRAPH_DESCRIPTION, Structs.Metadata.GRAPH_DESCRIPTION_SIZE),
        Memory.getLong(struct + Structs.Metadata.VERSION),
        Map.copyOf(custom));
  }

  private static String text(long struct, long field, long sizeField) {
    return Memory.getText(struct + field, struct + sizeField);
  }
}
