package ortlane;

/** Hears how a load is going, on the thread that makes it. What it throws, the load throws. */
@FunctionalInterface
public interface Progress {
  /**
   * Returns false to fail the load as {@link ErrorCode#CANCELLED}.
   *
   * @param step "optimizing", then "reading", then "opening". A load skips those it does not need.
   * @param done of the weights. Both counts are 0 except while reading.
   */
  boolean proceed(String step, long done, long total);
}
