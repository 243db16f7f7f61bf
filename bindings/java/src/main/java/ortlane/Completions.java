package ortlane;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.BooleanSupplier;

/**
 * The thread that hears of finished requests. The library's workers never call into Java: a slow
 * callback would stall them, and one during the JVM's exit would hang it.
 */
final class Completions {
  private static final int BATCH = 64;
  private static final long FOR_EVER = -1;

  /** By the address of the {@code ortlane_future}. */
  private static final Map<Long, Pending> WATCHED = new ConcurrentHashMap<>();

  /** With none, the thread parks in Java, because the JVM's exit waits for one in native code. */
  private static final Semaphore UNFINISHED = new Semaphore(0);

  private static final long QUEUE;

  static {
    try (Call call = new Call()) {
      QUEUE = call.result(Function.COMPLETIONS_NEW);
    }
    Thread.ofPlatform()
        .name("ortlane-completions")
        .daemon()
        .inheritInheritableThreadLocals(false)
        .start(Completions::serve);
  }

  private Completions() {}

  static void watch(Call call, Pending pending) {
    long future = call.hold(pending.future);
    WATCHED.put(future, pending);
    try {
      call.invoke(Function.FUTURE_NOTIFY, future, QUEUE, future);
    } catch (RuntimeException | Error refused) {
      WATCHED.remove(future);
      throw refused;
    }
    UNFINISHED.release();
  }

  /** Returns a test for whether any request that has been submitted so far is unfinished. */
  static BooleanSupplier watchSubmitted() {
    Map<Long, Pending> submitted = Map.copyOf(WATCHED);
    return () -> submitted.entrySet().stream().anyMatch(WATCHED.entrySet()::contains);
  }

  private static void serve() {
    while (true) {
      UNFINISHED.acquireUninterruptibly();
      try (Call call = new Call()) {
        long tags = call.allocate(BATCH * Long.BYTES);
        long count = call.result(Function.COMPLETIONS_WAIT, QUEUE, FOR_EVER, tags, BATCH);
        for (long future : Memory.getLongs(tags, count)) {
          WATCHED.remove(future).finish();
        }
        UNFINISHED.acquireUninterruptibly((int) count - 1);
      }
    }
  }
}
