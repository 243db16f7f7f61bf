package ortlane;

import static java.nio.charset.StandardCharsets.UTF_8;
import static ortlane.Nulls.notNull;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Map;

/**
 * The caller's data as a dense, row-major tensor. The data is read during each call that is given
 * the view, and never after. It must have exactly the shape's size; no shape is a scalar. A view
 * can also take an output: see {@link RunOptions.Builder#into(String, TensorView)}.
 *
 * <p>A buffer is read from where its position and limit were when the view was made, in its own
 * byte order, and is left unchanged. A segment is read in the machine's order. Direct buffers and
 * native segments are read in place where they can be, and their arenas cannot be closed meanwhile.
 */
public final class TensorView implements Input {
  private static final Map<Class<?>, DType> USUAL_TYPES =
      Map.of(
          float.class, DType.FLOAT32,
          double.class, DType.FLOAT64,
          short.class, DType.INT16,
          int.class, DType.INT32,
          long.class, DType.INT64,
          boolean.class, DType.BOOL,
          String.class, DType.STRING);

  private final DType dtype;
  private final long[] shape;
  private final long sizeBytes;

  /** A {@code MemorySegment}, or else a {@link NestedArray}, which may be of one dimension. */
  private final Object data;

  private final ByteOrder order;

  private TensorView(DType dtype, long[] shape, Object data, long givenBytes, ByteOrder order) {
    this.dtype = dtype;
    this.shape = notNull(shape, "shape").clone();
    this.sizeBytes = dtype.bytesOf(this.shape);
    this.data = data;
    this.order = order;
    if (givenBytes != sizeBytes) {
      long unit = givenBytes % dtype.carrierBytes() == 0 ? dtype.carrierBytes() : 1;
      throw OrtlaneException.invalid(
          "A tensor of %s needs %d %s but was given %d. Correct the shape, or the data's length"
              + " (for a buffer, its position and limit).",
          this, sizeBytes / unit, unit == 1 ? "bytes" : "values", givenBytes / unit);
    }
  }

  public static TensorView of(float[] data, long... shape) {
    return of(DType.FLOAT32, MemorySegment.ofArray(notNull(data, "data")), shape);
  }

  public static TensorView of(double[] data, long... shape) {
    return of(DType.FLOAT64, MemorySegment.ofArray(notNull(data, "data")), shape);
  }

  public static TensorView of(int[] data, long... shape) {
    return of(DType.INT32, MemorySegment.ofArray(notNull(data, "data")), shape);
  }

  public static TensorView of(long[] data, long... shape) {
    return of(DType.INT64, MemorySegment.ofArray(notNull(data, "data")), shape);
  }

  public static TensorView of(boolean[] data, long... shape) {
    return of(DType.BOOL, NestedArray.of(notNull(data, "data")), shape);
  }

  public static TensorView of(String[] data, long... shape) {
    return of(DType.STRING, NestedArray.of(notNull(data, "data")), shape);
  }

  /** Bytes of any type but strings, in the machine's order. */
  public static TensorView of(DType dtype, byte[] data, long... shape) {
    return of(dtype, MemorySegment.ofArray(notNull(data, "data")), shape);
  }

  /** The bits of a 16-bit type. */
  public static TensorView of(DType dtype, short[] data, long... shape) {
    return of(dtype, ShortBuffer.wrap(notNull(data, "data")), shape);
  }

  /** A buffer of floats, doubles, shorts, ints or longs, as ONNX's type of the same kind. */
  public static TensorView of(Buffer data, long... shape) {
    return of(dtypeOf(notNull(data, "data")), data, shape);
  }

  /** A {@code ByteBuffer} of any type but strings, or a buffer of what carries that type. */
  public static TensorView of(DType dtype, Buffer data, long... shape) {
    notNull(dtype, "dtype");
    notNull(data, "data");
    notNull(shape, "shape");
    if (!(data instanceof ByteBuffer) && dtypeOf(data).carrier() != dtype.carrier()) {
      throw OrtlaneException.invalid(
          "Elements of %s cannot come from %ss. Pass a ByteBuffer, or convert them.",
          dtype, dtypeOf(data).carrier());
    }
    ByteOrder order =
        switch (data) {
          case FloatBuffer floats -> floats.order();
          case DoubleBuffer doubles -> doubles.order();
          case ShortBuffer shorts -> shorts.order();
          case IntBuffer ints -> ints.order();
          case LongBuffer longs -> longs.order();
          default -> ((ByteBuffer) data).order();
        };
    return of(dtype, MemorySegment.ofBuffer(data), order, shape);
  }

  /** Host memory of any type but strings. */
  public static TensorView of(DType dtype, MemorySegment data, long... shape) {
    notNull(dtype, "dtype");
    notNull(data, "data");
    return of(dtype, data, ByteOrder.nativeOrder(), shape);
  }

  /**
   * An array of any rank, such as a {@code float[][]}, which gives the shape too. Its elements are
   * floats, doubles, shorts, ints, longs, booleans or strings, as ONNX's type of the same kind.
   *
   * <p>The array must not be ragged. Only its last axis may be empty, since an array without rows
   * does not show how long they would be.
   */
  public static TensorView ofNested(Object data) {
    Class<?> element = NestedArray.elementOf(notNull(data, "data").getClass());
    if (!data.getClass().isArray() || !USUAL_TYPES.containsKey(element)) {
      throw OrtlaneException.invalid(
          "A %s is not an array of floats, doubles, shorts, ints, longs, booleans or strings. Pass"
              + " one such as float[][], or for an array of bytes pass a DType too.",
          data.getClass().getSimpleName());
    }
    return ofNested(USUAL_TYPES.get(element), data);
  }

  /** The same for an array of what carries that type, such as a {@code byte[][]} for uint8. */
  public static TensorView ofNested(DType dtype, Object data) {
    notNull(dtype, "dtype").checkNestable();
    Class<?> type = notNull(data, "data").getClass();
    if (!type.isArray() || NestedArray.elementOf(type) != dtype.carrier()) {
      throw OrtlaneException.invalid(
          "Elements of %s cannot come from a %s. Pass an array such as %s[][].",
          dtype, type.getSimpleName(), dtype.carrier().getSimpleName());
    }
    NestedArray array = NestedArray.of(data);
    return of(dtype, array, array.shape());
  }

  private static TensorView of(DType dtype, NestedArray data, long[] shape) {
    return new TensorView(dtype, shape, data, dtype.bytesOf(data.shape()), ByteOrder.nativeOrder());
  }

  private static TensorView of(DType dtype, MemorySegment data, ByteOrder order, long[] shape) {
    if (dtype == DType.STRING || dtype == DType.UNDEFINED) {
      throw OrtlaneException.invalid(
          "Bytes cannot hold elements of %s. Name a numeric type, or pass a String[].", dtype);
    }
    return new TensorView(dtype, shape, data, data.byteSize(), order);
  }

  private static DType dtypeOf(Buffer data) {
    return switch (data) {
      case FloatBuffer _ -> DType.FLOAT32;
      case DoubleBuffer _ -> DType.FLOAT64;
      case ShortBuffer _ -> DType.INT16;
      case IntBuffer _ -> DType.INT32;
      case LongBuffer _ -> DType.INT64;
      default ->
          throw OrtlaneException.invalid(
              "Bytes and characters have no element type. Pass a DType and a ByteBuffer.");
    };
  }

  public DType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  @Override
  public String toString() {
    return dtype.describe(shape);
  }

  /** Fills in an {@code ortlane_input}. */
  void encode(Call call, long input) {
    Memory.setLong(input + Structs.Input.DATA, address(call));
    Memory.setLong(input + Structs.Input.BYTES, sizeBytes);
    Memory.setLong(input + Structs.Input.SHAPE, call.longs(shape));
    Memory.setLong(input + Structs.Input.RANK, shape.length);
    Memory.setInt(input + Structs.Input.DTYPE, dtype.ordinal());
  }

  /** Where the elements are, as C wants them, until the call is closed. */
  long address(Call call) {
    if (lendTo(call)) {
      return nativeAddress();
    }
    long copy = call.allocate(sizeBytes);
    if (dtype == DType.STRING) {
      ((NestedArray) data).forEachRow((row, first) -> encode(call, (String[]) row, first, copy));
    } else {
      copyTo(copy);
    }
    return copy;
  }

  /** Whether the library may use the memory at {@link #nativeAddress} during this call. */
  boolean lendTo(Call call) {
    return data instanceof MemorySegment segment
        && !swapped()
        && segment.address() % dtype.carrierBytes() == 0
        && call.borrow(segment);
  }

  long nativeAddress() {
    return ((MemorySegment) data).address();
  }

  /** Not for strings. */
  void copyTo(long address) {
    ValueLayout unit = dtype.carrierLayout();
    if (data instanceof NestedArray array) {
      array.forEachRow(
          (row, first) -> {
            long to = address + first * unit.byteSize();
            if (row instanceof boolean[] flags) {
              for (int i = 0; i < flags.length; i++) {
                Memory.setBoolean(to + i, flags[i]);
              }
            } else {
              MemorySegment.copy(row, 0, Memory.ALL, unit, to, Array.getLength(row));
            }
          });
    } else if (swapped()) {
      long count = sizeBytes / unit.byteSize();
      MemorySegment.copy(
          (MemorySegment) data, unit.withOrder(order), 0, Memory.ALL, unit, address, count);
    } else {
      MemorySegment.copy((MemorySegment) data, 0, Memory.ALL, address, sizeBytes);
    }
  }

  /** The reverse of {@link #copyTo}. */
  void fillFrom(long address) {
    ValueLayout unit = dtype.carrierLayout();
    if (data instanceof NestedArray array) {
      array.forEachRow(
          (row, first) -> {
            long from = address + first * unit.byteSize();
            if (row instanceof boolean[] flags) {
              for (int i = 0; i < flags.length; i++) {
                flags[i] = Memory.getBoolean(from + i);
              }
            } else {
              MemorySegment.copy(Memory.ALL, unit, from, row, 0, Array.getLength(row));
            }
          });
    } else if (swapped()) {
      long count = sizeBytes / unit.byteSize();
      MemorySegment.copy(
          Memory.ALL, unit, address, (MemorySegment) data, unit.withOrder(order), 0, count);
    } else {
      MemorySegment.copy(Memory.ALL, address, (MemorySegment) data, 0, sizeBytes);
    }
  }

  /** Throws unless this view is of a kind that can take an output. */
  void checkWritable(String output) {
    if (dtype == DType.STRING) {
      throw unusable(output, "holds strings. Read them from the results instead");
    }
    if (data instanceof MemorySegment segment && segment.isReadOnly()) {
      throw unusable(output, "is read-only");
    }
  }

  /** Throws unless {@code writer} could fill this view now. */
  void checkReachable(String output, Thread writer) {
    if (data instanceof NestedArray array) {
      array.check();
    } else if (!((MemorySegment) data).scope().isAlive()) {
      throw unusable(output, "is in an arena that has been closed");
    } else if (!((MemorySegment) data).isAccessibleBy(writer)) {
      throw unusable(
          output, "is confined to a thread that will not write it. Use Arena.ofShared()");
    }
  }

  boolean overlaps(TensorView other) {
    if (data instanceof MemorySegment own && other.data instanceof MemorySegment theirs) {
      return sizeBytes > 0 && other.sizeBytes > 0 && own.asOverlappingSlice(theirs).isPresent();
    }
    return data instanceof NestedArray own
        && other.data instanceof NestedArray theirs
        && sizeBytes > 0
        && own.root() == theirs.root();
  }

  private static OrtlaneException unusable(String output, String reason) {
    return OrtlaneException.invalid("The buffer for output \"%s\" %s.", output, reason);
  }

  private boolean swapped() {
    return order != ByteOrder.nativeOrder() && dtype.carrierBytes() > 1;
  }

  /** {@code first} is the index of {@code texts[0]} among the elements at {@code address}. */
  private static void encode(Call call, String[] texts, long first, long address) {
    for (int i = 0; i < texts.length; i++) {
      String text = texts[i];
      if (text == null) {
        throw OrtlaneException.invalid(
            "String %d of a tensor is null. Pass \"\" instead.", first + i);
      }
      byte[] bytes = text.getBytes(UTF_8);
      long element = address + (first + i) * Structs.Text.SIZE;
      Memory.setLong(element + Structs.Text.DATA, call.bytes(bytes));
      Memory.setLong(element + Structs.Text.LENGTH, bytes.length);
    }
  }
}
