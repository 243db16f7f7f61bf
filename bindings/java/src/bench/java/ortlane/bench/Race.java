package ortlane.bench;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;

/** Times some ways of making a call in turns, so that drift in the machine hits them alike. */
final class Race {
  private static final int ROUNDS = 41;

  /** Rounds that are not timed, for the JIT compiler. */
  private static final int WARM_UP_ROUNDS = 20;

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
    Map<String, double[]> times = new LinkedHashMap<>();
    for (int round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (var way : ways.entrySet()) {
        long start = System.nanoTime();
        for (int number = 1; number <= callsInARound; number++) {
          way.getValue().call(number);
        }
        double micros = (System.nanoTime() - start) / 1e3 / callsInARound;
        times.computeIfAbsent(way.getKey(), _ -> new double[ROUNDS])[Math.max(0, round)] = micros;
      }
    }
    Map<String, Double> medians = new LinkedHashMap<>();
    times.forEach(
        (name, rounds) -> medians.put(name, Arrays.stream(rounds).sorted().toArray()[ROUNDS / 2]));
    return medians;
  }

  static void expect(boolean right) {
    if (!right) {
      throw new AssertionError("An answer is wrong.");
    }
  }
}
