package ortlane;

import static ortlane.Nulls.noNulls;
import static ortlane.Nulls.notNull;

import java.util.List;
import java.util.Locale;
import java.util.stream.LongStream;

/**
 * Any ONNX value, in ortlane's memory. An optional is its content, or {@link Kind#NONE}.
 *
 * <p>One that comes from {@link Outputs} or a {@link Slot} is closed with that, and its own {@link
 * #close} does nothing. Any other is the caller's to close.
 */
public sealed class Value implements Input, AutoCloseable permits Tensor {
  public enum Kind {
    NONE,
    TENSOR,
    SEQUENCE,
    MAP;

    private static final Kind[] ALL = values();

    static Kind of(int number) {
      return ALL[number];
    }
  }

  final Handle owner;
  private final boolean ownsHandle;
  private final long value;
  private final Kind kind;
  private final long size;

  Value(Handle owner, boolean ownsHandle, long value, long info) {
    this.owner = owner;
    this.ownsHandle = ownsHandle;
    this.value = value;
    kind = Kind.of(Memory.getInt(info + Structs.ValueInfo.KIND));
    size = Memory.getLong(info + Structs.ValueInfo.COUNT);
  }

  /** An empty optional. */
  public static Value none() {
    try (Call call = new Call()) {
      return adopt(call, call.result(Function.VALUE_NEW_NONE));
    }
  }

  /** An ONNX sequence, which shares the memory of its items. */
  public static Value sequence(List<? extends Value> items) {
    try (Call call = new Call()) {
      long[] values = noNulls(items, "items").stream().mapToLong(item -> item.hold(call)).toArray();
      return adopt(
          call, call.result(Function.VALUE_NEW_SEQUENCE, call.longs(values), values.length));
    }
  }

  /** An ONNX map, which shares the memory of two host tensors of one dimension and equal length. */
  public static Value map(Tensor keys, Tensor values) {
    notNull(keys, "keys");
    notNull(values, "values");
    try (Call call = new Call()) {
      return adopt(call, call.result(Function.VALUE_NEW_MAP, keys.hold(call), values.hold(call)));
    }
  }

  public Kind kind() {
    return kind;
  }

  /** The number of a tensor's elements, a sequence's items or a map's entries. */
  public long size() {
    return size;
  }

  /** Throws for a value of another kind, as do the next three. */
  public Tensor tensor() {
    expect(Kind.TENSOR);
    return (Tensor) this;
  }

  public List<Value> items() {
    expect(Kind.SEQUENCE);
    try (Call call = new Call()) {
      long sequence = hold(call);
      return LongStream.range(0, size)
          .mapToObj(index -> adopt(call, call.result(Function.VALUE_ITEM, sequence, index)))
          .toList();
    }
  }

  public Tensor mapKeys() {
    return derive(Function.VALUE_MAP_KEYS).tensor();
  }

  public Tensor mapValues() {
    return derive(Function.VALUE_MAP_VALUES).tensor();
  }

  /** The same memory, with a life of its own. This is how one of several results is kept. */
  public Value share() {
    return derive(Function.VALUE_SHARE);
  }

  @Override
  public void close() {
    if (ownsHandle) {
      owner.close();
    }
  }

  @Override
  public String toString() {
    return kind == Kind.NONE ? "none" : name(kind) + " of " + size;
  }

  /** Takes over an {@code ortlane_value}. */
  static Value adopt(Call call, long value) {
    Handle handle = new Handle("value", value, Function.VALUE_FREE);
    long info = call.allocate(Structs.ValueInfo.SIZE);
    call.invoke(Function.VALUE_DESCRIBE, call.hold(handle), info);
    return of(handle, true, value, info);
  }

  static Value of(Handle owner, boolean ownsHandle, long value, long info) {
    return Memory.getInt(info + Structs.ValueInfo.KIND) == Kind.TENSOR.ordinal()
        ? new Tensor(owner, ownsHandle, value, info)
        : new Value(owner, ownsHandle, value, info);
  }

  /** The {@code ortlane_value}, which is valid until the call is closed. */
  long hold(Call call) {
    call.hold(owner);
    return value;
  }

  private Value derive(Function function) {
    try (Call call = new Call()) {
      return adopt(call, call.result(function, hold(call)));
    }
  }

  private void expect(Kind wanted) {
    if (kind != wanted) {
      throw OrtlaneException.invalid("The value is %s, not a %s.", this, name(wanted));
    }
  }

  private static String name(Kind kind) {
    return kind.name().toLowerCase(Locale.ROOT);
  }
}
