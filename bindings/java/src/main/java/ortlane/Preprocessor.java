package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Arrays;
import java.util.stream.Collectors;

/** Makes one of a model's inputs from something smaller, on the device. */
public final class Preprocessor {
  private final String text;

  private Preprocessor(String text) {
    this.text = text;
  }

  /**
   * Feed NAME.masks, uint64 [batch, planes], and NAME.values, of that shape and the input's type.
   * Element b of a plane is its value where bit b is set, least significant first, else 0.
   */
  public static Preprocessor bitPlanes() {
    return new Preprocessor("bit_planes");
  }

  /**
   * Feed uint8 [batch, height, width, channels]. The model gets {@code (x / 255 - mean) / std}, as
   * NCHW. Give one value for all channels, or one for each, in the order that the model takes them.
   */
  public static Preprocessor image(double[] mean, double[] std) {
    return image(mean, std, false);
  }

  /** With {@code bgr}, the three channels are reversed: BGR pixels for an RGB model, or back. */
  public static Preprocessor image(double[] mean, double[] std, boolean bgr) {
    notNull(mean, "mean");
    notNull(std, "std");
    return new Preprocessor("image:mean=" + join(mean) + ":std=" + join(std) + (bgr ? ":bgr" : ""));
  }

  /** As above, for frames of any size, which are resized first. */
  public static Preprocessor image(double[] mean, double[] std, boolean bgr, Resize resize) {
    notNull(resize, "resize");
    return new Preprocessor(image(mean, std, bgr) + ":" + resize);
  }

  /** As the command's {@code --preprocess} spells it. */
  @Override
  public String toString() {
    return text;
  }

  private static String join(double[] values) {
    return Arrays.stream(values).mapToObj(Double::toString).collect(Collectors.joining(","));
  }
}
