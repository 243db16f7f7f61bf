package ortlane;

import static ortlane.Fixture.*;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CountDownLatch;

/**
 * What can only be seen from outside a JVM. Arguments: the scenario, how to end ("return" or
 * "exit"), and a delay in milliseconds. It prints nothing unless something is wrong.
 */
final class Scenarios {
  private static final Map<String, TensorView> IMAGE =
      Map.of("x", TensorView.of(counting(0, 16 * 64 * 64), 1, 16, 64, 64));

  private Scenarios() {}

  public static void main(String[] arguments) throws InterruptedException {
    switch (arguments[0]) {
      case "loading" -> loadOnADaemon();
      case "running" -> runOnDaemons();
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

  private static boolean exit(String step, long done, long total) {
    System.exit(0);
    return true;
  }

  private static void repeatOnADaemon(Runnable action) {
    Thread.ofPlatform()
        .daemon()
        .start(
            () ->
                assertFails(
                    ErrorCode.CLOSED,
                    "exiting",
                    () -> {
                      while (true) {
                        action.run();
                      }
                    }));
  }

  /** Returns early in the first load, while ONNX Runtime is constructing its static objects. */
  private static void loadOnADaemon() throws InterruptedException {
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

  private static void runOnDaemons() {
    Model model = load(file("convolutions"), options().threads(2));
    for (int i = 0; i < 4; i++) {
      repeatOnADaemon(() -> model.run(IMAGE).close());
    }
  }

  private static void queueWork() {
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
