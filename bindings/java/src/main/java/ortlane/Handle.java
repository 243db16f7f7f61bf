package ortlane;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Owns one object of the C API. It is freed once the handle is closed or unreachable, no thread has
 * it acquired, and no view of its memory can be read.
 */
final class Handle {
  /** Closing a shared arena interrupts every thread, which less memory than this is not worth. */
  private static final long REVOKE_BYTES = 64 << 10;

  private static final Cleaner CLEANER = Cleaner.create();

  private final String noun;
  private final Users users;
  private final Cleaner.Cleanable ownersUse;
  private volatile boolean closed;
  private Arena views;
  private long viewedBytes;

  /** Apart from the handle, which the cleaner must not reach. */
  private record Users(long address, Function free, AtomicInteger count) implements Runnable {
    boolean join() {
      return count.getAndUpdate(others -> others == 0 ? 0 : others + 1) != 0;
    }

    @Override
    public void run() {
      if (count.decrementAndGet() == 0) {
        free.invoke(address);
      }
    }
  }

  Handle(String noun, long address, Function free) {
    this.noun = noun;
    users = new Users(address, free, new AtomicInteger(1));
    ownersUse = CLEANER.register(this, users);
  }

  /** The object's address, which is valid until {@link #release}. */
  long acquire() {
    if (!tryAcquire()) {
      throw new OrtlaneException(ErrorCode.CLOSED, "The " + noun + " has been closed.");
    }
    return address();
  }

  long address() {
    return users.address();
  }

  boolean tryAcquire() {
    boolean acquired = !closed && users.join();
    Reference.reachabilityFence(this);
    return acquired;
  }

  void release() {
    users.run();
  }

  /** A segment of the object's memory, which is safe to use whatever becomes of the handle. */
  @SuppressWarnings("restricted")
  synchronized MemorySegment view(long address, long bytes) {
    acquire();
    release();
    if (views == null) {
      views = Arena.ofShared();
      // An arena holds its clean-up actions, so each view keeps this handle from the cleaner.
      MemorySegment.NULL.reinterpret(views, ignored -> Reference.reachabilityFence(this));
    }
    viewedBytes = Math.max(viewedBytes, bytes);
    return MemorySegment.ofAddress(address).reinterpret(bytes, views, null);
  }

  synchronized void close() {
    if (!closed) {
      closed = true;
      if (views == null || revokeViews()) {
        ownersUse.clean();
      }
    }
  }

  /** Views that stay are left to the cleaner, with the memory under them. */
  private boolean revokeViews() {
    if (viewedBytes < REVOKE_BYTES) {
      return false;
    }
    try {
      views.close();
      return true;
    } catch (IllegalStateException inUse) {
      return false;
    }
  }
}
