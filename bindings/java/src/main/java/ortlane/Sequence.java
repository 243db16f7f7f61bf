package ortlane;

import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * One caller's recurrent state, kept on the device. Calls take effect in the order they are made.
 */
public final class Sequence implements AutoCloseable {
  private final Requests requests;

  Sequence(long sequence, Room room) {
    Handle handle = new Handle("sequence", sequence, Function.SEQUENCE_FREE);
    requests = new Requests(handle, Function.SEQUENCE_RUN, Function.SEQUENCE_SUBMIT, room);
  }

  public Outputs run(Map<String, ? extends Input> inputs) {
    return run(inputs, RunOptions.DEFAULT);
  }

  /**
   * One step. {@code inputs} leave out the state, and the results have it only if it is asked for.
   * A step that fails leaves the state as it was.
   */
  public Outputs run(Map<String, ? extends Input> inputs, RunOptions options) {
    return requests.run(Requests.Feed.of(inputs), options);
  }

  public CompletableFuture<Outputs> submit(Map<String, ? extends Input> inputs) {
    return submit(inputs, RunOptions.DEFAULT);
  }

  /** As {@link Model#submit}. The steps after one that fails still run. */
  public CompletableFuture<Outputs> submit(
      Map<String, ? extends Input> inputs, RunOptions options) {
    return requests.submit(Requests.Feed.of(inputs), options);
  }

  /** A host copy of the state, whose {@link Outputs#asMap} can start or reset a sequence. */
  public Outputs state() {
    try (Call call = Call.waiting()) {
      return Outputs.adopt(call.result(Function.SEQUENCE_STATE, hold(call)));
    }
  }

  /** A new sequence that starts where this one is now. */
  public Sequence fork() {
    try (Call call = Call.waiting()) {
      return new Sequence(call.result(Function.SEQUENCE_FORK, hold(call)), requests.room());
    }
  }

  public void reset() {
    reset(Map.of());
  }

  /** Goes back to the sequence's start, but for the parts of the state that {@code state} gives. */
  public void reset(Map<String, ? extends Input> state) {
    try (Call call = Call.waiting()) {
      Call.Array array = Arguments.inputs(call, state, "state");
      call.invoke(Function.SEQUENCE_RESET, hold(call), array.address(), array.count());
    }
  }

  /** Waits for the submitted steps, and frees the state. */
  @Override
  public void close() {
    Handle handle = requests.target();
    if (handle.tryAcquire()) {
      try (Call call = Call.waiting()) {
        call.invoke(Function.SEQUENCE_CLOSE, handle.address());
      } finally {
        handle.close();
        handle.release();
      }
    }
  }

  long hold(Call call) {
    return call.hold(requests.target());
  }
}
