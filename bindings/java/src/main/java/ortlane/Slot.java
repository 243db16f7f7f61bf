package ortlane;

import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * Input buffers that the caller fills in place, again and again. They start as zeros. On a GPU they
 * are pinned, so a run makes no host copy; with {@code into}, it allocates no tensor either.
 */
public final class Slot implements AutoCloseable {
  /** For {@code rows}: the buffers whole. */
  public static final long ALL_ROWS = -1;

  private final Requests requests;
  private final Outputs buffers;

  Slot(Call call, long slot, Room room) {
    Handle handle = new Handle("slot", slot, Function.SLOT_FREE);
    requests = new Requests(handle, Function.SLOT_RUN, Function.SLOT_SUBMIT, room);
    buffers = new Outputs(handle, call.result(Function.SLOT_INPUTS, call.hold(handle)));
  }

  /** Every buffer by name, in the model's order. */
  public Map<String, Value> inputs() {
    return buffers.asMap();
  }

  /** Fill it through {@link Tensor#segment}, {@link Tensor#buffer} or {@link Tensor#copyFrom}. */
  public Tensor input(String name) {
    return buffers.tensor(name);
  }

  public Outputs run() {
    return run(ALL_ROWS, RunOptions.DEFAULT);
  }

  public Outputs run(long rows) {
    return run(rows, RunOptions.DEFAULT);
  }

  /**
   * Uses only {@code rows} on each input's batch axis, or else an open first one. A buffer for
   * {@code into} may have more rows, of which the first are written.
   */
  public Outputs run(long rows, RunOptions options) {
    return requests.run(call -> new long[] {rows}, options);
  }

  /** As {@link #run}, for options that send every result {@code into} a buffer. */
  public void runInto(long rows, RunOptions options) {
    requests.runInto(call -> new long[] {rows}, options);
  }

  public CompletableFuture<Outputs> submit() {
    return submit(ALL_ROWS, RunOptions.DEFAULT);
  }

  public CompletableFuture<Outputs> submit(long rows) {
    return submit(rows, RunOptions.DEFAULT);
  }

  /** As {@link Model#submit}, but the buffers must stay unchanged until the future is done. */
  public CompletableFuture<Outputs> submit(long rows, RunOptions options) {
    return requests.submit(call -> new long[] {rows}, options);
  }

  /** Requests that were already made keep the buffers, and finish. */
  @Override
  public void close() {
    buffers.close();
  }
}
