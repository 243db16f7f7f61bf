package ortlane;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.List;

/**
 * Calls a C function that takes up to eight integers or pointers. The ABIs of 64-bit Linux give
 * each its own register or stack word, and ignore any surplus. So one handle serves the whole API,
 * and a start does not pay for linking dozens.
 */
final class Downcall {
  static final int MAX_BORROWED = 8;

  private static final int WORDS = 8;
  private static final MethodHandle PLAIN = link(0);

  /** Apart, because few programs need it. */
  private static final class Borrowing {
    static final MethodHandle HANDLE =
        link(MAX_BORROWED).asSpreader(MemorySegment[].class, MAX_BORROWED);
  }

  private Downcall() {}

  static long invoke(MemorySegment function, long... words) {
    long[] w = Arrays.copyOf(words, WORDS);
    try {
      return (long) PLAIN.invokeExact(function, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }

  /**
   * Passes {@code borrowed} as surplus arguments. Their addresses are inside structs, but only an
   * argument keeps another thread from closing its arena until the function returns.
   */
  static long invokeBorrowing(MemorySegment function, List<MemorySegment> borrowed, long... words) {
    long[] w = Arrays.copyOf(words, WORDS);
    MemorySegment[] held = new MemorySegment[MAX_BORROWED];
    Arrays.setAll(held, i -> i < borrowed.size() ? borrowed.get(i) : MemorySegment.NULL);
    try {
      return (long)
          Borrowing.HANDLE.invokeExact(
              function, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], held);
    } catch (RuntimeException | Error unchecked) {
      throw unchecked;
    } catch (Throwable impossible) {
      throw new AssertionError(impossible);
    }
  }

  @SuppressWarnings("restricted")
  private static MethodHandle link(int segments) {
    MemoryLayout[] arguments = new MemoryLayout[WORDS + segments];
    Arrays.setAll(arguments, i -> i < WORDS ? JAVA_LONG : ADDRESS);
    return Linker.nativeLinker().downcallHandle(FunctionDescriptor.of(JAVA_LONG, arguments));
  }
}
