package ortlane;

import static ortlane.Nulls.noNulls;
import static ortlane.Nulls.notNull;

import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;

/**
 * A loaded model, which any number of threads may share.
 *
 * {@snippet :
 * try (Model model = Model.load(Path.of("net.onnx"));
 *     Outputs out = model.run(Map.of("x", TensorView.of(pixels, 1, 3, 224, 224)))) {
 *   float[] y = out.tensor("y").toFloatArray();
 * }
 * }
 *
 * <p>A thread that is interrupted while it waits for room in the queue fails as {@link
 * ErrorCode#CANCELLED}, and stays interrupted. A virtual thread is not pinned while it waits.
 */
public sealed class Model implements AutoCloseable permits Pipeline {
  /** Only the cleaner frees it, since ports and stats outlast {@link #close}. */
  final Handle handle;

  private final Requests requests;

  /** In the order of {@code ortlane_port_role}. */
  private enum Role {
    INPUTS,
    OUTPUTS,
    OVERRIDABLE_INITIALIZERS,
    INTERMEDIATES
  }

  /** Calls the C function that makes a model. */
  interface Loader {
    long load(Call call, long options);
  }

  Model(Options options, Loader loader) {
    notNull(options, "options");
    Ortlane.runtime();
    handle = new Handle("model", Exit.after(() -> load(options, loader)), Function.MODEL_FREE);
    try (Call call = new Call()) {
      Room room = new Room(call, call.hold(handle));
      requests = new Requests(handle, Function.MODEL_RUN, Function.MODEL_SUBMIT, room);
    }
  }

  public static Model load(Path file) {
    return load(file, Options.DEFAULT);
  }

  /** Loads an {@code .onnx} or {@code .ort} file. */
  public static Model load(Path file, Options options) {
    String path = Call.nativePath(notNull(file, "file"));
    return new Model(
        options, (call, encoded) -> call.result(Function.MODEL_LOAD, call.text(path), encoded));
  }

  public static Model load(byte[] bytes, Options options) {
    return load(MemorySegment.ofArray(notNull(bytes, "bytes")), options);
  }

  /** The bytes are read before this returns. External data is looked for in {@code baseDir}. */
  public static Model load(MemorySegment bytes, Options options) {
    long size = notNull(bytes, "bytes").byteSize();
    TensorView view = TensorView.of(DType.UINT8, bytes, size);
    return new Model(
        options,
        (call, encoded) ->
            call.result(Function.MODEL_LOAD_BYTES, view.address(call), size, encoded));
  }

  public List<Port> inputs() {
    return ports(Role.INPUTS);
  }

  public List<Port> outputs() {
    return ports(Role.OUTPUTS);
  }

  /** Initializers that a call may override by passing them as inputs. */
  public List<Port> overridableInitializers() {
    return ports(Role.OVERRIDABLE_INITIALIZERS);
  }

  /** Of a pipeline: the outputs that a later model reads. A call gets them only by asking. */
  public List<Port> intermediates() {
    return ports(Role.INTERMEDIATES);
  }

  public Metadata metadata() {
    try (Call call = new Call()) {
      return Metadata.read(call.result(Function.MODEL_METADATA, call.hold(handle)));
    }
  }

  public Location device() {
    try (Call call = new Call()) {
      return Location.unpack(call.result(Function.MODEL_DEVICE, call.hold(handle)));
    }
  }

  public Outputs run(Map<String, ? extends Input> inputs) {
    return run(inputs, RunOptions.DEFAULT);
  }

  /** Inputs have been read when this returns, unless a stream orders the reading. */
  public Outputs run(Map<String, ? extends Input> inputs, RunOptions options) {
    return requests.run(Requests.Feed.of(inputs), options);
  }

  public CompletableFuture<Outputs> submit(Map<String, ? extends Input> inputs) {
    return submit(inputs, RunOptions.DEFAULT);
  }

  /**
   * Copies the inputs, waits for room in the queue, and returns. Wrong inputs and a full queue
   * throw here; later failures reach the future. Its {@code cancel} withdraws a request that has
   * not started, and returns false for one that has. Its dependent stages may block.
   */
  public CompletableFuture<Outputs> submit(
      Map<String, ? extends Input> inputs, RunOptions options) {
    return requests.submit(Requests.Feed.of(inputs), options);
  }

  /** An input whose declared shape is fixed may be left out of {@code shapes}. */
  public Slot slot(Map<String, long[]> shapes) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.shapes(call, shapes);
      long slot =
          call.result(Function.MODEL_SLOT, call.hold(handle), array.address(), array.count());
      return new Slot(call, slot, requests.room());
    }
  }

  /** Host memory of zeros, to reuse as an input or with {@code into}. For a GPU it is pinned. */
  public Tensor buffer(DType dtype, long... shape) {
    notNull(dtype, "dtype");
    notNull(shape, "shape");
    try (Call call = Call.waiting()) {
      long model = call.hold(handle);
      long buffer =
          call.result(
              Function.MODEL_BUFFER, model, dtype.ordinal(), call.longs(shape), shape.length);
      return Value.adopt(call, buffer).tensor();
    }
  }

  public Sequence sequence() {
    return sequence(Map.of());
  }

  /**
   * Starts a sequence of a model that has the option {@code state}. State that {@code start} leaves
   * out is zeros. Its other inputs are copied to the device once, and feed every step.
   */
  public Sequence sequence(Map<String, ? extends Input> start) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.inputs(call, start, "start");
      long sequence =
          call.result(Function.MODEL_SEQUENCE, call.hold(handle), array.address(), array.count());
      return new Sequence(sequence, requests.room());
    }
  }

  public Outputs runSequences(List<Sequence> sequences, Map<String, ? extends Input> inputs) {
    return runSequences(sequences, inputs, RunOptions.DEFAULT);
  }

  /**
   * One step of each sequence, which get one row of the inputs each, in order. The outputs have
   * their rows in that order too. If it fails, no sequence has stepped.
   */
  public Outputs runSequences(
      List<Sequence> sequences, Map<String, ? extends Input> inputs, RunOptions options) {
    List<Sequence> stepping = noNulls(sequences, "sequences");
    Requests.Feed feed =
        call -> {
          long[] held = stepping.stream().mapToLong(sequence -> sequence.hold(call)).toArray();
          Call.Array array = Arguments.inputs(call, inputs, "inputs");
          return new long[] {call.longs(held), held.length, array.address(), array.count()};
        };
    return requests.runHere(Function.MODEL_RUN_SEQUENCES, feed, options);
  }

  public void warmUp(Map<String, ? extends Input> examples) {
    warmUp(examples, RunOptions.DEFAULT);
  }

  /** Prepares every lane for calls with these inputs' shapes and these options' outputs. */
  public void warmUp(Map<String, ? extends Input> examples, RunOptions options) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.inputs(call, examples, "examples");
      warmUp(call, Function.MODEL_WARM_UP, array, options);
    }
  }

  public void warmUpShapes(Map<String, long[]> shapes) {
    warmUpShapes(shapes, RunOptions.DEFAULT);
  }

  /** As {@link #warmUp}, with generated values. An input of a fixed shape may be left out. */
  public void warmUpShapes(Map<String, long[]> shapes, RunOptions options) {
    try (Call call = Call.waiting()) {
      warmUp(call, Function.MODEL_WARM_UP_SHAPES, Arguments.shapes(call, shapes), options);
    }
  }

  public Tuning tune(Map<String, ? extends Input> examples) {
    return tune(examples, Tuning.DEFAULT_BUDGET, (candidate, done, total) -> true);
  }

  /**
   * Times the settings that matter for inputs like these, each in a process of its own. The fastest
   * whose answers match go in the cache, for later loads. This model takes them too, and loses its
   * plans, unless it is serving requests or sequences.
   *
   * @param progress called ten times a second, with the candidate as its step and the counts of
   *     candidates. False, or an interrupt, ends the search, which keeps its best so far.
   */
  public Tuning tune(Map<String, ? extends Input> examples, Duration budget, Progress progress) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.inputs(call, examples, "examples");
      return Tuning.search(call, Function.MODEL_TUNE, handle, array, budget, progress);
    }
  }

  public Tuning tuneShapes(Map<String, long[]> shapes) {
    return tuneShapes(shapes, Tuning.DEFAULT_BUDGET, (candidate, done, total) -> true);
  }

  /** As {@link #tune}, with generated values. An input of a fixed shape may be left out. */
  public Tuning tuneShapes(Map<String, long[]> shapes, Duration budget, Progress progress) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.shapes(call, shapes);
      return Tuning.search(call, Function.MODEL_TUNE_SHAPES, handle, array, budget, progress);
    }
  }

  /**
   * A test for whether this {@code cudaStream_t} has passed the work now queued on it. Memory that
   * earlier calls on that stream were given may then be freed.
   */
  public BooleanSupplier mark(long stream) {
    Handle mark;
    try (Call call = new Call()) {
      long made = call.result(Function.MODEL_MARK, call.hold(handle), stream);
      mark = new Handle("mark", made, Function.MARK_FREE);
    }
    return () -> {
      try (Call call = new Call()) {
        return call.result(Function.MARK_PASSED, call.hold(mark)) != 0;
      }
    };
  }

  public Stats stats() {
    try (Call call = new Call()) {
      return Stats.read(call, call.hold(handle));
    }
  }

  public Report report() {
    return new Report(text(Function.MODEL_REPORT_TEXT), text(Function.MODEL_REPORT_JSON));
  }

  /** Gives back the memory that no weight, plan, running request or held result needs. */
  public void trim() {
    trim(false);
  }

  /** With {@code plans}, drops those too. Shapes that come back get new ones. */
  public void trim(boolean plans) {
    try (Call call = Call.waiting()) {
      call.invoke(Function.MODEL_TRIM, call.hold(handle), plans ? 1 : 0);
    }
  }

  /**
   * Waits for running requests, fails waiting and later ones as {@link ErrorCode#CLOSED}, and frees
   * the model. Results stay valid, and so do the ports, stats and report.
   */
  @Override
  public void close() {
    try (Call call = Call.waiting()) {
      call.invoke(Function.MODEL_CLOSE, call.hold(handle));
    }
  }

  private static long load(Options options, Loader loader) {
    try (Call call = Call.waiting()) {
      long encoded = options.encode(call);
      if (options.progress == null) {
        return loader.load(call, encoded);
      }
      try (ProgressUpcall progress = new ProgressUpcall(options.progress)) {
        call.invoke(Function.OPTIONS_SET_PROGRESS, encoded, progress.address(), 0);
        try {
          return loader.load(call, encoded);
        } catch (OrtlaneException failure) {
          progress.rethrow();
          throw failure;
        }
      }
    }
  }

  private List<Port> ports(Role role) {
    try (Call call = new Call()) {
      long ports = call.zeros(Structs.POINTER);
      long count = call.result(Function.MODEL_PORTS, call.hold(handle), role.ordinal(), ports);
      return Memory.getList(Memory.getLong(ports), count, Structs.Port.SIZE, Port::read);
    }
  }

  private void warmUp(Call call, Function function, Call.Array array, RunOptions options) {
    try (Destinations into = requests.destinations(options, null)) {
      long encoded = options.encode(call, into);
      call.invoke(function, call.hold(handle), array.address(), array.count(), encoded);
    }
  }

  private String text(Function function) {
    try (Call call = new Call()) {
      long text = call.result(function, call.hold(handle));
      try {
        return Memory.ALL.getString(text);
      } finally {
        Function.TEXT_FREE.invoke(text);
      }
    }
  }
}
