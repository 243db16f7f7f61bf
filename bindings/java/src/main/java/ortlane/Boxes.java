package ortlane;

import static ortlane.Nulls.notNull;

import java.util.Locale;

/**
 * Non-maximum suppression of a detector's output. A call gets NAME.boxes, float32 [batch,
 * maxDetections, 4] as left, top, right and bottom, with NAME.scores, NAME.classes and NAME.count.
 * Behind a {@link Resize}, the boxes are in the frame's pixels. Each method returns a changed copy.
 */
public final class Boxes implements Postprocessor {
  /** Each anchor's values start with its box, as centre x, centre y, width and height. */
  public enum Layout {
    /** [batch, 4 + classes, anchors]. */
    YOLOV8,
    /** [batch, anchors, 5 + classes]. The fifth value multiplies the classes' scores. */
    YOLOV5
  }

  private final ProcessorSettings settings;

  private Boxes(ProcessorSettings settings) {
    this.settings = settings;
  }

  /** For an output of this layout, with the default settings. */
  public static Boxes of(Layout layout) {
    notNull(layout, "layout");
    return new Boxes(ProcessorSettings.NONE.with("layout", layout.name().toLowerCase(Locale.ROOT)));
  }

  /** A candidate's score must be above it. The default is 0.25. */
  public Boxes scoreThreshold(double value) {
    return new Boxes(settings.with("score_threshold", value));
  }

  /** A better box suppresses one that overlaps it by more. The default is 0.45. */
  public Boxes iouThreshold(double value) {
    return new Boxes(settings.with("iou_threshold", value));
  }

  /** The default is 300. */
  public Boxes maxDetections(int value) {
    return new Boxes(settings.with("max_detections", value));
  }

  /** Only an anchor's best class is a candidate. */
  public Boxes bestClass(boolean value) {
    return new Boxes(settings.with("best_class", value ? 1 : 0));
  }

  /** Boxes suppress those of other classes too. */
  public Boxes acrossClasses(boolean value) {
    return new Boxes(settings.with("across_classes", value ? 1 : 0));
  }

  /** As the command's {@code --postprocess} spells it. */
  @Override
  public String toString() {
    return "boxes:" + settings;
  }
}
