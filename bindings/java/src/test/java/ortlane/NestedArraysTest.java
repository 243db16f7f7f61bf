package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class NestedArraysTest {
  @AutoClose private final Model affine = load("affine");

  private static Tensor copyOf(Object array) {
    return Tensor.copyOf(TensorView.ofNested(array));
  }

  private static void assertComesBack(DType dtype, Object[] array, TensorView view) {
    try (Tensor tensor = Tensor.copyOf(view)) {
      assertEquals(dtype, tensor.dtype());
      assertArrayEquals(array, tensor.toNestedArray(array.getClass()));
    }
  }

  private static void assertComesBack(DType dtype, Object[] array) {
    assertComesBack(dtype, array, TensorView.ofNested(array));
  }

  @Test
  void aModelTakesAndGivesThemAndEachCallReadsTheRowsAnew() {
    float[][] x = {{1, 2, 3}, {4, 5, 6}};
    var inputs = Map.of("x", TensorView.ofNested(x));
    try (Outputs out = affine.run(inputs)) {
      assertArrayEquals(
          new float[][] {{3, 5, 7}, {9, 11, 13}}, out.tensor("y").toNestedArray(float[][].class));
    }
    x[0][0] = 10;
    x[1] = new float[] {7, 8, 9};
    assertAffine(new float[] {10, 2, 3, 7, 8, 9}, affine.submit(inputs).join());
  }

  @Test
  void elementsAreInRowMajorOrderAtAnyRank() {
    int[][][][] nested = new int[2][3][1][4];
    int[] flat = new int[24];
    Arrays.setAll(flat, i -> nested[i / 12][i / 4 % 3][0][i % 4] = 100 + i);
    assertArrayEquals(new long[] {2, 3, 1, 4}, copyOf(nested).shape());
    assertArrayEquals(flat, copyOf(nested).toIntArray());
    assertComesBack(DType.INT32, nested, TensorView.of(flat, 2, 3, 1, 4));
    assertArrayEquals(flat, copyOf(flat).toNestedArray(int[].class));
  }

  @Test
  void everyKindOfElementComesBack() {
    assertComesBack(DType.FLOAT32, new float[][] {{1.5f, Float.NaN}, {-0f, 4}});
    assertComesBack(DType.FLOAT64, new double[][] {{0.1}, {-0.2}});
    assertComesBack(DType.INT16, new short[][] {{1, -2}, {3, 4}});
    assertComesBack(DType.INT64, new long[][] {{Long.MIN_VALUE, 2}, {3, 4}});
    assertComesBack(DType.BOOL, new boolean[][] {{true, false, false}, {false, true, true}});
    assertComesBack(DType.STRING, new String[][] {{"a\0b", ""}, {"🙂", "d"}});
    byte[][][] pixels = {{{1, -1}}, {{3, 4}}};
    assertComesBack(DType.UINT8, pixels, TensorView.ofNested(DType.UINT8, pixels));
    short[][] bits = {{0x3e00}, {(short) 0xc100}};
    TensorView halves = TensorView.ofNested(DType.FLOAT16, bits);
    assertComesBack(DType.FLOAT16, bits, halves);
    assertComesBack(DType.FLOAT16, new float[][] {{1.5f}, {-2.5f}}, halves);
  }

  @Test
  void anEmptyArrayHasItsShapeOrIsRefusedForHidingIt() {
    assertArrayEquals(new long[] {0}, copyOf(new long[0]).shape());
    assertArrayEquals(new long[] {2, 3, 0}, copyOf(new float[2][3][0]).shape());
    assertInvalid("float[][] has no rows on axis 0", () -> copyOf(new float[0][3]));
    assertInvalid("no rows on axis 1", () -> copyOf(new String[2][0][3]));
    assertComesBack(DType.FLOAT32, new float[2][0]);
    assertComesBack(DType.FLOAT32, new float[0][], TensorView.of(new float[0], 0, 3));
    assertComesBack(DType.FLOAT32, new float[2][0][], TensorView.of(new float[0], 2, 0, 3));
    TensorView tooWide = TensorView.of(new float[0], 0, 1L << 40);
    assertInvalid("too large", () -> Tensor.copyOf(tooWide).toNestedArray(float[][].class));
  }

  @Test
  void aRaggedOrNullRowIsNamed() {
    assertInvalid(
        "Row [1][0] of the int[][][] has the length 3, where 2 is needed",
        () -> TensorView.ofNested(new int[][][] {{{1, 2}}, {{3, 4, 5}}}));
    assertInvalid("Row [1] of", () -> TensorView.ofNested(new int[][][] {{{1}}, {{2}, {3}}}));
    assertInvalid("ragged", () -> TensorView.ofNested(new float[][] {{}, {1}}));
    assertInvalid("Row [0] of the long[][] is null", () -> TensorView.ofNested(new long[2][]));
    assertInvalid("Row [1] of the int[][] is null", () -> copyOf(new int[][] {{1}, null}));
    assertInvalid("String 2 of", () -> copyOf(new String[][] {{"a", "b"}, {null, "d"}}));
  }

  @Test
  void aRowThatIsReplacedByALongerOneFailsTheCall() {
    float[][] x = new float[2][4];
    var inputs = Map.of("x", TensorView.ofNested(x));
    x[1] = new float[1 << 20];
    assertInvalid("Row [1]", () -> affine.run(inputs));
  }

  @Test
  void otherTypesAreRefusedWithTheOneToUse() {
    for (Object data :
        List.of(1f, "text", List.of(1f), new Float[1][1], new char[1][1], new Object[1])) {
      assertInvalid(data.getClass().getSimpleName() + " is not", () -> TensorView.ofNested(data));
    }
    assertInvalid("pass a DType", () -> TensorView.ofNested(new byte[1][1]));
    assertInvalid("such as long[][]", () -> TensorView.ofNested(DType.UINT64, new int[1][1]));
    assertInvalid("from a String", () -> TensorView.ofNested(DType.STRING, "text"));
    assertInvalid("flat array", () -> TensorView.ofNested(DType.INT4, new byte[1][1]));
    assertInvalid("flat array", () -> TensorView.ofNested(DType.COMPLEX64, new float[1][2]));

    Tensor matrix = copyOf(new float[2][3]);
    for (Class<?> type : List.of(float[].class, int[][].class, byte[][].class, Object.class)) {
      assertInvalid("Read it as float[][], not", () -> matrix.toNestedArray(type));
    }
    Tensor scalar = Tensor.copyOf(TensorView.of(new float[1]));
    assertInvalid("scalar", () -> scalar.toNestedArray(float.class));
    matrix.close();
    assertFails(ErrorCode.CLOSED, "closed", () -> matrix.toNestedArray(float[][].class));
  }
}
