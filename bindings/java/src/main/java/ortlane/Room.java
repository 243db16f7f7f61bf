package ortlane;

import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * Mirrors the places in a model's queue, so that threads wait for one in Java. There a virtual
 * thread is not pinned, and any thread can be interrupted. The library still makes the refusals,
 * and so counts them.
 */
final class Room {
  private static final long TOKEN_POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

  private final Places places;
  private final WhenFull modelsChoice;

  private static final class Places extends Semaphore {
    private static final long serialVersionUID = 1;

    Places(int count) {
      super(count, true);
    }

    /** Takes one even if there is none, which leaves fewer than none. */
    void overdraw() {
      reducePermits(1);
    }
  }

  Room(Call call, long model) {
    long maxQueue = call.zeros(Long.BYTES);
    boolean fails =
        call.result(Function.MODEL_QUEUE_LIMIT, model, maxQueue) == WhenFull.FAIL.number();
    places = new Places(Math.clamp(Memory.getLong(maxQueue), 1, Integer.MAX_VALUE));
    modelsChoice = fails ? WhenFull.FAIL : WhenFull.WAIT;
  }

  /**
   * Waits for a place if the request should, and completes its {@code ortlane_run_options}. Unless
   * this throws, the request must {@link #leave} once it is done or refused.
   */
  void enter(RunOptions options, long struct) {
    WhenFull whenFull = options.whenFull != null ? options.whenFull : modelsChoice;
    long nanos = options.timeoutNanos;
    boolean placed = !places.hasQueuedThreads() && places.tryAcquire();
    if (!placed && whenFull == WhenFull.WAIT && nanos > 0) {
      long start = System.nanoTime();
      placed = options.cancel == null ? await(nanos) : await(nanos, options.cancel);
      if (nanos != RunOptions.NO_TIMEOUT) {
        nanos = Math.max(0, nanos - (System.nanoTime() - start));
      }
    }
    if (!placed) {
      places.overdraw();
    } else if (whenFull == WhenFull.WAIT) {
      whenFull = WhenFull.OVERFLOW; // The library counts warm-ups too, and might wait again.
    }
    Memory.setInt(struct + Structs.RunOptions.WHEN_FULL, whenFull.number());
    Memory.setBoolean(struct + Structs.RunOptions.HAS_TIMEOUT, nanos != RunOptions.NO_TIMEOUT);
    Memory.setLong(struct + Structs.RunOptions.TIMEOUT_NS, nanos);
  }

  void leave() {
    places.release();
  }

  /** Keeps the thread's interrupt status, as there is no checked exception to carry it. */
  static OrtlaneException interrupted() {
    Thread.currentThread().interrupt();
    return new OrtlaneException(
        ErrorCode.CANCELLED, "The thread was interrupted before its request started.");
  }

  private boolean await(long nanos, CancelToken token) {
    long start = System.nanoTime();
    for (long left = nanos; left > 0; left = nanos - (System.nanoTime() - start)) {
      if (await(Math.min(left, TOKEN_POLL_NANOS))) {
        return true;
      }
      if (token.isCancelled()) {
        break;
      }
    }
    return false;
  }

  private boolean await(long nanos) {
    try {
      return places.tryAcquire(nanos, TimeUnit.NANOSECONDS);
    } catch (InterruptedException interrupt) {
      throw interrupted();
    }
  }
}
