package ortlane;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.*;
import static ortlane.Fixture.*;

import java.io.IOException;
import java.nio.file.Files;
import java.util.Map;
import org.junit.jupiter.api.Test;

class MetadataTest {
  @Test
  void metadataKeepsItsNuls() throws IOException {
    String affine = Files.readString(file("affine"), ISO_8859_1);
    String edited = affine.replace("green", "gr\0en").replace("ortlane tests", "ortlane\0tests");
    try (Model model = Model.load(edited.getBytes(ISO_8859_1), options().build())) {
      assertEquals("ortlane\0tests", model.metadata().producer());
      assertEquals(Map.of("colour", "gr\0en"), model.metadata().custom());
    }
  }
}
