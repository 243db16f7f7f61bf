package ortlane;

import static ortlane.Nulls.notNull;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.IntFunction;

/**
 * A dense, row-major tensor on the host or on a GPU, which keeps its memory alive whatever becomes
 * of its model. Only a host tensor can be read: {@link #toHost} downloads another.
 */
public final class Tensor extends Value {
  /** A little below the limit of any JVM. */
  private static final int MAX_ARRAY_LENGTH = Integer.MAX_VALUE - 8;

  private final DType dtype;
  private final Location location;
  private final long[] shape;
  private final long data;
  private final long sizeBytes;

  Tensor(Handle owner, boolean ownsHandle, long value, long info) {
    super(owner, ownsHandle, value, info);
    dtype = DType.of(Memory.getInt(info + Structs.ValueInfo.DTYPE));
    location = Location.unpack(Memory.getLong(info + Structs.ValueInfo.LOCATION));
    shape =
        Memory.getLongs(
            Memory.getLong(info + Structs.ValueInfo.SHAPE),
            Memory.getLong(info + Structs.ValueInfo.RANK));
    data = Memory.getLong(info + Structs.ValueInfo.DATA);
    sizeBytes = Memory.getLong(info + Structs.ValueInfo.BYTES);
  }

  /** A host copy. For memory to fill again and again, see {@link Model#buffer}. */
  public static Tensor copyOf(TensorView view) {
    notNull(view, "view");
    try (Call call = new Call()) {
      long[] shape = view.shape();
      int dtype = view.dtype().ordinal();
      long copy =
          call.result(
              Function.TENSOR_COPY, view.address(call), dtype, call.longs(shape), shape.length);
      return adopt(call, copy).tensor();
    }
  }

  /**
   * Another library's memory, as an input or for {@code into}. Nothing can check a raw pointer: the
   * memory must have this size and outlast every use, which with {@link RunOptions.Builder#stream}
   * ends only when that stream has passed it. Java's own buffers and segments need no pointer: see
   * {@link TensorView}.
   */
  public static Tensor wrap(long address, Location location, DType dtype, long... shape) {
    notNull(location, "location");
    notNull(dtype, "dtype");
    notNull(shape, "shape");
    try (Call call = new Call()) {
      long noCallback = 0;
      long wrapped =
          call.result(
              Function.TENSOR_WRAP,
              address,
              dtype.ordinal(),
              call.longs(shape),
              shape.length,
              location.pack(),
              noCallback,
              noCallback);
      return adopt(call, wrapped).tensor();
    }
  }

  /** Host memory of any type but strings. */
  static Tensor uninitialised(DType dtype, long[] shape) {
    try (Call call = new Call()) {
      long made =
          call.result(Function.TENSOR_EMPTY, dtype.ordinal(), call.longs(shape), shape.length);
      return adopt(call, made).tensor();
    }
  }

  public DType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  public Location location() {
    return location;
  }

  public long sizeBytes() {
    return sizeBytes;
  }

  @Override
  public Tensor share() {
    return super.share().tensor();
  }

  /** A device result, downloaded; or as {@link #share}, if it is on the host. */
  public Tensor toHost() {
    try (Call call = Call.waiting()) {
      return adopt(call, call.result(Function.TENSOR_TO_HOST, hold(call))).tensor();
    }
  }

  /**
   * The raw pointer, valid until the tensor is closed or unreachable. A device result is ready in
   * the order of the stream that its call was given, or at once if there was none.
   */
  public long address() {
    try (Call call = new Call()) {
      hold(call);
      return data;
    }
  }

  /**
   * The raw pointer, for work on this {@code cudaStream_t}, which is made to wait for the tensor.
   * After {@link #close}, the memory is reused only once the stream has passed the work then queued
   * on it. The stream must still exist at that time.
   */
  public long addressOn(long stream) {
    try (Call call = new Call()) {
      call.invoke(Function.TENSOR_USE_ON, hold(call), stream);
      return data;
    }
  }

  /**
   * The memory itself, to read or fill in place. It keeps the tensor from the garbage collector.
   * Once the tensor is closed, using it throws {@link IllegalStateException} or still reaches this
   * same memory, and does no other harm.
   */
  public MemorySegment segment() {
    expectBytes();
    return owner.view(data, sizeBytes);
  }

  /** {@link #segment} as a buffer, in the machine's byte order. */
  public ByteBuffer buffer() {
    arrayLength(sizeBytes);
    return segment().asByteBuffer().order(ByteOrder.nativeOrder());
  }

  /** Overwrites the tensor, or its first rows if {@code source} has fewer. */
  public void copyFrom(TensorView source) {
    notNull(source, "source");
    expectBytes();
    long[] given = source.shape();
    if (given.length > 0 && shape.length > 0) {
      given[0] = Math.max(given[0], shape[0]);
    }
    if (source.dtype() != dtype || !Arrays.equals(given, shape)) {
      throw OrtlaneException.invalid(
          "A tensor of %s cannot be filled from %s. Only the rows may be fewer.", this, source);
    }
    try (Call call = new Call()) {
      hold(call);
      source.copyTo(data);
    }
  }

  /** A copy of float32 or complex64 elements; or float16 or bfloat16 ones, converted. */
  public float[] toFloatArray() {
    if (!isHalf()) {
      return toArray(ValueLayout.JAVA_FLOAT_UNALIGNED, float[]::new);
    }
    short[] bits = toShortArray();
    float[] floats = new float[bits.length];
    for (int i = 0; i < bits.length; i++) {
      floats[i] =
          dtype == DType.FLOAT16
              ? Float.float16ToFloat(bits[i])
              : Float.intBitsToFloat(bits[i] << 16);
    }
    return floats;
  }

  public double[] toDoubleArray() {
    return toArray(ValueLayout.JAVA_DOUBLE_UNALIGNED, double[]::new);
  }

  public short[] toShortArray() {
    return toArray(ValueLayout.JAVA_SHORT_UNALIGNED, short[]::new);
  }

  public int[] toIntArray() {
    return toArray(ValueLayout.JAVA_INT_UNALIGNED, int[]::new);
  }

  public long[] toLongArray() {
    return toArray(ValueLayout.JAVA_LONG_UNALIGNED, long[]::new);
  }

  /** A copy of the bytes of any type but strings. */
  public byte[] toByteArray() {
    expectBytes();
    return copy(ValueLayout.JAVA_BYTE, byte[]::new);
  }

  public boolean[] toBooleanArray() {
    expect(boolean.class);
    byte[] bytes = toByteArray();
    boolean[] flags = new boolean[bytes.length];
    for (int i = 0; i < bytes.length; i++) {
      flags[i] = bytes[i] != 0;
    }
    return flags;
  }

  public String[] toStringArray() {
    expect(String.class);
    try (Call call = new Call()) {
      hold(call);
      return Memory.getList(data, size(), Structs.Text.SIZE, Tensor::readString)
          .toArray(String[]::new);
    }
  }

  /**
   * A copy as an array of the tensor's rank, as in {@code toNestedArray(float[][].class)}. The
   * elements are those of {@link #toFloatArray} and its like, and bytes only for 8-bit numbers.
   */
  public <T> T toNestedArray(Class<T> type) {
    Class<?> element = NestedArray.elementOf(notNull(type, "type"));
    dtype.checkNestable();
    Class<?> usual = isHalf() ? float.class : dtype.carrier();
    if (shape.length == 0) {
      throw OrtlaneException.invalid(
          "The tensor is %s, a scalar. Read it as a flat array of one element.", this);
    }
    if (NestedArray.rankOf(type) != shape.length
        || (element != usual && element != dtype.carrier())) {
      throw OrtlaneException.invalid(
          "The tensor is %s. Read it as %s, not %s.",
          this, usual.getSimpleName() + "[]".repeat(shape.length), type.getSimpleName());
    }
    int[] sizes = Arrays.stream(shape).mapToInt(this::arrayLength).toArray();
    return type.cast(NestedArray.split(toFlatArray(element), sizes));
  }

  /** Such as "float32 [1,8] on cuda:0". */
  @Override
  public String toString() {
    return dtype.describe(shape) + (location.onHost() ? "" : " on " + location);
  }

  private static String readString(long element) {
    return Memory.getText(element + Structs.Text.DATA, element + Structs.Text.LENGTH);
  }

  private boolean isHalf() {
    return dtype == DType.FLOAT16 || dtype == DType.BFLOAT16;
  }

  private Object toFlatArray(Class<?> element) {
    if (element == float.class) {
      return toFloatArray();
    }
    return switch (dtype) {
      case BOOL -> toBooleanArray();
      case STRING -> toStringArray();
      default -> toArray(dtype.carrierLayout(), length -> Array.newInstance(element, length));
    };
  }

  private <T> T toArray(ValueLayout element, IntFunction<T> newArray) {
    expect(element.carrier());
    return copy(element, newArray);
  }

  private <T> T copy(ValueLayout element, IntFunction<T> newArray) {
    int length = arrayLength(sizeBytes / element.byteSize());
    T array = newArray.apply(length);
    owner.acquire();
    try {
      MemorySegment.copy(Memory.ALL, element, data, array, 0, length);
    } finally {
      owner.release();
    }
    return array;
  }

  private int arrayLength(long length) {
    if (length > MAX_ARRAY_LENGTH) {
      throw OrtlaneException.invalid(
          "A tensor of %s is too large for an array or a buffer. Use segment().", this);
    }
    return (int) length;
  }

  private void expect(Class<?> carrier) {
    expectHost();
    if (dtype.carrier() != carrier) {
      throw OrtlaneException.invalid(
          "The tensor is %s. Read it as %s[], not %s[].",
          this, dtype.carrier().getSimpleName(), carrier.getSimpleName());
    }
  }

  /** Strings are pointers, which a caller must not be able to change. */
  private void expectBytes() {
    expectHost();
    if (dtype == DType.STRING) {
      throw OrtlaneException.invalid("A tensor of strings has no bytes. Use toStringArray().");
    }
  }

  private void expectHost() {
    if (!location.onHost()) {
      throw OrtlaneException.invalid("The tensor is %s. Download it with toHost().", this);
    }
  }
}
