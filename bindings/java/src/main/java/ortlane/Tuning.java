package ortlane;

import static ortlane.Nulls.notNull;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * What {@link Model#tune} tried and chose.
 *
 * @param text for a terminal
 * @param json every field, for a program
 */
public record Tuning(String text, String json) {
  static final Duration DEFAULT_BUDGET = Duration.ofMinutes(1);

  /** Every field, with its type. */
  public TuningReport report() {
    return TuningReport.from(Json.parse(json));
  }

  @Override
  public String toString() {
    return text;
  }

  /** {@code function} takes the model, {@code array} and the options of a search. */
  static Tuning search(
      Call call,
      Function function,
      Handle model,
      Call.Array array,
      Duration budget,
      Progress progress) {
    notNull(progress, "progress");
    if (!notNull(budget, "budget").isPositive()) {
      throw OrtlaneException.invalid("The budget must be above 0, not %s.", budget);
    }
    long nanoseconds = TimeUnit.NANOSECONDS.convert(budget);
    Thread caller = Thread.currentThread();
    Progress watched =
        (candidate, done, total) ->
            !caller.isInterrupted() && progress.proceed(candidate, done, total);
    try (ProgressUpcall upcall = new ProgressUpcall(watched)) {
      long[] arguments = {
        call.hold(model), array.address(), array.count(), nanoseconds, upcall.address(), 0
      };
      // It ends by loading the model again.
      Tuning tuning = read(Exit.after(() -> call.result(function, arguments)));
      upcall.rethrow();
      return tuning;
    }
  }

  private static Tuning read(long tuning) {
    try {
      return new Tuning(
          Memory.ALL.getString(Function.TUNING_TEXT.invoke(tuning)),
          Memory.ALL.getString(Function.TUNING_JSON.invoke(tuning)));
    } finally {
      Function.TUNING_FREE.invoke(tuning);
    }
  }
}
