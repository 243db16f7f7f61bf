package ortlane;

import static ortlane.Nulls.notNull;

import java.nio.file.Path;
import java.util.Optional;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The library, and the process's one copy of ONNX Runtime. That is the first of: the one given to
 * {@link #useRuntime}; the one that ORTLANE_RUNTIME names; the one in Microsoft's jar on the class
 * path; one in a Python environment or on the library path.
 */
public final class Ortlane {
  private static final Lock CHOOSING = new ReentrantLock();
  private static RuntimeInfo runtime;

  /**
   * A copy of ONNX Runtime.
   *
   * @param hasCuda whether it was built with the CUDA provider. There may still be no GPU.
   */
  public record RuntimeInfo(String version, String path, boolean hasCuda) {}

  private Ortlane() {}

  /** ortlane's own version, such as "0.1.0". */
  public static String version() {
    return Memory.ALL.getString(Function.VERSION.invoke());
  }

  /** The copy in use, which this finds and loads if there is none yet. */
  public static RuntimeInfo runtime() {
    CHOOSING.lock();
    try {
      if (runtime == null) {
        runtime = Exit.after(Ortlane::findRuntime);
      }
      return runtime;
    } finally {
      CHOOSING.unlock();
    }
  }

  /** Uses this copy of ONNX Runtime, beside which its providers lie. Call it before any load. */
  public static void useRuntime(Path library) {
    notNull(library, "library");
    CHOOSING.lock();
    try {
      runtime = Exit.after(() -> open(library));
    } finally {
      CHOOSING.unlock();
    }
  }

  /**
   * Adds a Python {@code site-packages} to search first for ONNX Runtime and NVIDIA's libraries.
   */
  public static void addPackageFolder(Path folder) {
    notNull(folder, "folder");
    try (Call call = new Call()) {
      call.invoke(Function.ADD_PACKAGE_FOLDER, call.text(Call.nativePath(folder)));
    }
  }

  /**
   * Sends the library's messages, and ONNX Runtime's, to {@code logger}, on a thread of its own.
   * Debugging messages are made only if the logger takes them now. Null, as at the start, sends
   * them nowhere. The logger before gets what is still queued for it before this returns.
   */
  public static void logTo(System.Logger logger) {
    Log.sendTo(logger);
  }

  /** The jar comes before the search, because a program declares it and a machine does not. */
  private static RuntimeInfo findRuntime() {
    if (!System.getenv().getOrDefault("ORTLANE_RUNTIME", "").isEmpty()) {
      return describeRuntime();
    }
    String jarAdvice = "In Java, add com.microsoft.onnxruntime:onnxruntime or onnxruntime_gpu.";
    Optional<Path> fromJar =
        RuntimeJar.extract(
            Ortlane.class.getClassLoader(), Thread.currentThread().getContextClassLoader());
    try {
      if (fromJar.isPresent()) {
        return open(fromJar.get());
      }
    } catch (OrtlaneException unusable) {
      // Another dependency may have brought in an old jar.
      jarAdvice = "The ONNX Runtime jar on the class path is of no use: " + unusable.getMessage();
    }
    try {
      return describeRuntime();
    } catch (OrtlaneException missing) {
      throw new OrtlaneException(missing.code(), missing.getMessage() + "\n" + jarAdvice);
    }
  }

  private static RuntimeInfo open(Path library) {
    try (Call call = Call.waiting()) {
      call.invoke(Function.USE_RUNTIME_LIBRARY, call.text(Call.nativePath(library)));
    }
    return describeRuntime();
  }

  private static RuntimeInfo describeRuntime() {
    try (Call call = Call.waiting()) {
      long info = call.result(Function.RUNTIME_DESCRIBE);
      return new RuntimeInfo(
          Memory.getText(info + Structs.RuntimeInfo.VERSION),
          Memory.getText(info + Structs.RuntimeInfo.PATH),
          Memory.getBoolean(info + Structs.RuntimeInfo.HAS_CUDA));
    }
  }
}
