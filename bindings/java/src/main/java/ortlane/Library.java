package ortlane;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.net.URL;
import java.net.URLConnection;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/** libortlane, from the jar. A failure to load it is an exception, and may be tried again. */
final class Library {
  static final boolean WINDOWS = System.getProperty("os.name").startsWith("Windows");

  private static final String OVERRIDE = "ortlane.library";
  private static final String LIBRARY = System.mapLibraryName("ortlane");

  /** Tuning looks for it beside the library. */
  private static final String WORKER = WINDOWS ? "ortlane-worker.exe" : "ortlane-worker";

  /** Only a build by MinGW has these. Windows would not look for them beside the library. */
  private static final List<String> MINGW_RUNTIME =
      List.of("libwinpthread-1.dll", "libgcc_s_seh-1.dll", "libstdc++-6.dll");

  private static final String MARKER = "ortlane-in-use";
  private static final List<FileOutputStream> MARKERS = new ArrayList<>();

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
      if (WINDOWS) removeFoldersOfEndedProcesses(folder);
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

  /**
   * Windows cannot delete a loaded library, so a process leaves its folders, and the next removes
   * them. Nor can it delete an open file, which is how a folder shows that its process still runs.
   */
  private static synchronized void removeFoldersOfEndedProcesses(Path own) throws IOException {
    MARKERS.add(new FileOutputStream(own.resolve(MARKER).toFile()));
    try (var folders = Files.newDirectoryStream(own.getParent(), "ortlane*")) {
      for (Path folder : folders) {
        if (Files.isSymbolicLink(folder) || !folder.resolve(MARKER).toFile().delete()) continue;
        for (File file : Objects.requireNonNullElse(folder.toFile().listFiles(), new File[0])) {
          file.delete();
        }
        folder.toFile().delete();
      }
    }
  }

  private static SymbolLookup openOwn() {
    String system = WINDOWS ? "Windows" : System.getProperty("os.name");
    String platform = system + "-" + System.getProperty("os.arch");
    List<URL> resources =
        Stream.concat(Stream.of(LIBRARY, WORKER), MINGW_RUNTIME.stream())
            .map(name -> Library.class.getResource("native/" + platform + "/" + name))
            .toList();
    if (resources.get(0) == null || resources.get(1) == null) {
      throw unavailable(
          "This jar has no library for "
              + platform
              + ". ortlane runs on 64-bit Linux and Windows: build the jar there.",
          null);
    }
    Path folder = extract(resources.stream().filter(Objects::nonNull).toList());
    // If this fails, only tuning does, and its error says that the program could not be started.
    folder.resolve(WORKER).toFile().setExecutable(true);
    MINGW_RUNTIME.stream().map(folder::resolve).filter(Files::exists).forEach(Library::open);
    return open(folder.resolve(LIBRARY));
  }

  @SuppressWarnings("restricted")
  private static SymbolLookup open(Path file) {
    try {
      return SymbolLookup.libraryLookup(file, Arena.global());
    } catch (IllegalArgumentException failure) {
      throw unavailable(
          file
              + " could not be loaded. It needs a folder from which programs may run (not noexec),"
              + " and C and C++ libraries as new as it was built with. Set java.io.tmpdir to"
              + " another folder, or "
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
