package ortlane;

/** What a request does when {@code maxQueue} others are waiting or running. */
public enum WhenFull {
  WAIT,
  /** Fail as {@link ErrorCode#QUEUE_FULL}, to shed load. */
  FAIL,
  /** Join the queue past its limit. Only for one call, from an event loop that cannot wait. */
  OVERFLOW;

  /** The C API numbers them in this order, from 1. */
  int number() {
    return ordinal() + 1;
  }
}
