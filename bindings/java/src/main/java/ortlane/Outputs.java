package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The results of a call, in the order asked for. No later call overwrites them, and they outlive
 * the model. Closing frees them all, but for those kept with {@link Value#share}.
 */
public final class Outputs implements AutoCloseable {
  private final Handle owner;
  private final long outputs;
  private final Set<String> leftOut;

  /** {@code outputs} is an {@code ortlane_outputs} that lasts as long as {@code owner}. */
  Outputs(Handle owner, long outputs) {
    this(owner, outputs, Set.of());
  }

  private Outputs(Handle owner, long outputs, Set<String> leftOut) {
    this.owner = owner;
    this.outputs = outputs;
    this.leftOut = leftOut;
  }

  static Outputs adopt(long outputs) {
    return new Outputs(new Handle("result", outputs, Function.OUTPUTS_FREE), outputs);
  }

  /** Throws if there is no such output, or if it is not a tensor. */
  public Tensor tensor(String name) {
    return value(name).tensor();
  }

  public Value value(String name) {
    if (leftOut.contains(notNull(name, "name"))) {
      throw OrtlaneException.invalid(
          "Output \"%s\" was written to your own buffer. Read it there.", name);
    }
    try (Call call = new Call()) {
      call.hold(owner);
      return read(call.result(Function.OUTPUTS_FIND, outputs, call.text(name)));
    }
  }

  public List<String> names() {
    return List.copyOf(asMap().keySet());
  }

  /** Every result by name, in order. It can be another call's inputs as it is. */
  public Map<String, Value> asMap() {
    try (Call call = new Call()) {
      call.hold(owner);
      Map<String, Value> values = new LinkedHashMap<>();
      long items = Memory.getLong(outputs + Structs.Outputs.ITEMS);
      for (long i = 0; i < Memory.getLong(outputs + Structs.Outputs.COUNT); i++) {
        long output = items + i * Structs.Output.SIZE;
        values.put(Memory.getText(output + Structs.Output.NAME), read(output));
      }
      values.keySet().removeAll(leftOut);
      return Collections.unmodifiableMap(values);
    }
  }

  @Override
  public void close() {
    owner.close();
  }

  /** The same results, but for those that went to views. Closing either closes both. */
  Outputs without(Set<String> names) {
    return names.isEmpty() ? this : new Outputs(owner, outputs, names);
  }

  private Value read(long output) {
    long value = Memory.getLong(output + Structs.Output.VALUE);
    return Value.of(owner, false, value, output + Structs.Output.INFO);
  }
}
