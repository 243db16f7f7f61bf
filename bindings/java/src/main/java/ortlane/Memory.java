package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongFunction;

/**
 * Native memory by address. Nothing here is checked: the address must belong to an open {@link
 * Call} or an acquired {@link Handle}.
 */
final class Memory {
  /** A constant, so that the compiler folds its bounds and lifetime checks away. */
  @SuppressWarnings("restricted")
  static final MemorySegment ALL = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  private Memory() {}

  static boolean getBoolean(long address) {
    return ALL.get(JAVA_BOOLEAN, address);
  }

  static int getInt(long address) {
    return ALL.get(JAVA_INT_UNALIGNED, address);
  }

  static long getLong(long address) {
    return ALL.get(JAVA_LONG_UNALIGNED, address);
  }

  /** The text that the pointer at {@code address} points to. */
  static String getText(long address) {
    return ALL.getString(getLong(address));
  }

  /** The same for text that may hold NULs, whose length is at {@code sizeAddress}. */
  static String getText(long address, long sizeAddress) {
    MemorySegment bytes = ALL.asSlice(getLong(address), getLong(sizeAddress));
    return new String(bytes.toArray(JAVA_BYTE), UTF_8);
  }

  static long[] getLongs(long address, long count) {
    long[] values = new long[(int) count];
    for (int i = 0; i < values.length; i++) {
      values[i] = getLong(address + (long) i * Long.BYTES);
    }
    return values;
  }

  /** Gives {@code read} the address of each struct in an array. */
  static <T> List<T> getList(long address, long count, long structSize, LongFunction<T> read) {
    List<T> items = new ArrayList<>();
    for (long i = 0; i < count; i++) {
      items.add(read.apply(address + i * structSize));
    }
    return List.copyOf(items);
  }

  static void setBoolean(long address, boolean value) {
    ALL.set(JAVA_BOOLEAN, address, value);
  }

  static void setInt(long address, int value) {
    ALL.set(JAVA_INT_UNALIGNED, address, value);
  }

  static void setLong(long address, long value) {
    ALL.set(JAVA_LONG_UNALIGNED, address, value);
  }
}
