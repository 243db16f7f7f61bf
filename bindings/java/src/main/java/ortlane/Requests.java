package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;

/** Runs and submits for a model, a slot or a sequence, whose C functions differ in little. */
record Requests(Handle target, Function runs, Function submits, Room room, AtomicBoolean hasRun) {
  /** It is never started. Memory that it may use is not confined to a thread. */
  private static final Thread ANOTHER_THREAD =
      Thread.ofVirtual().inheritInheritableThreadLocals(false).unstarted(() -> {});

  Requests(Handle target, Function runs, Function submits, Room room) {
    this(target, runs, submits, room, new AtomicBoolean());
  }

  /** Encodes the arguments that lie between a function's first and its options. */
  interface Feed {
    long[] encode(Call call);

    static Feed of(Map<String, ? extends Input> inputs) {
      return call -> {
        Call.Array array = Arguments.inputs(call, inputs, "inputs");
        return new long[] {array.address(), array.count()};
      };
    }
  }

  Outputs run(Feed feed, RunOptions options) {
    if (!Thread.currentThread().isVirtual()) {
      return runHere(runs, feed, options);
    }
    // This thread delivers, since a buffer may be confined to it.
    try (Destinations into = destinations(options, null)) {
      return into.deliver(send(feed, options, into, Runnable::run, Destinations.NONE).await());
    }
  }

  /** A run whose results nobody is handed, which saves making and freeing a handle on them. */
  void runInto(Feed feed, RunOptions options) {
    if (Thread.currentThread().isVirtual()) {
      run(feed, options).close();
      return;
    }
    try (Call call = new Call();
        Destinations into = destinations(options, call)) {
      invoke(call, runs, feed, options, into, 0);
      into.deliver();
    }
  }

  /** Also for a function that has no counterpart that submits. */
  Outputs runHere(Function function, Feed feed, RunOptions options) {
    try (Call call = Call.waiting();
        Destinations into = destinations(options, call)) {
      long out = call.zeros(Structs.POINTER);
      invoke(call, function, feed, options, into, out);
      return into.deliver(Outputs.adopt(Memory.getLong(out)));
    }
  }

  /** Dependent stages run on a thread of their own, where they hold up no other request. */
  CompletableFuture<Outputs> submit(Feed feed, RunOptions options) {
    notNull(options, "options")
        .intoViews
        .forEach((output, view) -> view.checkReachable(output, ANOTHER_THREAD));
    Destinations into = destinations(options, null);
    try {
      return send(feed, options, into, Thread::startVirtualThread, into);
    } catch (RuntimeException | Error refused) {
      into.close();
      throw refused;
    }
  }

  /** {@code call} is as for {@link Destinations#of}. A slot's run may use only its first rows. */
  Destinations destinations(RunOptions options, Call call) {
    return Destinations.of(notNull(options, "options"), call, runs == Function.SLOT_RUN);
  }

  private void invoke(
      Call call, Function function, Feed feed, RunOptions options, Destinations into, long out) {
    long struct = options.encode(call, into);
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

  /** The future delivers and closes {@code futuresOwn}, which is {@code into} or none. */
  private Pending send(
      Feed feed,
      RunOptions options,
      Destinations into,
      Executor completer,
      Destinations futuresOwn) {
    try (Call call = new Call()) {
      long struct = options.encode(call, into);
      room.enter(options, struct);
      try {
        long out = call.zeros(Structs.POINTER);
        call.invoke(submits, arguments(call, feed, struct, out));
        // The lambda also keeps the target from the cleaner, where freeing it would wait.
        Pending pending =
            new Pending(
                Memory.getLong(out),
                () -> this.room.leave(),
                completer,
                options.cancel,
                futuresOwn);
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
