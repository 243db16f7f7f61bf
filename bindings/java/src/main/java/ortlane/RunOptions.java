package ortlane;

import static ortlane.Nulls.noNulls;
import static ortlane.Nulls.notNull;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Options for one call. Build them once, and pass them to many. */
public final class RunOptions {
  public static final RunOptions DEFAULT = builder().build();

  static final long NO_TIMEOUT = Long.MAX_VALUE;

  /** Null leaves it to the model. */
  final WhenFull whenFull;

  /** Null if the call has none. */
  final CancelToken cancel;

  final long timeoutNanos;
  final Map<String, Tensor> intoTensors;
  final Map<String, TensorView> intoViews;
  private final List<String> outputs;
  private final boolean keepOnDevice;
  private final Long stream;

  private RunOptions(Builder builder) {
    outputs = builder.outputs;
    intoTensors = Map.copyOf(builder.intoTensors);
    intoViews = Map.copyOf(builder.intoViews);
    keepOnDevice = builder.keepOnDevice;
    stream = builder.stream;
    timeoutNanos = builder.timeoutNanos;
    whenFull = builder.whenFull;
    cancel = builder.cancel;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** An {@code ortlane_run_options}, but for how the request waits, which {@link Room} decides. */
  long encode(Call call, Destinations into) {
    long struct = call.zeros(Structs.RunOptions.SIZE);
    Memory.setLong(struct + Structs.RunOptions.OWN_SIZE, Structs.RunOptions.SIZE);
    if (!outputs.isEmpty()) {
      long[] names = outputs.stream().mapToLong(call::text).toArray();
      Memory.setLong(struct + Structs.RunOptions.OUTPUTS, call.longs(names));
      Memory.setLong(struct + Structs.RunOptions.OUTPUT_COUNT, names.length);
    }
    if (!into.tensors.isEmpty()) {
      Call.Array destinations = Arguments.destinations(call, into.tensors);
      Memory.setLong(struct + Structs.RunOptions.INTO, destinations.address());
      Memory.setLong(struct + Structs.RunOptions.INTO_COUNT, destinations.count());
    }
    if (stream != null) {
      Memory.setBoolean(struct + Structs.RunOptions.HAS_STREAM, true);
      Memory.setLong(struct + Structs.RunOptions.STREAM, stream);
    }
    if (cancel != null) {
      Memory.setLong(struct + Structs.RunOptions.CANCEL, call.hold(cancel.handle));
    }
    Memory.setBoolean(struct + Structs.RunOptions.KEEP_ON_DEVICE, keepOnDevice);
    return struct;
  }

  public static final class Builder {
    private List<String> outputs = List.of();
    private final Map<String, Tensor> intoTensors = new HashMap<>();
    private final Map<String, TensorView> intoViews = new HashMap<>();
    private boolean keepOnDevice;
    private Long stream;
    private long timeoutNanos = NO_TIMEOUT;
    private WhenFull whenFull;
    private CancelToken cancel;

    private Builder() {}

    public RunOptions build() {
      return new RunOptions(this);
    }

    /** The outputs to compute, in the order wanted. None asks for all. */
    public Builder outputs(String... names) {
      outputs = noNulls(names, "names");
      return this;
    }

    /** A host or device buffer for an output, of exactly its type and shape. */
    public Builder into(String output, Tensor buffer) {
      intoTensors.put(notNull(output, "output"), notNull(buffer, "buffer"));
      intoViews.remove(output);
      return this;
    }

    /**
     * Your own buffer, segment or array for an output, of exactly its type and shape. It has been
     * written when the call returns or its future completes, and the results leave that output out.
     *
     * <p>A run on a platform thread writes direct buffers and native segments in place, where it
     * would read them in place. Any other output is copied once more. Another thread does that for
     * {@code submit}, which so refuses memory of a confined arena.
     */
    public Builder into(String output, TensorView buffer) {
      notNull(output, "output");
      notNull(buffer, "buffer").checkWritable(output);
      intoViews.forEach(
          (other, view) -> {
            if (!other.equals(output) && view.overlaps(buffer)) {
              throw OrtlaneException.invalid(
                  "The buffers for outputs \"%s\" and \"%s\" overlap. Give each output memory of"
                      + " its own.",
                  other, output);
            }
          });
      intoViews.put(output, buffer);
      intoTensors.remove(output);
      return this;
    }

    /** Leaves tensor results on the model's device. */
    public Builder keepOnDevice(boolean keep) {
      keepOnDevice = keep;
      return this;
    }

    /**
     * Reads and writes device tensors in this {@code cudaStream_t}'s order. When every result stays
     * on the device, a run may then return before the GPU has finished. The stream is a raw
     * pointer, which must outlast the results.
     */
    public Builder stream(long stream) {
      this.stream = stream;
      return this;
    }

    /** How long the request may wait before it starts. It does not limit the run itself. */
    public Builder timeout(Duration timeout) {
      timeoutNanos = TimeUnit.NANOSECONDS.convert(notNull(timeout, "timeout"));
      return this;
    }

    /** Overrides the model's option. Null, as at the start, leaves it. */
    public Builder whenFull(WhenFull whenFull) {
      this.whenFull = whenFull;
      return this;
    }

    /** A token that fails the call as {@code CANCELLED}, whether it waits or runs; or null. */
    public Builder cancel(CancelToken token) {
      cancel = token;
      return this;
    }
  }
}
