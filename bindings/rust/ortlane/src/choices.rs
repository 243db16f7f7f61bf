//! The values of options. Each prints as the text that [`Options::set`](crate::Options::set) takes.

use std::fmt;

use ortlane_sys as sys;

use crate::vision::{Boxes, Resize};

macro_rules! choice {
    ($(#[$doc:meta])* $type:ident { $($(#[$meaning:meta])* $name:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$meaning])* $name,)*
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

// BEGIN generated choices: edit schema/, then run `make generate`.
choice! {
    /// How float32 is computed.
    Precision {
        /// As ONNX Runtime: on CUDA, float32 products use TF32.
        Auto = "auto",
        /// Full float32.
        Fp32 = "fp32",
        /// Computes in float16, but for sensitive operators. The ports keep their types.
        Fp16 = "fp16",
    }
}

choice! {
    /// When a shape's CUDA graph is captured.
    Graphs {
        /// Once the shape has come back often enough, or in a warm-up.
        Auto = "auto",
        /// Only in a warm-up.
        Warmed = "warmed",
        /// At the shape's first call, which fails where that cannot be done.
        Require = "require",
        /// Never.
        Off = "off",
    }
}

choice! {
    /// What a request does at a full queue.
    WhenFull {
        /// Blocks until there is room.
        Wait = "wait",
        /// Fails at once, to shed load.
        Fail = "fail",
        /// Joins the queue past its limit. Only for a call from an event loop.
        Overflow = "overflow",
    }
}

choice! {
    /// What max_batch does for a model that cannot be batched.
    WhenUnbatchable {
        /// Fails the load.
        Fail = "fail",
        /// Runs each call alone, and says why in the report's notices.
        RunAlone = "run_alone",
    }
}

choice! {
    /// ONNX Runtime's graph optimisation level.
    Optimization {
        /// Leaves the graph as it is.
        None = "none",
        /// Folds constants and removes redundant nodes.
        Basic = "basic",
        /// Also fuses nodes for the provider.
        Extended = "extended",
        /// Also changes layouts.
        Layout = "layout",
        /// Every optimisation.
        All = "all",
    }
}

choice! {
    /// Whether weights go to the GPU through NVIDIA's cuFile.
    DirectStorage {
        /// For files that are not in memory, where the nvidia-fs driver is loaded.
        Auto = "auto",
        /// Always.
        On = "on",
        /// Never.
        Off = "off",
    }
}
// END generated choices

impl WhenFull {
    pub(crate) fn raw(self) -> sys::ortlane_when_full {
        match self {
            Self::Wait => sys::ORTLANE_WHEN_FULL_WAIT,
            Self::Fail => sys::ORTLANE_WHEN_FULL_FAIL,
            Self::Overflow => sys::ORTLANE_WHEN_FULL_OVERFLOW,
        }
    }
}

/// Makes one of a model's inputs from something smaller, on the device.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Preprocessor {
    /// Feed `NAME.masks`, `u64` `[batch, planes]`, and `NAME.values`, of that shape and the input's
    /// type. Element b of a plane is its value where bit b is set, least significant first, else 0.
    BitPlanes,
    /// Feed `u8` `[batch, height, width, channels]`. The model gets `(x / 255 - mean) / std`, as
    /// NCHW.
    Image {
        /// One value for all channels, or one for each, in the order that the model takes them.
        mean: Vec<f64>,
        /// Likewise.
        std: Vec<f64>,
        /// Reverses the three channels: BGR pixels for an RGB model, or the converse.
        bgr: bool,
    },
    /// As [`Image`](Self::Image), for frames of any size.
    ResizedImage {
        /// One value for all channels, or one for each, in the order that the model takes them.
        mean: Vec<f64>,
        /// Likewise.
        std: Vec<f64>,
        /// Reverses the three channels: BGR pixels for an RGB model, or the converse.
        bgr: bool,
        /// What is done to each frame first.
        resize: Resize,
    },
}

impl fmt::Display for Preprocessor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BitPlanes => formatter.write_str("bit_planes"),
            Self::Image { mean, std, bgr } => {
                write!(
                    formatter,
                    "image:mean={}:std={}:bgr={}",
                    list(mean),
                    list(std),
                    u8::from(*bgr)
                )
            }
            Self::ResizedImage { mean, std, bgr, resize } => {
                let image = Self::Image { mean: mean.clone(), std: std.clone(), bgr: *bgr };
                write!(formatter, "{image}:{resize}")
            }
        }
    }
}

/// Makes something smaller of one of a model's outputs, on the device.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Postprocessor {
    /// Non-maximum suppression of a detector's output.
    Boxes(Boxes),
}

impl fmt::Display for Postprocessor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boxes(boxes) => write!(formatter, "boxes:{boxes}"),
        }
    }
}

choice! {
    /// What becomes of a frame whose proportions are not those of a [`Resize`].
    Fit {
        /// Each axis has a scale of its own.
        Stretch = "stretch",
        /// The whole frame, centred between two bars.
        Letterbox = "letterbox",
        /// The centre of the frame.
        Crop = "crop",
    }
}

choice! {
    /// How a [`Resize`] reads a frame.
    Sampling {
        /// As OpenCV's `INTER_LINEAR`.
        Bilinear = "bilinear",
        /// As OpenCV's `INTER_NEAREST`.
        Nearest = "nearest",
    }
}

choice! {
    /// A detector's output. Each anchor's values start with its box, as centre x, centre y, width
    /// and height.
    BoxLayout {
        /// `[batch, 4 + classes, anchors]`.
        YoloV8 = "yolov8",
        /// `[batch, anchors, 5 + classes]`. The fifth value multiplies the classes' scores.
        YoloV5 = "yolov5",
    }
}

pub(crate) fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
