package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Locale;

/** How {@link Preprocessor#image} resizes frames. Each method returns a changed copy. */
public final class Resize {
  /** What becomes of a frame whose proportions are not those of the size. */
  public enum Fit {
    /** Each axis has a scale of its own. */
    STRETCH,
    /** The whole frame, centred between two bars. */
    LETTERBOX,
    /** The centre of the frame. */
    CROP
  }

  /** As OpenCV's INTER_LINEAR and INTER_NEAREST. */
  public enum Sampling {
    BILINEAR,
    NEAREST
  }

  private final ProcessorSettings settings;

  private Resize(ProcessorSettings settings) {
    this.settings = settings;
  }

  /** Stretches frames to this size, with bilinear sampling. */
  public static Resize to(int height, int width) {
    return new Resize(ProcessorSettings.NONE.with("size", height + "," + width));
  }

  public Resize fit(Fit fit) {
    notNull(fit, "fit");
    return new Resize(settings.with("fit", fit.name().toLowerCase(Locale.ROOT)));
  }

  public Resize sampling(Sampling sampling) {
    notNull(sampling, "sampling");
    return new Resize(settings.with("sampling", sampling.name().toLowerCase(Locale.ROOT)));
  }

  /** The grey level of a letterbox's bars. The default is 114. */
  public Resize fill(int level) {
    return new Resize(settings.with("fill", level));
  }

  /** Shrinks as Pillow does, instead of as OpenCV does. */
  public Resize antialias(boolean value) {
    return new Resize(settings.with("antialias", value ? 1 : 0));
  }

  /** As the command's {@code --preprocess} spells these settings. */
  @Override
  public String toString() {
    return settings.toString();
  }
}
