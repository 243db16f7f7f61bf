package ortlane;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;

/** Runs and submits for a model, a slot or a sequence, whose C functions differ in little. */
record Requests(Handle target, Function runs, Function submits, Room room, AtomicBoolean hasRun) {
  Requests(Handle target, Function runs, Function submits, Room room) {
    this(target, runs, submits, room, new AtomicBoolean());
  }

  /** Encodes the arguments that lie between a function's first and its options. */
  interface Feed {
    long[] encode(Call call);

    static Feed of(Map<String, ? extends Input> inputs) {
      return call -> {
        Call.Array array = Arguments.inputs(call, inputs);
        return new long[] {array.address(), array.count()};
      };
    }
  }

  Outputs run(Feed feed, RunOptions options) {
    if (Thread.currentThread().isVirtual()) {
      return send(feed, options, Runnable::run).await();
    }
    return runHere(runs, feed, options);
  }

  /** A run whose results nobody is handed, which saves making and freeing a handle on them. */
  void runInto(Feed feed, RunOptions options) {
    if (Thread.currentThread().isVirtual()) {
      run(feed, options).close();
      return;
    }
    try (Call call = new Call()) {
      invoke(call, runs, feed, options, 0);
    }
  }

  /** Also for a function that has no counterpart that submits. */
  Outputs runHere(Function function, Feed feed, RunOptions options) {
    try (Call call = Call.waiting()) {
      long out = call.zeros(Structs.POINTER);
      invoke(call, function, feed, options, out);
      return Outputs.adopt(Memory.getLong(out));
    }
  }

  /** Dependent stages run on a thread of their own, where they hold up no other request. */
  CompletableFuture<Outputs> submit(Feed feed, RunOptions options) {
    return send(feed, options, Thread::startVirtualThread);
  }

  private void invoke(Call call, Function function, Feed feed, RunOptions options, long out) {
    long struct = options.encode(call);
    room.enter(options, struct);
    boolean first = !hasRun.get();
    if (first) {
      Exit.FIRST_RUNS.incrementAndGet();
    }
    try {
      call.invoke(function, arguments(call, feed, struct, out));
      if (first) {
        hasRun.set(true);
      }
    } finally {
      if (first) {
        Exit.FIRST_RUNS.decrementAndGet();
      }
      room.leave();
    }
  }

  private Pending send(Feed feed, RunOptions options, Executor completer) {
    try (Call call = new Call()) {
      long struct = options.encode(call);
      room.enter(options, struct);
      try {
        long out = call.zeros(Structs.POINTER);
        call.invoke(submits, arguments(call, feed, struct, out));
        // The lambda also keeps the target from the cleaner, where freeing it would wait.
        Pending pending =
            new Pending(Memory.getLong(out), () -> this.room.leave(), completer, options.cancel);
        Completions.watch(call, pending);
        return pending;
      } catch (RuntimeException | Error refused) {
        room.leave();
        throw refused;
      }
    }
  }

  private long[] arguments(Call call, Feed feed, long options, long out) {
    long[] fed = feed.encode(call);
    long[] all = new long[fed.length + 3];
    all[0] = call.hold(target);
    System.arraycopy(fed, 0, all, 1, fed.length);
    all[fed.length + 1] = options;
    all[fed.length + 2] = out;
    return all;
  }
}
