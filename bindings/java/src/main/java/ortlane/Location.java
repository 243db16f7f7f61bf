package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Locale;

/** Where a tensor's memory is, or where a model computes. */
public record Location(Kind kind, int index) {
  public static final Location CPU = new Location(Kind.CPU, 0);

  public enum Kind {
    CPU,
    CUDA,
    /** DirectML. A tensor there has a handle of the provider's, and no address. */
    DML,
    /** As {@link #DML}. */
    WEBGPU
  }

  public Location {
    notNull(kind, "kind");
  }

  public static Location cuda(int index) {
    return new Location(Kind.CUDA, index);
  }

  public boolean onHost() {
    return kind == Kind.CPU;
  }

  /** From the bits of an {@code ortlane_location}, which fill one register. */
  static Location unpack(long bits) {
    return (int) bits == Kind.CPU.ordinal()
        ? CPU
        : new Location(Kind.values()[(int) bits], (int) (bits >> 32));
  }

  long pack() {
    return (long) index << 32 | kind.ordinal();
  }

  /** "cpu", "cuda:N", "dml:N" or "webgpu:N". */
  @Override
  public String toString() {
    return onHost() ? "cpu" : kind.name().toLowerCase(Locale.ROOT) + ":" + index;
  }
}
