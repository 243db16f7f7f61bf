package ortlane;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;

/** Platform threads that make the slow native calls of virtual ones, which those would pin. */
final class Offload {
  private static final int MAX_THREADS = 256;
  private static final Semaphore FREE_THREADS = new Semaphore(MAX_THREADS);
  private static final Executor THREADS =
      Executors.newCachedThreadPool(
          Thread.ofPlatform()
              .name("ortlane-call-", 0)
              .daemon()
              .inheritInheritableThreadLocals(false)
              .factory());

  private Offload() {}

  /** An interrupt does not end the wait, because the call is using the caller's arguments. */
  static <T> T await(Supplier<T> call) {
    FREE_THREADS.acquireUninterruptibly();
    try {
      return join(CompletableFuture.supplyAsync(call, THREADS));
    } finally {
      FREE_THREADS.release();
    }
  }

  /** Throws what the call would have thrown on this thread, with this thread's stack. */
  static <T> T join(CompletableFuture<T> future) {
    try {
      return future.join();
    } catch (CompletionException wrapped) {
      if (wrapped.getCause() instanceof OrtlaneException failure) {
        failure.fillInStackTrace();
        throw failure;
      }
      throw wrapped;
    }
  }
}
