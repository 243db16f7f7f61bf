package ortlane;

import java.lang.reflect.Array;
import java.util.Arrays;

/**
 * A Java array of any rank, whose rows all have one length at each depth.
 *
 * @param shape as the array had it when this was made. Its rows may have been replaced since
 */
record NestedArray(Object root, long[] shape) {
  /** Gets an innermost array, and the row-major index of its first element. */
  interface RowAction {
    void accept(Object row, long first);
  }

  /** Takes the rank from the array's type, and the sizes from its first rows. */
  static NestedArray of(Object root) {
    long[] shape = new long[rankOf(root.getClass())];
    Object first = root;
    for (int axis = 0; axis < shape.length && first != null; axis++) {
      shape[axis] = Array.getLength(first);
      if (axis + 1 == shape.length) {
        break;
      }
      if (shape[axis] == 0) {
        throw OrtlaneException.invalid(
            "The %s has no rows on axis %d, so it does not show the sizes of its later axes. Pass"
                + " an empty flat array and the shape to TensorView.of.",
            root.getClass().getSimpleName(), axis);
      }
      first = ((Object[]) first)[0];
    }
    NestedArray array = new NestedArray(root, shape);
    array.check();
    return array;
  }

  /** {@code flat} is an array of the elements in row-major order. */
  static Object split(Object flat, int[] sizes) {
    Object root = Array.newInstance(flat.getClass().componentType(), sizes);
    new NestedArray(root, Arrays.stream(sizes).asLongStream().toArray())
        .forEachRow(
            (row, first) -> System.arraycopy(flat, (int) first, row, 0, sizes[sizes.length - 1]));
    return root;
  }

  static int rankOf(Class<?> type) {
    return type.isArray() ? 1 + rankOf(type.componentType()) : 0;
  }

  static Class<?> elementOf(Class<?> type) {
    return type.isArray() ? elementOf(type.componentType()) : type;
  }

  /** Throws if a row is null, or has another length than the shape says. */
  void check() {
    forEachRow((row, first) -> {});
  }

  /** Checks each row before {@code action} gets it, so that no copy can pass the tensor's end. */
  void forEachRow(RowAction action) {
    visit(root, new int[shape.length], 0, 0, action);
  }

  /** {@code node} is number {@code place} at its depth, and {@code indices} lead to it. */
  private void visit(Object node, int[] indices, int axis, long place, RowAction action) {
    if (node == null) {
      throw OrtlaneException.invalid("%s is null. Give it an array.", describe(indices, axis));
    }
    if (Array.getLength(node) != shape[axis]) {
      throw OrtlaneException.invalid(
          "%s has the length %d, where %d is needed. A tensor cannot be ragged, so pad its rows to"
              + " one length.",
          describe(indices, axis), Array.getLength(node), shape[axis]);
    }
    long first = place * shape[axis];
    if (axis + 1 == shape.length) {
      action.accept(node, first);
      return;
    }
    for (int index = 0; index < shape[axis]; index++) {
      indices[axis] = index;
      visit(((Object[]) node)[index], indices, axis + 1, first + index, action);
    }
  }

  /** Such as "Row [1][0] of the float[][][]". */
  private String describe(int[] indices, int depth) {
    StringBuilder text = new StringBuilder("Row ");
    for (int axis = 0; axis < depth; axis++) {
      text.append('[').append(indices[axis]).append(']');
    }
    return text + " of the " + root.getClass().getSimpleName();
  }
}
