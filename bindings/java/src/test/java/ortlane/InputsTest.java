package ortlane;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.nio.ByteOrder.BIG_ENDIAN;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class InputsTest {
  @AutoClose private final Model affine = load("affine");

  /** The longer ones are read in place if they are direct, aligned and in the machine's order. */
  @ParameterizedTest
  @CsvSource({"5, 0", "5, 3", "5000, 0", "5000, 8", "5000, 3"})
  void aBufferIsReadInItsOrderFromItsPositionToItsLimit(int length, int offset) {
    int seed = 0;
    int bytes = length * Float.BYTES;
    for (ByteOrder order : List.of(BIG_ENDIAN, LITTLE_ENDIAN)) {
      for (ByteBuffer pool :
          List.of(ByteBuffer.allocate(bytes + 50), ByteBuffer.allocateDirect(bytes + 50))) {
        float[] x = counting(++seed, length);
        pool.order(order).position(offset).limit(offset + bytes).asFloatBuffer().put(x);
        for (var buffer :
            List.of(
                pool,
                pool.slice().order(order),
                pool.asReadOnlyBuffer().order(order),
                pool.asFloatBuffer(),
                pool.asFloatBuffer().asReadOnlyBuffer())) {
          int position = buffer.position();
          assertAffine(x, affine.run(Map.of("x", TensorView.of(DType.FLOAT32, buffer, 1, length))));
          assertEquals(position, buffer.position());
        }
      }
    }
  }

  @Test
  void theBytesOfEachWidthAreSwapped() {
    ByteBuffer bytes = ByteBuffer.wrap(new byte[] {1, 2, 3, 4, 5, 6, 7, 8});
    assertArrayEquals(
        new short[] {0x0102, 0x0304, 0x0506, 0x0708},
        Tensor.copyOf(TensorView.of(bytes.asShortBuffer(), 4)).toShortArray());
    assertArrayEquals(
        new long[] {0x0102030405060708L},
        Tensor.copyOf(TensorView.of(bytes.asLongBuffer())).toLongArray());
    assertArrayEquals(
        new float[] {bytes.getFloat(0), bytes.getFloat(4)},
        Tensor.copyOf(TensorView.of(DType.COMPLEX64, bytes)).toFloatArray());
  }

  @Test
  void dataOfAnotherLengthOrTypeIsRefused() {
    FloatBuffer floats = FloatBuffer.allocate(8);
    assertInvalid("needs 8 values but was given 7", () -> TensorView.of(floats.position(1), 2, 4));
    assertInvalid("needs 4 values but was given 5", () -> TensorView.of(new int[5], 4));
    assertInvalid("needs 8 bytes", () -> TensorView.of(DType.INT64, ByteBuffer.allocate(7)));
    assertInvalid("needs 2 values", () -> TensorView.of(new String[1], 2));
    assertInvalid("negative", () -> TensorView.of(new float[4], -2, -2));
    assertInvalid("too large", () -> TensorView.of(new float[0], 1L << 32, 1L << 32));
    assertInvalid("from ints", () -> TensorView.of(DType.FLOAT32, IntBuffer.allocate(1)));
    assertInvalid("Pass a DType", () -> TensorView.of(ByteBuffer.allocate(1)));
    assertInvalid("Pass a DType", () -> TensorView.of(CharBuffer.wrap("a")));
    assertInvalid("String[]", () -> TensorView.of(DType.STRING, new byte[16]));
    assertInvalid("is null", () -> Tensor.copyOf(TensorView.of(new String[1], 1)));
    assertInvalid("float32", () -> affine.run(Map.of("x", TensorView.of(new int[1], 1, 1))));
    assertInvalid("NUL", () -> affine.run(Map.of("x\0y", row(0).get("x"))));
  }

  @Test
  void segmentsAreReadWhileTheirArenaIsOpen() {
    float[] x = counting(1, 5000);
    for (Arena arena : List.of(Arena.ofConfined(), Arena.ofShared())) {
      MemorySegment segment = arena.allocateFrom(JAVA_FLOAT_UNALIGNED, x).asReadOnly();
      var inputs = Map.of("x", TensorView.of(DType.FLOAT32, segment, 1, x.length));
      assertAffine(x, affine.run(inputs));
      var submitted = affine.submit(inputs);
      arena.close();
      assertAffine(x, submitted.join());
      assertThrows(IllegalStateException.class, () -> affine.run(inputs));
    }
  }

  @Test
  void moreDirectBuffersThanCanBeBorrowedKeepTheirOwnValues() {
    Random random = new Random(0);
    Map<String, byte[]> given = new HashMap<>();
    Map<String, TensorView> inputs = new HashMap<>();
    try (Model model = load("every_type")) {
      for (Port port : model.inputs()) {
        byte[] bytes = new byte[5000 * port.dtype().carrierBytes()];
        for (int i = 0; i < bytes.length; i++) {
          bytes[i] = (byte) random.nextInt(2);
        }
        ByteBuffer temporary = ByteBuffer.allocateDirect(bytes.length).put(0, bytes);
        given.put(port.name().replace("x_", "y_"), bytes);
        inputs.put(port.name(), TensorView.of(port.dtype(), temporary.order(LITTLE_ENDIAN), 5000));
      }
      assertTrue(inputs.size() > Downcall.MAX_BORROWED);
      System.gc();
      try (Outputs out = model.run(inputs)) {
        given.forEach(
            (name, bytes) ->
                assertEquals(
                    ByteBuffer.wrap(bytes), out.tensor(name).buffer().limit(bytes.length), name));
      }
    }
  }

  @Test
  void boolIsATypeLikeAnyOther() {
    boolean[] mask = {true, false, false, true, true, false, true};
    var inputs =
        Map.of(
            "mask", TensorView.of(mask, 7),
            "a", TensorView.of(counting(10, 7), 7),
            "b", TensorView.of(counting(20, 7), 7));
    try (Model model = load(vector("where"), options());
        Outputs out = model.run(inputs)) {
      assertArrayEquals(new float[] {10, 21, 22, 13, 14, 25, 16}, out.tensor("y").toFloatArray());
      assertArrayEquals(
          new boolean[] {false, true, true, false, false, true, false},
          out.tensor("other").toBooleanArray());
    }
  }

  @Test
  void aTensorIsReadOnlyAsWhatItHolds() {
    Tensor half = Tensor.copyOf(TensorView.of(DType.FLOAT16, new short[] {0x3e00}));
    Tensor brain = Tensor.copyOf(TensorView.of(DType.BFLOAT16, new short[] {(short) 0xc020}));
    Tensor texts = Tensor.copyOf(TensorView.of(new String[] {"a\0b", "🙂"}, 2));
    assertArrayEquals(new float[] {1.5f}, half.toFloatArray());
    assertArrayEquals(new float[] {-2.5f}, brain.toFloatArray());
    assertArrayEquals(new String[] {"a\0b", "🙂"}, texts.toStringArray());
    assertArrayEquals(new int[] {-7}, Tensor.copyOf(TensorView.of(new int[] {-7})).toIntArray());
    assertArrayEquals(
        new double[] {0.1}, Tensor.copyOf(TensorView.of(new double[] {0.1})).toDoubleArray());
    assertInvalid("Read it as short[]", half::toLongArray);
    assertInvalid("Read it as short[]", half::toStringArray);
    assertInvalid("toStringArray", texts::segment);
    assertInvalid("toStringArray", () -> texts.copyFrom(TensorView.of(new String[] {"", ""}, 2)));
    assertInvalid("not a sequence", half::items);
    assertInvalid("not a tensor", Value.none()::tensor);
  }

  @Test
  void everyTypeHasTheNumberAndTheWidthThatTheLibraryGivesIt() {
    var name = Library.find("ortlane_dtype_name");
    var bits = Library.find("ortlane_dtype_bits");
    for (DType dtype : List.of(DType.values()).subList(1, DType.values().length)) {
      assertEquals(Memory.ALL.getString(Downcall.invoke(name, dtype.ordinal())), dtype.toString());
      assertEquals(Downcall.invoke(bits, dtype.ordinal()), dtype.bytesOf(new long[] {8}));
    }
    assertEquals(0, Downcall.invoke(name, DType.values().length));
  }
}
