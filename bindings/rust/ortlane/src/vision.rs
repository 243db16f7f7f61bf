//! The settings of resizing and of non-maximum suppression. Each prints as the command spells it.

use std::fmt;

use crate::choices::{BoxLayout, Fit, Sampling};

/// How [`Preprocessor::ResizedImage`](crate::Preprocessor::ResizedImage) resizes frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    /// Of the model's input.
    pub height: usize,
    /// Likewise.
    pub width: usize,
    /// What becomes of a frame of other proportions.
    pub fit: Fit,
    /// How a frame is read.
    pub sampling: Sampling,
    /// The grey level of a letterbox's bars.
    pub fill: u8,
    /// Shrinks as Pillow does, instead of as OpenCV does.
    pub antialias: bool,
}

impl Resize {
    /// Stretches frames to this size, with bilinear sampling.
    pub fn to(height: usize, width: usize) -> Self {
        let (fit, sampling) = (Fit::Stretch, Sampling::Bilinear);
        Self { height, width, fit, sampling, fill: 114, antialias: false }
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { height, width, fit, sampling, fill, antialias } = *self;
        write!(formatter, "size={height},{width}:fit={fit}:sampling={sampling}")?;
        write!(formatter, ":fill={fill}:antialias={}", u8::from(antialias))
    }
}

/// Non-maximum suppression of a detector's output. A call gets `NAME.boxes`, `f32`
/// `[batch, max_detections, 4]` as left, top, right and bottom, with `NAME.scores`, `NAME.classes`
/// and `NAME.count`. Behind a [`Resize`], the boxes are in the frame's pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boxes {
    /// A candidate's score must be above it.
    pub score_threshold: f64,
    /// A better box suppresses one that overlaps it by more.
    pub iou_threshold: f64,
    /// The best so many are kept.
    pub max_detections: usize,
    /// Only an anchor's best class is a candidate.
    pub best_class: bool,
    /// Boxes suppress those of other classes too.
    pub across_classes: bool,
    /// Of the detector's output.
    pub layout: BoxLayout,
}

impl Default for Boxes {
    fn default() -> Self {
        Self {
            score_threshold: 0.25,
            iou_threshold: 0.45,
            max_detections: 300,
            best_class: false,
            across_classes: false,
            layout: BoxLayout::YoloV8,
        }
    }
}

impl fmt::Display for Boxes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { score_threshold, iou_threshold, max_detections, layout, .. } = *self;
        let (best, across) = (u8::from(self.best_class), u8::from(self.across_classes));
        write!(formatter, "score_threshold={score_threshold}:iou_threshold={iou_threshold}")?;
        write!(formatter, ":max_detections={max_detections}:layout={layout}")?;
        write!(formatter, ":best_class={best}:across_classes={across}")
    }
}
