package ortlane;

import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Locale;

/**
 * Element types, in the order of ONNX's {@code TensorProto.DataType}. Unsigned integers travel in
 * Java's signed type of their width, 16-bit floats in {@code short}s, and complex numbers in pairs.
 * Types below 8 bits are packed into bytes, the first element in the lowest bits.
 */
public enum DType {
  UNDEFINED(0, Void.class),
  FLOAT32(32, float.class),
  UINT8(8, byte.class),
  INT8(8, byte.class),
  UINT16(16, short.class),
  INT16(16, short.class),
  INT32(32, int.class),
  INT64(64, long.class),
  STRING(Structs.Text.SIZE * 8, String.class),
  BOOL(8, boolean.class),
  FLOAT16(16, short.class),
  FLOAT64(64, double.class),
  UINT32(32, int.class),
  UINT64(64, long.class),
  COMPLEX64(64, float.class),
  COMPLEX128(128, double.class),
  BFLOAT16(16, short.class),
  FLOAT8_E4M3FN(8, byte.class),
  FLOAT8_E4M3FNUZ(8, byte.class),
  FLOAT8_E5M2(8, byte.class),
  FLOAT8_E5M2FNUZ(8, byte.class),
  UINT4(4, byte.class),
  INT4(4, byte.class),
  FLOAT4_E2M1FN(4, byte.class),
  FLOAT8_E8M0FNU(8, byte.class),
  UINT2(2, byte.class),
  INT2(2, byte.class);

  private static final DType[] ALL = values();

  private final long bits;
  private final Class<?> carrier;

  DType(long bits, Class<?> carrier) {
    this.bits = bits;
    this.carrier = carrier;
  }

  static DType of(int number) {
    return ALL[number];
  }

  /** The Java type that holds an element, or half of a complex one. */
  Class<?> carrier() {
    return carrier;
  }

  /** The bytes of one {@link #carrier}, which is the unit of byte order and of alignment. */
  int carrierBytes() {
    return (int) Math.max(1, this == COMPLEX64 || this == COMPLEX128 ? bits / 16 : bits / 8);
  }

  /** Of one {@link #carrier} in the machine's order. A boolean's is a byte's. Not for strings. */
  ValueLayout carrierLayout() {
    return switch (carrierBytes()) {
      case Byte.BYTES -> ValueLayout.JAVA_BYTE;
      case Short.BYTES -> ValueLayout.JAVA_SHORT_UNALIGNED;
      case Integer.BYTES ->
          carrier == float.class
              ? ValueLayout.JAVA_FLOAT_UNALIGNED
              : ValueLayout.JAVA_INT_UNALIGNED;
      default ->
          carrier == double.class
              ? ValueLayout.JAVA_DOUBLE_UNALIGNED
              : ValueLayout.JAVA_LONG_UNALIGNED;
    };
  }

  /** Throws unless each element is exactly one {@link #carrier}. */
  void checkNestable() {
    if (bits != carrierBytes() * 8L) {
      throw OrtlaneException.invalid(
          "An element of %s is not one Java value, so no nested array holds it. Use a flat array.",
          this);
    }
  }

  long bytesOf(long[] shape) {
    try {
      long total = bits;
      for (long size : shape) {
        if (size < 0) {
          throw OrtlaneException.invalid(
              "The shape %s has a negative size.", Arrays.toString(shape));
        }
        total = Math.multiplyExact(total, size);
      }
      return Math.ceilDiv(total, 8);
    } catch (ArithmeticException overflow) {
      throw OrtlaneException.invalid("A tensor of %s is too large for memory.", describe(shape));
    }
  }

  /** Such as "float32 [1,8]". */
  String describe(long[] shape) {
    return this + " " + Arrays.toString(shape).replace(" ", "");
  }

  /** The name that NumPy or ml_dtypes uses, such as "float32" or "bool". */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
