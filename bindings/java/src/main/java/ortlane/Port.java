package ortlane;

import java.util.List;
import java.util.Optional;

/**
 * An input or output, as the model declares it.
 *
 * @param type in ONNX's notation, such as "seq(tensor(float))"
 * @param description such as "float16 [batch,112,8,8]"
 * @param kind {@code NONE} for what ortlane cannot carry: sparse and opaque values
 * @param dtype of a tensor, of a sequence's tensors, or of a map's values
 * @param keyDtype of a map, or of a sequence's maps
 * @param shape empty when the model does not state the rank
 * @param optional whether a call may leave this input out
 */
public record Port(
    String name,
    String type,
    String description,
    Value.Kind kind,
    DType dtype,
    DType keyDtype,
    Optional<List<Dimension>> shape,
    boolean optional) {

  /**
   * One axis of a port.
   *
   * @param size -1 when the model leaves it open
   * @param name may be empty, and is a hint only: models reuse one name for different sizes
   */
  public record Dimension(long size, String name) {
    private static Dimension read(long struct) {
      return new Dimension(
          Memory.getLong(struct + Structs.Dimension.EXTENT),
          Memory.getText(struct + Structs.Dimension.NAME));
    }
  }

  static Port read(long struct) {
    List<Dimension> shape =
        Memory.getList(
            Memory.getLong(struct + Structs.Port.SHAPE),
            Memory.getLong(struct + Structs.Port.RANK),
            Structs.Dimension.SIZE,
            Dimension::read);
    return new Port(
        Memory.getText(struct + Structs.Port.NAME),
        Memory.getText(struct + Structs.Port.TYPE),
        Memory.getText(struct + Structs.Port.DESCRIPTION),
        Value.Kind.of(Memory.getInt(struct + Structs.Port.KIND)),
        DType.of(Memory.getInt(struct + Structs.Port.DTYPE)),
        DType.of(Memory.getInt(struct + Structs.Port.KEY_DTYPE)),
        Memory.getBoolean(struct + Structs.Port.HAS_SHAPE) ? Optional.of(shape) : Optional.empty(),
        Memory.getBoolean(struct + Structs.Port.OPTIONAL));
  }
}
