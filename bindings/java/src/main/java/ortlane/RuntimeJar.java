package ortlane;

import java.net.URL;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The ONNX Runtime in Microsoft's {@code onnxruntime} or {@code onnxruntime_gpu} jar. */
final class RuntimeJar {
  private static final String RUNTIME = System.mapLibraryName("onnxruntime");
  private static final String CUDA = provider("cuda");

  /** The runtime looks for its providers beside itself. */
  private static final List<String> FILES =
      List.of(RUNTIME, CUDA, provider("shared"), provider("tensorrt"));

  private RuntimeJar() {}

  /** The extracted runtime, if a class loader has one. Of two jars, the GPU's is taken. */
  static Optional<Path> extract(ClassLoader... loaders) {
    for (ClassLoader loader : loaders) {
      Optional<String> folder =
          Stream.of(CUDA, RUNTIME)
              .flatMap(name -> copies(loader, name))
              .map(RuntimeJar::folderOf)
              .findFirst();
      if (folder.isPresent()) {
        List<URL> files =
            FILES.stream()
                .flatMap(name -> copies(loader, name))
                .filter(file -> folderOf(file).equals(folder.get()))
                .toList();
        return Optional.of(Library.extract(files).resolve(RUNTIME));
      }
    }
    return Optional.empty();
  }

  private static String provider(String name) {
    return System.mapLibraryName("onnxruntime_providers_" + name);
  }

  private static Stream<URL> copies(ClassLoader loader, String name) {
    String processor = System.getProperty("os.arch").replace("amd64", "x64");
    String system = Library.WINDOWS ? "win-" : "linux-";
    String resource = "ai/onnxruntime/native/" + system + processor + "/" + name;
    return loader == null ? Stream.empty() : loader.resources(resource);
  }

  private static String folderOf(URL file) {
    String text = file.toString();
    return text.substring(0, text.lastIndexOf('/'));
  }
}
