package ortlane;

import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * Keeps the C library's {@code exit} from destroying ONNX Runtime under a thread that is using it.
 *
 * <p>Runs go on during shutdown, since other hooks may be finishing requests, and {@code exit}
 * itself waits for them. It cannot do so for a load, or a model's first run on a GPU: what those
 * construct is destroyed before any handler that was registered earlier runs. So a shutdown hook
 * waits for loads and refuses more, and then waits for first runs and what was submitted.
 */
final class Exit {
  private static final Duration WAIT_FOR_CALLS = Duration.ofSeconds(10);
  private static final Duration WAIT_FOR_CALLBACKS = Duration.ofSeconds(1);

  /** Blocking calls in flight that may be their model's first. */
  static final AtomicInteger FIRST_RUNS = new AtomicInteger();

  private static boolean hooked;
  private static boolean exiting;
  private static int loads;
  private static int callbacks;

  private Exit() {}

  /** Runs {@code load}, and makes an exit come after it. */
  static <T> T after(Supplier<T> load) {
    begin();
    try {
      return load.get();
    } finally {
      count(-1, 0);
    }
  }

  /** For the caller's code in a load. False if the load should stop. */
  static boolean during(BooleanSupplier callback) {
    count(0, 1);
    boolean proceed = false;
    try {
      proceed = callback.getAsBoolean();
    } finally {
      proceed &= count(0, -1);
    }
    return proceed;
  }

  private static synchronized void begin() {
    if (!hooked) {
      waitAtExit(); // Runtime.halt runs no hook.
      try {
        Runtime.getRuntime().addShutdownHook(new Thread(Exit::awaitWork, "ortlane-exit"));
      } catch (IllegalStateException shuttingDown) {
        exiting = true;
      }
      hooked = true;
    }
    if (exiting) {
      throw new OrtlaneException(ErrorCode.CLOSED, "The JVM is exiting, so nothing can be loaded.");
    }
    loads++;
  }

  /** Returns whether the JVM is staying. */
  private static synchronized boolean count(int moreLoads, int moreCallbacks) {
    loads += moreLoads;
    callbacks += moreCallbacks;
    Exit.class.notifyAll();
    return !exiting;
  }

  private static void awaitWork() {
    try {
      awaitLoads();
      long deadline = System.nanoTime() + WAIT_FOR_CALLS.toNanos();
      BooleanSupplier unfinished = Completions.watchSubmitted();
      while ((unfinished.getAsBoolean() || FIRST_RUNS.get() > 0)
          && deadline - System.nanoTime() > 0) {
        Thread.sleep(1);
      }
    } catch (InterruptedException impatient) {
      Thread.currentThread().interrupt();
    }
    waitAtExit();
  }

  private static synchronized void awaitLoads() throws InterruptedException {
    exiting = true;
    while (loads > 0) {
      long start = System.nanoTime();
      Exit.class.wait(WAIT_FOR_CALLBACKS.toMillis());
      if (loads == callbacks && System.nanoTime() - start >= WAIT_FOR_CALLBACKS.toNanos()) {
        break; // Each is stuck in its callback, which may be what called System.exit.
      }
    }
  }

  private static void waitAtExit() {
    Function.check(Function.WAIT_AT_EXIT.invoke(WAIT_FOR_CALLS.toNanos()));
  }
}
