package ortlane;

/** Cancels the calls whose {@link RunOptions} name it, whether they wait or run. */
public final class CancelToken {
  final Handle handle;
  private volatile boolean cancelled;

  public CancelToken() {
    try (Call call = new Call()) {
      long token = call.result(Function.CANCEL_TOKEN_NEW);
      handle = new Handle("token", token, Function.CANCEL_TOKEN_FREE);
    }
  }

  /**
   * Fails those calls as {@code CANCELLED}, and later ones too. A node or a CUDA graph that has
   * been launched finishes first, so a call may still return its answer. Any thread may call it.
   */
  public void cancel() {
    cancelled = true;
    try (Call call = new Call()) {
      call.invoke(Function.CANCEL_TOKEN_CANCEL, call.hold(handle));
    }
  }

  public boolean isCancelled() {
    return cancelled;
  }
}
