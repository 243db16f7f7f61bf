package ortlane;

import static org.junit.jupiter.api.Assertions.*;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** On jars laid out as Microsoft's are. src/test/consumer runs a real one. */
class RuntimeJarTest {
  private static final List<String> GPU_FILES =
      Stream.of("onnxruntime", "onnxruntime_providers_cuda", "onnxruntime_providers_shared")
          .map(System::mapLibraryName)
          .toList();

  @TempDir Path folder;

  /** Each file holds the jar's name. */
  private URL jar(String name, List<String> files) throws IOException {
    Path jar = folder.resolve(name + " 🙂.jar");
    try (var zip = new ZipOutputStream(Files.newOutputStream(jar))) {
      for (String file : files) {
        for (String platform : List.of("linux-x64", "linux-aarch64", "win-x64")) {
          zip.putNextEntry(new ZipEntry("ai/onnxruntime/native/" + platform + "/" + file));
          zip.write(name.getBytes());
        }
      }
    }
    return jar.toUri().toURL();
  }

  @Test
  void theGpuJarIsPreferredAndItsProvidersLieBesideItInAPrivateFolder() throws IOException {
    URL[] jars = {jar("cpu", GPU_FILES.subList(0, 1)), jar("gpu", GPU_FILES)};
    try (var loader = new URLClassLoader(jars, null)) {
      Path runtime = RuntimeJar.extract(loader).orElseThrow();
      for (String file : GPU_FILES) {
        assertEquals("gpu", Files.readString(runtime.resolveSibling(file)));
      }
      if (OS.WINDOWS.isCurrentOs()) return;
      assertEquals(
          PosixFilePermissions.fromString("rwx------"),
          Files.getPosixFilePermissions(runtime.getParent()));
    }
  }

  @Test
  void withoutAJarThereIsNothingToExtract() throws IOException {
    try (var loader = new URLClassLoader(new URL[0], null)) {
      assertTrue(RuntimeJar.extract(loader, null).isEmpty());
    }
  }
}
