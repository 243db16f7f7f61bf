package ortlane;

import java.net.URL;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The ONNX Runtime in Microsoft's {@code onnxruntime} or {@code onnxruntime_gpu} jar. */
final class RuntimeJar {
  private static final String RUNTIME = "libonnxruntime.so";
  private static final String CUDA = "libonnxruntime_providers_cuda.so";

  /** The runtime looks for its providers beside itself. */
  private static final List<String> FILES =
      List.of(
          RUNTIME,
          CUDA,
          "libonnxruntime_providers_shared.so",
          "libonnxruntime_providers_tensorrt.so");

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

  private static Stream<URL> copies(ClassLoader loader, String name) {
    String processor = System.getProperty("os.arch").replace("amd64", "x64");
    String resource = "ai/onnxruntime/native/linux-" + processor + "/" + name;
    return loader == null ? Stream.empty() : loader.resources(resource);
  }

  private static String folderOf(URL file) {
    String text = file.toString();
    return text.substring(0, text.lastIndexOf('/'));
  }
}
