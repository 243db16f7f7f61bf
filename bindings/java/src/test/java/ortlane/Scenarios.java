package ortlane;

import static java.nio.channels.FileChannel.MapMode.READ_WRITE;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static ortlane.Fixture.*;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.Linker;
import java.lang.foreign.SymbolLookup;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * What can only be seen from outside a JVM. Arguments: the scenario, how to end ("return" or
 * "exit"), a delay in milliseconds, and a file for proof that a call finished. It prints nothing
 * unless something is wrong.
 */
final class Scenarios {
  private static final Map<String, TensorView> IMAGE =
      Map.of("x", TensorView.of(counting(0, 16 * 64 * 64), 1, 16, 64, 64));

  private Scenarios() {}

  public static void main(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "loading" -> loadOnADaemon();
      case "running" -> runOnADaemon(Path.of(arguments[3]));
      case "slow-load" -> startASlowLoad(Path.of(arguments[3]));
      case "queued" -> queueWork();
      case "hook" -> runInAShutdownHook();
      case "progress" -> load(file("affine"), options().progress(Scenarios::exit));
      case "retry" -> retryAfterAMissingLibrary();
      default -> throw new AssertionError(arguments[0]);
    }
    Thread.sleep(Duration.ofMillis(Long.parseLong(arguments[2])));
    if (arguments[1].equals("exit")) {
      System.exit(0);
    }
  }

  /** Gives a thread that is still in ONNX Runtime time to trip over its destroyed objects. */
  private static void lingerAtExit() {
    if (Library.WINDOWS) return; // It ends the other threads before it destroys any object.
    SymbolLookup libc = Linker.nativeLinker().defaultLookup();
    long microseconds = 300_000;
    Downcall.invoke(
        libc.find("__cxa_atexit").orElseThrow(),
        libc.find("usleep").orElseThrow().address(),
        microseconds);
  }

  private static boolean exit(String step, long done, long total) {
    System.exit(0);
    return true;
  }

  private static void repeatOnADaemon(Runnable action) {
    Runnable repeat =
        () -> {
          try {
            while (true) {
              action.run();
            }
          } catch (OrtlaneException failure) {
            // An exit stops a load at its next report of progress, and refuses the next load.
            if (failure.code() != ErrorCode.CANCELLED && failure.code() != ErrorCode.CLOSED) {
              throw failure;
            }
          }
        };
    Thread.ofPlatform().daemon().start(repeat);
  }

  /** Returns early in the first load, which constructs static objects in ONNX Runtime. */
  private static void loadOnADaemon() throws InterruptedException {
    lingerAtExit();
    CountDownLatch loading = new CountDownLatch(1);
    Progress signal =
        (_, _, _) -> {
          loading.countDown();
          return true;
        };
    Ortlane.runtime();
    repeatOnADaemon(
        () -> {
          try (Model model = load(file("convolutions"), options().progress(signal))) {
            model.run(IMAGE);
          }
        });
    loading.await();
  }

  /** The run writes straight into the file, and only at its very end. */
  private static void runOnADaemon(Path proof) throws IOException {
    Model model = load("loop");
    TensorView trips = TensorView.of(new long[] {GPU ? 20_000 : 200_000});
    var inputs = Map.of("x", TensorView.of(new float[8], 1, 8), "trips", trips);
    try (FileChannel file = FileChannel.open(proof, CREATE, READ, WRITE)) {
      long mapped = file.map(READ_WRITE, 0, 8 * Float.BYTES, Arena.global()).address();
      Tensor y = Tensor.wrap(mapped, Location.CPU, DType.FLOAT32, 1, 8);
      repeatOnADaemon(() -> model.run(inputs, RunOptions.builder().into("y", y).build()).close());
    }
    await("it runs", () -> model.stats().requests() > 0);
  }

  private static void startASlowLoad(Path proof) throws InterruptedException {
    CountDownLatch loading = new CountDownLatch(1);
    Supplier<Path> slowLoad =
        () -> {
          loading.countDown();
          await("the exit has begun", Scenarios::loadsAreRefused);
          LockSupport.parkNanos(Duration.ofMillis(200).toNanos());
          return assertDoesNotThrow(() -> Files.writeString(proof, "loaded"));
        };
    repeatOnADaemon(() -> Exit.after(slowLoad));
    loading.await();
  }

  private static void queueWork() {
    lingerAtExit();
    Model model = load("convolutions");
    for (int i = 0; i < 200; i++) {
      model.submit(IMAGE).thenAccept(Outputs::close);
    }
  }

  private static void runInAShutdownHook() {
    Model model = load("affine");
    Runnable lastRequests =
        () -> {
          await("ortlane's own hook has run", Scenarios::loadsAreRefused);
          assertAffine(counting(1, 4), model.run(row(1)));
          assertAffine(counting(2, 4), model.submit(row(2)).join());
        };
    Runtime.getRuntime().addShutdownHook(new Thread(lastRequests));
  }

  private static boolean loadsAreRefused() {
    try (Model _ = load("affine")) {
      return false;
    } catch (OrtlaneException refused) {
      return refused.code() == ErrorCode.CLOSED;
    }
  }

  private static void retryAfterAMissingLibrary() {
    System.setProperty("ortlane.library", "/no/such/libortlane.so");
    assertFails(ErrorCode.UNAVAILABLE, "ortlane.library", () -> load("affine"));
    System.clearProperty("ortlane.library");
    assertFails(ErrorCode.UNAVAILABLE, "such", () -> Ortlane.useRuntime(Path.of("/no/such.so")));
    assertAffine(counting(1, 4), load("affine").run(row(1)));
  }
}
