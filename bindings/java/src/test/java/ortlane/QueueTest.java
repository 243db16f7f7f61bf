package ortlane;

import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Futures, and waiting for room. */
class QueueTest {
  /** Together they take far longer than any test, which closes the model on them. */
  private static final int SLOW_REQUESTS = 1000;

  private static final int MORE_THAN_CARRIERS = Runtime.getRuntime().availableProcessors() + 2;

  /** The model adds 1 to x, once for each trip. */
  private static Map<String, TensorView> trips(long count) {
    return Map.of(
        "x", TensorView.of(counting(0, 8), 1, 8), "trips", TensorView.of(new long[] {count}));
  }

  private static Model busy(int maxQueue) {
    Model model = load(file("loop"), options().lanes(1).maxQueue(maxQueue));
    RunOptions overflow = RunOptions.builder().whenFull(WhenFull.OVERFLOW).build();
    var first = model.submit(trips(5_000));
    for (int i = 0; i < SLOW_REQUESTS; i++) {
      model.submit(trips(GPU ? 5_000 : 50_000), overflow);
    }
    first.join(); // Its place must not count as free while the others are past the limit.
    return model;
  }

  private static boolean waits(Thread thread) {
    return thread.getState() == Thread.State.WAITING
        || thread.getState() == Thread.State.TIMED_WAITING;
  }

  private static ErrorCode codeOf(CompletableFuture<?> future) {
    Throwable cause = assertThrows(CompletionException.class, future::join).getCause();
    return assertInstanceOf(OrtlaneException.class, cause).code();
  }

  @Test
  void submitHasReadItsInputsWhenItReturns() {
    try (Model model = load(file("affine"), options().maxQueue(4))) {
      float[] reused = new float[4];
      List<CompletableFuture<Outputs>> futures = new ArrayList<>();
      for (int seed = 0; seed < 500; seed++) {
        System.arraycopy(counting(seed, 4), 0, reused, 0, 4);
        futures.add(model.submit(Map.of("x", TensorView.of(reused, 1, 4))));
      }
      for (int seed = 0; seed < futures.size(); seed++) {
        assertAffine(counting(seed, 4), futures.get(seed).join());
      }
    }
  }

  @Test
  void wrongInputsThrowAndGiveTheirPlaceBackAndLaterFailuresReachTheFuture() {
    try (Model model = load(file("reshape"), options().maxQueue(1))) {
      TensorView x = TensorView.of(counting(0, 12), 12);
      for (int i = 0; i < 3; i++) {
        assertInvalid("shape", () -> model.submit(Map.of("x", x)));
        assertInvalid("shape", () -> model.run(Map.of("x", x)));
        var failing = model.submit(Map.of("x", x, "shape", TensorView.of(new long[] {5, 5}, 2)));
        assertEquals(ErrorCode.RUNTIME, codeOf(failing));
      }
    }
  }

  @Test
  void cancelWithdrawsOnlyARequestThatHasNotStarted() {
    CompletableFuture<Outputs> abandoned;
    try (Model model = busy(2 * SLOW_REQUESTS)) {
      var waiting = model.submit(trips(1));
      abandoned = model.submit(trips(1));
      assertTrue(waiting.cancel(true));
      assertTrue(waiting.isCancelled());
      assertTrue(waiting.cancel(true));
      assertEquals(1, model.stats().failedRequests());
    }
    assertEquals(ErrorCode.CLOSED, codeOf(abandoned));
    assertFalse(abandoned.cancel(true));
  }

  @Test
  void aCallbackThatBlocksOrCallsTheModelHoldsUpNoOtherRequest() {
    try (Model model = load(file("loop"), options().lanes(1))) {
      var gate = new CompletableFuture<Void>();
      Thread caller = Thread.currentThread();
      List<CompletableFuture<float[]>> blocked = new ArrayList<>();
      for (int i = 0; i < MORE_THAN_CARRIERS; i++) {
        blocked.add(
            model
                .submit(trips(5_000))
                .thenApply(
                    out -> {
                      if (Thread.currentThread() != caller) {
                        assertTrue(Thread.currentThread().isVirtual());
                        gate.join();
                      }
                      return y(model.run(trips(2)));
                    }));
      }
      assertArrayEquals(counting(3, 8), y(model.submit(trips(3)).join()));
      gate.complete(null);
      blocked.forEach(future -> assertArrayEquals(counting(2, 8), future.join()));
    }
  }

  @Test
  void aFullQueueRefusesOrTimesOutAsAsked() {
    try (Model model = busy(1)) {
      RunOptions fail = RunOptions.builder().whenFull(WhenFull.FAIL).build();
      RunOptions hurry = RunOptions.builder().timeout(Duration.ofMillis(1)).build();
      assertFails(ErrorCode.QUEUE_FULL, "max_queue", () -> model.submit(trips(1), fail));
      assertFails(ErrorCode.TIMEOUT, "", () -> model.submit(trips(1), hurry));
      assertFails(ErrorCode.TIMEOUT, "", () -> model.run(trips(1), hurry));
      assertEquals(3, model.stats().failedRequests());
    }
  }

  /** A queue of 1 makes them wait for room, and a long one for their results. */
  @ParameterizedTest
  @ValueSource(ints = {1, 2 * SLOW_REQUESTS})
  void moreVirtualThreadsThanCarriersCanWaitAtOnce(int maxQueue) throws Exception {
    List<Thread> threads;
    List<FutureTask<Outputs>> calls = new ArrayList<>();
    try (Model model = busy(maxQueue)) {
      for (int i = 0; i < MORE_THAN_CARRIERS; i++) {
        calls.add(new FutureTask<>(() -> model.run(trips(1))));
        calls.add(new FutureTask<>(() -> Offload.join(model.submit(trips(1)))));
      }
      threads = calls.stream().map(Thread::startVirtualThread).toList();
      await("all wait", () -> threads.stream().allMatch(QueueTest::waits));
    }
    for (FutureTask<Outputs> call : calls) {
      await("closing has ended the wait", call::isDone);
      assertEquals(ErrorCode.CLOSED, ((OrtlaneException) call.exceptionNow()).code());
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void anInterruptEndsTheWaitAndIsKept(boolean virtual) throws Exception {
    try (Model model = busy(1)) {
      var call =
          new FutureTask<>(
              () -> {
                assertFails(ErrorCode.CANCELLED, "interrupted", () -> model.run(trips(1)));
                return Thread.interrupted();
              });
      Thread thread = (virtual ? Thread.ofVirtual() : Thread.ofPlatform()).start(call);
      await("it waits", () -> waits(thread));
      thread.interrupt();
      assertTrue(call.get());
    }
  }

  @Test
  void thousandsOfVirtualThreadsGetTheirOwnAnswersFromBatches() throws Exception {
    var options = options().maxBatch(16).maxDelay(Duration.ofMillis(2)).maxQueue(64);
    try (Model model = load(vector("affine"), options);
        ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      List<Future<Outputs>> calls =
          Stream.iterate(0, seed -> seed + 1)
              .limit(3000)
              .map(seed -> threads.submit(() -> model.run(row(seed))))
              .toList();
      for (int seed = 0; seed < calls.size(); seed++) {
        assertAffine(counting(seed, 4), calls.get(seed).get());
      }
      assertEquals(calls.size(), model.stats().batchedRows());
      assertTrue(model.stats().batches() < calls.size());
    }
  }
}
