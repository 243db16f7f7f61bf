package ortlane;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;

/**
 * The caller's data as a dense, row-major tensor. The data is read during each call that is given
 * the view, and never after. It must have exactly the shape's size; no shape is a scalar.
 *
 * <p>A buffer is read from where its position and limit were when the view was made, in its own
 * byte order, and is left unchanged. A segment is read in the machine's order. Direct buffers and
 * native segments are read in place where they can be, and their arenas cannot be closed meanwhile.
 */
public final class TensorView implements Input {
  private final DType dtype;
  private final long[] shape;
  private final long sizeBytes;

  /** A {@code MemorySegment}, or an array that cannot be one: of booleans or of strings. */
  private final Object data;

  private final ByteOrder order;

  private TensorView(DType dtype, long[] shape, Object data, long givenBytes, ByteOrder order) {
    this.dtype = dtype;
    this.shape = shape.clone();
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
    return of(DType.FLOAT32, MemorySegment.ofArray(data), shape);
  }

  public static TensorView of(double[] data, long... shape) {
    return of(DType.FLOAT64, MemorySegment.ofArray(data), shape);
  }

  public static TensorView of(int[] data, long... shape) {
    return of(DType.INT32, MemorySegment.ofArray(data), shape);
  }

  public static TensorView of(long[] data, long... shape) {
    return of(DType.INT64, MemorySegment.ofArray(data), shape);
  }

  public static TensorView of(boolean[] data, long... shape) {
    return new TensorView(DType.BOOL, shape, data, data.length, ByteOrder.nativeOrder());
  }

  public static TensorView of(String[] data, long... shape) {
    long bytes = data.length * Structs.Text.SIZE;
    return new TensorView(DType.STRING, shape, data, bytes, ByteOrder.nativeOrder());
  }

  /** Bytes of any type but strings, in the machine's order. */
  public static TensorView of(DType dtype, byte[] data, long... shape) {
    return of(dtype, MemorySegment.ofArray(data), shape);
  }

  /** The bits of a 16-bit type. */
  public static TensorView of(DType dtype, short[] data, long... shape) {
    return of(dtype, ShortBuffer.wrap(data), shape);
  }

  /** A buffer of floats, doubles, shorts, ints or longs, as ONNX's type of the same kind. */
  public static TensorView of(Buffer data, long... shape) {
    return of(dtypeOf(data), data, shape);
  }

  /** A {@code ByteBuffer} of any type but strings, or a buffer of what carries that type. */
  public static TensorView of(DType dtype, Buffer data, long... shape) {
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
    return of(dtype, data, ByteOrder.nativeOrder(), shape);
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
    if (data instanceof MemorySegment segment
        && !swapped()
        && segment.address() % dtype.carrierBytes() == 0
        && call.borrow(segment)) {
      return segment.address();
    }
    long copy = call.allocate(sizeBytes);
    if (data instanceof String[] texts) {
      encode(call, texts, copy);
    } else {
      copyTo(copy);
    }
    return copy;
  }

  /** Not for strings. */
  void copyTo(long address) {
    if (data instanceof boolean[] flags) {
      for (int i = 0; i < flags.length; i++) {
        Memory.setBoolean(address + i, flags[i]);
      }
    } else if (swapped()) {
      ValueLayout unit =
          switch (dtype.carrierBytes()) {
            case Short.BYTES -> ValueLayout.JAVA_SHORT_UNALIGNED;
            case Integer.BYTES -> ValueLayout.JAVA_INT_UNALIGNED;
            default -> ValueLayout.JAVA_LONG_UNALIGNED;
          };
      long count = sizeBytes / unit.byteSize();
      MemorySegment.copy(
          (MemorySegment) data, unit.withOrder(order), 0, Memory.ALL, unit, address, count);
    } else {
      MemorySegment.copy((MemorySegment) data, 0, Memory.ALL, address, sizeBytes);
    }
  }

  private boolean swapped() {
    return order != ByteOrder.nativeOrder() && dtype.carrierBytes() > 1;
  }

  private static void encode(Call call, String[] texts, long address) {
    for (int i = 0; i < texts.length; i++) {
      if (texts[i] == null) {
        throw OrtlaneException.invalid("String %d of a tensor is null. Pass \"\" instead.", i);
      }
      byte[] bytes = texts[i].getBytes(UTF_8);
      long element = address + i * Structs.Text.SIZE;
      Memory.setLong(element + Structs.Text.DATA, call.bytes(bytes));
      Memory.setLong(element + Structs.Text.LENGTH, bytes.length);
    }
  }
}
