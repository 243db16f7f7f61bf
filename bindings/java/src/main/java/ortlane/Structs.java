package ortlane;

/**
 * The sizes and field offsets of the structs in ortlane.h, on 64-bit Linux. The header promises
 * that they never move.
 */
final class Structs {
  private Structs() {}

  static final long POINTER = 8;

  /** {@code ortlane_string} */
  interface Text {
    long DATA = 0, LENGTH = 8, SIZE = 16;
  }

  /** {@code ortlane_runtime_info} */
  interface RuntimeInfo {
    long VERSION = 0, PATH = 8, HAS_CUDA = 16;
  }

  /** {@code ortlane_log_record} */
  interface LogRecord {
    long SOURCE = 0, MESSAGE = 8, LEVEL = 16;
  }

  /** {@code ortlane_histogram} */
  interface Histogram {
    long NAME = 0, BOUNDS = 8, COUNTS = 16, BOUND_COUNT = 24, SUM = 32, SIZE = 40;
  }

  /** {@code ortlane_histograms} */
  interface Histograms {
    long ITEMS = 0, COUNT = 8;
  }

  /** {@code ortlane_value_info} */
  interface ValueInfo {
    long KIND = 0, DTYPE = 4, LOCATION = 8, DATA = 16, SHAPE = 24, RANK = 32, COUNT = 40;
    long BYTES = 48, SIZE = 56;
  }

  /** {@code ortlane_dimension} */
  interface Dimension {
    long EXTENT = 0, NAME = 8, SIZE = 16;
  }

  /** {@code ortlane_port} */
  interface Port {
    long NAME = 0, TYPE = 8, DESCRIPTION = 16, SHAPE = 24, RANK = 32, KIND = 40, DTYPE = 44;
    long KEY_DTYPE = 48, HAS_SHAPE = 52, OPTIONAL = 53, SIZE = 56;
  }

  /** {@code ortlane_metadata} */
  interface Metadata {
    long PRODUCER = 0, GRAPH_NAME = 8, DOMAIN = 16, DESCRIPTION = 24, GRAPH_DESCRIPTION = 32;
    long VERSION = 40, CUSTOM = 48, CUSTOM_COUNT = 56;
    long PRODUCER_SIZE = 64, GRAPH_NAME_SIZE = 72, DOMAIN_SIZE = 80, DESCRIPTION_SIZE = 88;
    long GRAPH_DESCRIPTION_SIZE = 96, CUSTOM_KEY_SIZES = 104, CUSTOM_VALUE_SIZES = 112;
  }

  /** {@code ortlane_metadata_entry}, {@code ortlane_destination} and {@code ortlane_stat} */
  interface Entry {
    long NAME = 0, VALUE = 8, SIZE = 16;
  }

  /** {@code ortlane_input} */
  interface Input {
    long DATA = 8, BYTES = 16, SHAPE = 24, RANK = 32, DTYPE = 40, VALUE = 56, SIZE = 64;
  }

  /** {@code ortlane_output} */
  interface Output {
    long NAME = 0, VALUE = 8, INFO = 16, SIZE = INFO + ValueInfo.SIZE;
  }

  /** {@code ortlane_outputs} */
  interface Outputs {
    long ITEMS = 0, COUNT = 8;
  }

  /** {@code ortlane_named_shape} */
  interface NamedShape {
    long SHAPE = 8, RANK = 16, SIZE = 24;
  }

  /** {@code ortlane_run_options}, but for its callbacks, which Java does not use. */
  interface RunOptions {
    long OWN_SIZE = 0, OUTPUTS = 8, OUTPUT_COUNT = 16, INTO = 24, INTO_COUNT = 32;
    long KEEP_ON_DEVICE = 40, HAS_STREAM = 41, HAS_TIMEOUT = 42, WHEN_FULL = 44, STREAM = 48;
    long TIMEOUT_NS = 56, CANCEL = 96, SIZE = 104;
  }
}
