package ortlane;

/** Hears how a load is going, on the thread that makes it. What it throws, the load throws. */
@FunctionalInterface
public interface Progress {
  /**
   * Returns false to fail the load as {@link ErrorCode#CANCELLED}.
   *
   * @param step "optimizing", "reading", "building", then "opening". A load skips some.
   * @param done bytes while reading, and engines while building. Else both counts are 0.
   */
  boolean proceed(String step, long done, long total);
}
