package ortlane.bench;

import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;

/** Times some ways of making a call in turns, so that drift in the machine hits them alike. */
final class Race {
  private static final int ROUNDS = 41;

  /** For the JIT compiler, and to touch every page of a young generation that is kept small. */
  private static final Duration WARM_UP = Duration.ofSeconds(4);

  /** Makes the call with this number, and throws if its answer is wrong. */
  interface Way {
    void call(int number) throws Exception;
  }

  private final Map<String, Way> ways = new LinkedHashMap<>();

  Race add(String name, Way way) {
    ways.put(name, way);
    return this;
  }

  /** The median microseconds of a call, for each way. */
  Map<String, Double> run(int callsInARound) throws Exception {
    long start = System.nanoTime();
    while (System.nanoTime() - start < WARM_UP.toNanos()) {
      for (Way way : ways.values()) {
        microsecondsACall(way, callsInARound);
      }
    }
    Map<String, double[]> times = new LinkedHashMap<>();
    for (int round = 0; round < ROUNDS; round++) {
      for (var way : ways.entrySet()) {
        double[] rounds = times.computeIfAbsent(way.getKey(), _ -> new double[ROUNDS]);
        rounds[round] = microsecondsACall(way.getValue(), callsInARound);
      }
    }
    Map<String, Double> medians = new LinkedHashMap<>();
    times.forEach(
        (name, rounds) -> medians.put(name, Arrays.stream(rounds).sorted().toArray()[ROUNDS / 2]));
    return medians;
  }

  private static double microsecondsACall(Way way, int calls) throws Exception {
    long start = System.nanoTime();
    for (int number = 1; number <= calls; number++) {
      way.call(number);
    }
    return (System.nanoTime() - start) / 1e3 / calls;
  }

  static void expect(boolean right) {
    if (!right) {
      throw new AssertionError("An answer is wrong.");
    }
  }
}
