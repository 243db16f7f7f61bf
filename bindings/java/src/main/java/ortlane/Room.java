package ortlane;

import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * Mirrors the places in a model's queue, so that threads wait for one in Java. There a virtual
 * thread is not pinned, and any thread can be interrupted. The library still makes the refusals,
 * and so counts them.
 */
final class Room {
  private final Semaphore places;
  private final WhenFull modelsChoice;

  Room(Call call, long model) {
    long maxQueue = call.zeros(Long.BYTES);
    boolean fails =
        call.result(Function.MODEL_QUEUE_LIMIT, model, maxQueue) == WhenFull.FAIL.number();
    places = new Semaphore(Math.clamp(Memory.getLong(maxQueue), 1, Integer.MAX_VALUE), true);
    modelsChoice = fails ? WhenFull.FAIL : WhenFull.WAIT;
  }

  /**
   * Waits for a place if the request should, and completes its {@code ortlane_run_options}. Returns
   * whether it has a place, to {@link #leave} when it is done.
   */
  boolean enter(RunOptions options, long struct) {
    WhenFull whenFull = options.whenFull != null ? options.whenFull : modelsChoice;
    long nanos = options.timeoutNanos;
    boolean placed = !places.hasQueuedThreads() && places.tryAcquire();
    if (!placed && whenFull == WhenFull.WAIT && nanos > 0) {
      long start = System.nanoTime();
      placed = await(nanos);
      if (nanos != RunOptions.NO_TIMEOUT) {
        nanos = Math.max(0, nanos - (System.nanoTime() - start));
      }
    }
    // Requests without a place may have filled the queue, and then the library would wait too.
    if (placed && whenFull == WhenFull.WAIT) {
      whenFull = WhenFull.OVERFLOW;
    }
    Memory.setInt(struct + Structs.RunOptions.WHEN_FULL, whenFull.number());
    Memory.setBoolean(struct + Structs.RunOptions.HAS_TIMEOUT, nanos != RunOptions.NO_TIMEOUT);
    Memory.setLong(struct + Structs.RunOptions.TIMEOUT_NS, nanos);
    return placed;
  }

  void leave(boolean placed) {
    if (placed) {
      places.release();
    }
  }

  /** Keeps the thread's interrupt status, as there is no checked exception to carry it. */
  static OrtlaneException interrupted() {
    Thread.currentThread().interrupt();
    return new OrtlaneException(
        ErrorCode.CANCELLED, "The thread was interrupted before its request started.");
  }

  private boolean await(long nanos) {
    try {
      return places.tryAcquire(nanos, TimeUnit.NANOSECONDS);
    } catch (InterruptedException interrupt) {
      throw interrupted();
    }
  }
}
