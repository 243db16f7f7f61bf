package ortlane;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * How a quantity has been distributed since a model was loaded. docs/observing.md defines each.
 *
 * @param bounds rising. Each is the largest value that its bucket takes
 * @param counts one for each bound, and a last for larger values
 */
public record Histogram(List<Double> bounds, List<Long> counts, double sum) {
  /** How many values it has. */
  public long count() {
    return counts.stream().mapToLong(Long::longValue).sum();
  }

  static Histogram from(Json json) {
    return new Histogram(
        json.get("bounds").asList(Json::asDouble),
        json.get("counts").asList(Json::asLong),
        json.get("sum").asDouble());
  }

  static Map<String, Histogram> readAll(Call call, long model) {
    long all = call.result(Function.MODEL_HISTOGRAMS, model);
    try {
      Map<String, Histogram> byName = new LinkedHashMap<>();
      long items = Memory.getLong(all + Structs.Histograms.ITEMS);
      for (long i = 0; i < Memory.getLong(all + Structs.Histograms.COUNT); i++) {
        long item = items + i * Structs.Histogram.SIZE;
        byName.put(Memory.getText(item + Structs.Histogram.NAME), read(item));
      }
      return Collections.unmodifiableMap(byName);
    } finally {
      Function.HISTOGRAMS_FREE.invoke(all);
    }
  }

  private static Histogram read(long item) {
    long size = Memory.getLong(item + Structs.Histogram.BOUND_COUNT);
    long[] bounds = Memory.getLongs(Memory.getLong(item + Structs.Histogram.BOUNDS), size);
    long[] counts = Memory.getLongs(Memory.getLong(item + Structs.Histogram.COUNTS), size + 1);
    return new Histogram(
        Arrays.stream(bounds).mapToObj(Double::longBitsToDouble).toList(),
        Arrays.stream(counts).boxed().toList(),
        Double.longBitsToDouble(Memory.getLong(item + Structs.Histogram.SUM)));
  }
}
