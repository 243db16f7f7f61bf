package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Map;

/**
 * Maps by name, as the C API's arrays. Each is copied first, since another thread may resize it.
 * {@code argument} is the name that the public method has for the map.
 */
final class Arguments {
  private Arguments() {}

  /** Of {@code ortlane_input}. */
  static Call.Array inputs(Call call, Map<String, ? extends Input> inputs, String argument) {
    return encode(
        call,
        inputs,
        argument,
        Structs.Input.SIZE,
        (struct, input) -> {
          switch (input) {
            case TensorView view -> view.encode(call, struct);
            case Value value -> Memory.setLong(struct + Structs.Input.VALUE, value.hold(call));
          }
        });
  }

  /** Of {@code ortlane_named_shape}. */
  static Call.Array shapes(Call call, Map<String, long[]> shapes) {
    return encode(
        call,
        shapes,
        "shapes",
        Structs.NamedShape.SIZE,
        (struct, shape) -> {
          Memory.setLong(struct + Structs.NamedShape.SHAPE, call.longs(shape));
          Memory.setLong(struct + Structs.NamedShape.RANK, shape.length);
        });
  }

  /** Of {@code ortlane_destination}. */
  static Call.Array destinations(Call call, Map<String, Tensor> into) {
    return encode(
        call,
        into,
        "into",
        Structs.Entry.SIZE,
        (struct, tensor) -> Memory.setLong(struct + Structs.Entry.VALUE, tensor.hold(call)));
  }

  private interface Encoder<T> {
    void encode(long struct, T value);
  }

  /** Each of these structs starts with its name. */
  private static <T> Call.Array encode(
      Call call,
      Map<String, ? extends T> map,
      String argument,
      long structSize,
      Encoder<T> encoder) {
    Object[] entries = notNull(map, argument).entrySet().toArray();
    long structs = call.zeros(entries.length * structSize);
    for (int i = 0; i < entries.length; i++) {
      @SuppressWarnings("unchecked")
      var entry = (Map.Entry<String, T>) entries[i];
      if (entry.getKey() == null) {
        throw Nulls.refusal(argument + " has a key that");
      }
      if (entry.getValue() == null) {
        throw Nulls.refusal(argument + "[\"" + entry.getKey() + "\"]");
      }
      long struct = structs + i * structSize;
      Memory.setLong(struct, call.text(entry.getKey()));
      encoder.encode(struct, entry.getValue());
    }
    return new Call.Array(structs, entries.length);
  }
}
