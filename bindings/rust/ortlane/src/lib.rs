//! The GPU data path for ONNX Runtime: pinned buffers, streams, CUDA graphs, batching and state,
//! behind one `run`. `docs/rust.md` in the repository is the guide.
//!
//! ```no_run
//! use ortlane::{Model, inputs};
//!
//! # fn main() -> ortlane::Result<()> {
//! # let pixels = vec![0f32; 3 * 224 * 224];
//! let model = Model::load("net.onnx")?;
//! let out = model.run(&inputs!["x" => (&pixels, [1, 3, 224, 224])])?;
//! let y: &[f32] = out.tensor("y")?.values()?;
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `ndarray` | Arrays of any strides as inputs, and array views of tensors |
//! | `half` | `f16` and `bf16` as elements |
//! | `num-complex` | `Complex<f32>` and `Complex<f64>` as elements |
//! | `log` | `forward_to_log`, which sends the library's messages to the `log` crate |

#![warn(missing_docs, missing_debug_implementations, unnameable_types)]

#[cfg(feature = "ndarray")]
mod arrays;
mod buffer;
mod callbacks;
mod cancel_token;
mod choices;
mod destination;
mod device;
mod dtype;
mod error;
mod ffi;
mod histogram;
mod input;
mod json;
mod logging;
mod model;
#[rustfmt::skip]
mod option_methods;
mod options;
mod outputs;
mod pending;
mod port;
#[rustfmt::skip]
mod records;
mod report;
mod run_options;
mod runtime;
mod sequence;
mod shape;
mod slot;
mod tensor;
mod tensor_ref;
mod tuning;
mod value;
mod vision;

pub use buffer::Buffer;
pub use cancel_token::CancelToken;
pub use choices::{
    BoxLayout, DirectStorage, Fit, Graphs, Optimization, Postprocessor, Precision, Preprocessor,
    Sampling, WhenFull, WhenUnbatchable,
};
pub use destination::{Destination, IntoDestination};
pub use device::{Device, Mark};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorCode, Result};
pub use histogram::Histogram;
pub use input::{Input, IntoInput};
#[cfg(feature = "log")]
pub use logging::forward_to_log;
pub use logging::{LogLevel, LogRecord, clear_log_callback, set_log_callback};
pub use model::Model;
pub use options::{LoadProgress, Options};
pub use outputs::Outputs;
pub use pending::Pending;
pub use port::{Dimension, Metadata, Port};
pub use records::*;
pub use report::Stats;
pub use run_options::RunOptions;
pub use runtime::{
    Runtime, add_package_folder, runtime, use_runtime, use_runtime_library, version,
};
pub use sequence::Sequence;
pub use slot::{PendingSlot, Slot, SlotInput};
pub use tensor::Tensor;
pub use tensor_ref::TensorRef;
pub use tuning::{TuneOptions, TuneProgress};
pub use value::{Kind, Value};
pub use vision::{Boxes, Resize};

// Shapes cross the C API as they are, where they are `int64_t`. One that is too large turns
// negative, which the library refuses.
const _: () = assert!(size_of::<usize>() == size_of::<i64>(), "ortlane needs a 64-bit target");
