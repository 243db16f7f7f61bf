package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** A {@link Progress} as a C function, for the length of one load or search. */
final class ProgressUpcall implements AutoCloseable {
  private static final FunctionDescriptor SIGNATURE =
      FunctionDescriptor.of(JAVA_BOOLEAN, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG);

  private final Progress progress;
  private final Arena arena = Arena.ofConfined();
  private volatile Throwable thrown;

  ProgressUpcall(Progress progress) {
    this.progress = progress;
  }

  @SuppressWarnings("restricted")
  long address() {
    try {
      MethodHandle target = MethodHandles.lookup().bind(this, "call", SIGNATURE.toMethodType());
      return Linker.nativeLinker().upcallStub(target, SIGNATURE, arena).address();
    } catch (ReflectiveOperationException impossible) {
      throw new AssertionError(impossible);
    }
  }

  /** Throws what the callback threw, which says more than the load's being cancelled. */
  void rethrow() {
    switch (thrown) {
      case null -> {}
      case RuntimeException unchecked -> throw unchecked;
      case Error error -> throw error;
      default -> throw new IllegalStateException(thrown);
    }
  }

  @Override
  public void close() {
    arena.close();
  }

  private boolean call(long context, long step, long done, long total) {
    try {
      return Exit.during(() -> progress.proceed(Memory.ALL.getString(step), done, total));
    } catch (Throwable failure) { // One that left an upcall would end the JVM.
      thrown = failure;
      return false;
    }
  }
}
