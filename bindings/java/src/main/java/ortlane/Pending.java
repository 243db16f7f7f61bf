package ortlane;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;

/** A submitted request. */
final class Pending extends CompletableFuture<Outputs> {
  final Handle future;
  private final Runnable leaveRoom;
  private final Executor completer;
  private final CancelToken token;
  private final Destinations into;

  Pending(
      long future, Runnable leaveRoom, Executor completer, CancelToken token, Destinations into) {
    this.future = new Handle("request", future, Function.FUTURE_FREE);
    this.leaveRoom = leaveRoom;
    this.completer = completer;
    this.token = token;
    this.into = into;
  }

  /** Fails for a request that has started, which is still using its slot and its buffers. */
  @Override
  public boolean cancel(boolean mayInterruptIfRunning) {
    return withdraw() ? super.cancel(false) : isCancelled();
  }

  /** Takes the outcome of a request that is done. */
  void finish() {
    leaveRoom.run();
    try (Call call = new Call()) {
      Outputs outputs = Outputs.adopt(call.result(Function.FUTURE_GET, call.hold(future)));
      completer.execute(() -> succeed(outputs));
    } catch (RuntimeException | Error failure) {
      into.close();
      completer.execute(() -> fail(failure));
    } finally {
      future.close();
    }
  }

  /** Waits as a run does: an interrupt ends the wait only if the request has not started. */
  Outputs await() {
    try {
      return get();
    } catch (InterruptedException interrupt) {
      if (withdraw()) {
        throw Room.interrupted();
      }
      Thread.currentThread().interrupt();
      return Offload.join(this);
    } catch (ExecutionException failed) {
      return Offload.join(this);
    }
  }

  private void succeed(Outputs outputs) {
    try (into) {
      if (isDone() || !complete(into.deliver(outputs))) {
        outputs.close(); // The caller has given up, as with orTimeout.
      }
    } catch (RuntimeException | Error failure) {
      completeExceptionally(failure);
    }
  }

  private void fail(Throwable failure) {
    // A token's cancellation is the same exception from a future as from a run.
    boolean byToken = token != null && token.isCancelled();
    if (!byToken && failure instanceof OrtlaneException e && e.code() == ErrorCode.CANCELLED) {
      super.cancel(false);
    } else {
      completeExceptionally(failure);
    }
  }

  private boolean withdraw() {
    try (Call call = new Call()) {
      return call.result(Function.FUTURE_CANCEL, call.hold(future)) != 0;
    } catch (OrtlaneException finished) {
      return false;
    }
  }
}
