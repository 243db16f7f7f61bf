package ortlane;

import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.net.URL;
import java.net.URLConnection;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** libortlane, from the jar. A failure to load it is an exception, and may be tried again. */
final class Library {
  private static final String OVERRIDE = "ortlane.library";
  private static final String WORKER = "ortlane-worker"; // Tuning looks for it beside the library.
  private static SymbolLookup symbols;

  private Library() {}

  static synchronized MemorySegment find(String name) {
    if (symbols == null) {
      String chosen = System.getProperty(OVERRIDE);
      symbols = chosen != null ? open(Path.of(chosen)) : openOwn();
    }
    return symbols
        .find(name)
        .orElseThrow(
            () -> unavailable("libortlane has no " + name + ". Use the one in this jar.", null));
  }

  /**
   * Copies files out of jars, into a new folder that only this user can enter, so that nobody can
   * replace them before they are loaded.
   */
  static Path extract(List<URL> resources) {
    try {
      Path folder = Files.createTempDirectory("ortlane").toAbsolutePath();
      folder.toFile().deleteOnExit();
      for (URL resource : resources) {
        String path = resource.getPath();
        Path file = folder.resolve(path.substring(path.lastIndexOf('/') + 1));
        file.toFile().deleteOnExit();
        URLConnection connection = resource.openConnection();
        connection.setUseCaches(false); // A cached jar stays open for good.
        try (InputStream bytes = connection.getInputStream()) {
          Files.copy(bytes, file);
        }
      }
      return folder;
    } catch (IOException | IllegalStateException failure) {
      throw unavailable(
          "A library could not be extracted: "
              + failure
              + ". Point java.io.tmpdir at a folder that can be written.",
          failure);
    }
  }

  private static SymbolLookup openOwn() {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    URL resource = Library.class.getResource("native/" + platform + "/libortlane.so");
    URL worker = Library.class.getResource("native/" + platform + "/" + WORKER);
    if (resource == null || worker == null) {
      throw unavailable(
          "This jar has no library for "
              + platform
              + ". ortlane runs on 64-bit Linux: build the"
              + " jar there.",
          null);
    }
    Path folder = extract(List.of(resource, worker));
    // If this fails, only tuning does, and its error says that the program could not be started.
    folder.resolve(WORKER).toFile().setExecutable(true);
    return open(folder.resolve("libortlane.so"));
  }

  @SuppressWarnings("restricted")
  private static SymbolLookup open(Path file) {
    try {
      return SymbolLookup.libraryLookup(file, Arena.global());
    } catch (IllegalArgumentException failure) {
      throw unavailable(
          file
              + " could not be loaded. It needs a folder that is not mounted noexec, and a glibc"
              + " and libstdc++ as new as it was built with. Set java.io.tmpdir to another folder,"
              + " or "
              + OVERRIDE
              + " to another copy.",
          failure);
    }
  }

  private static OrtlaneException unavailable(String message, Throwable cause) {
    var failure = new OrtlaneException(ErrorCode.UNAVAILABLE, message);
    failure.initCause(cause);
    return failure;
  }
}
