use std::ffi::{CStr, OsStr, OsString, c_char, c_void};
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ortlane_sys as sys;

use crate::callbacks::Guarded;
use crate::choices::{
    DirectStorage, Graphs, Optimization, Precision, Preprocessor, WhenFull, list,
};
use crate::device::Device;
use crate::error::{Result, check};
use crate::ffi::{Handle, c_string};
use crate::tensor::Tensor;

/// How far a load has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadProgress<'a> {
    /// "optimizing", "reading", "building", then "opening". A load skips some.
    pub step: &'a str,
    /// Bytes of weights while reading, engines of TensorRT while building, and else 0.
    pub done: u64,
    /// Likewise.
    pub total: u64,
}

type Progress = dyn Fn(LoadProgress<'_>) -> bool + Send + Sync;

/// The library parses and checks every option, and alone knows the defaults.
#[derive(Clone, Debug)]
enum Setting {
    Field { name: String, text: OsString },
    Entry { name: &'static str, key: String, text: String },
    Constant { input: String, value: Tensor },
}

/// How a model is loaded. `docs/options.md` describes each option. If one is wrong, the load fails.
/// A method that takes a name adds an entry with each call.
///
/// ```
/// use ortlane::{Device, Options};
///
/// let options = Options::new().device(Device::Cuda(0)).max_batch(64).pad("length", [32, 64]);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    settings: Vec<Setting>,
    progress: Option<Arc<Progress>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs there or fails with the cause. Without it, the first GPU is used if it works.
    pub fn device(self, device: Device) -> Self {
        self.field("device", device)
    }

    /// Puts a replica on each.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.field("device", list(devices))
    }

    /// "tensorrt", or another of ONNX Runtime's. Without it, the device's own is used.
    pub fn provider(self, name: &str) -> Self {
        self.set("provider", name)
    }

    /// A plugin that has the provider.
    pub fn provider_library(self, library: impl AsRef<Path>) -> Self {
        self.set("provider_library", library.as_ref())
    }

    /// An option of ONNX Runtime's provider.
    pub fn provider_option(self, key: &str, value: &str) -> Self {
        self.entry("provider_options", key, value)
    }

    /// How float32 is computed.
    pub fn precision(self, precision: Precision) -> Self {
        self.field("precision", precision)
    }

    /// When CUDA graphs are captured.
    pub fn graphs(self, graphs: Graphs) -> Self {
        self.field("graphs", graphs)
    }

    /// How hard TensorRT searches, from 0 to 5.
    pub fn builder_level(self, level: u8) -> Self {
        self.field("builder_level", level)
    }

    /// The sizes of a named dimension that TensorRT builds for, and the one to be fastest at.
    pub fn range(self, dimension: &str, sizes: RangeInclusive<usize>, opt: usize) -> Self {
        self.entry("ranges", dimension, list([*sizes.start(), opt, *sizes.end()]))
    }

    /// Requests that compute side by side.
    pub fn lanes(self, lanes: usize) -> Self {
        self.field("lanes", lanes)
    }

    /// Threads for each operator on the CPU.
    pub fn threads(self, threads: usize) -> Self {
        self.field("threads", threads)
    }

    /// The device memory to use at most.
    pub fn memory_limit(self, bytes: u64) -> Self {
        self.field("memory_limit", bytes)
    }

    /// Requests that may be waiting or running at once.
    pub fn max_queue(self, requests: usize) -> Self {
        self.field("max_queue", requests)
    }

    /// Whether a request waits or fails at a full queue.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        self.field("when_full", when_full)
    }

    /// Merges concurrent calls into batches of up to so many rows.
    pub fn max_batch(self, rows: usize) -> Self {
        self.field("max_batch", rows)
    }

    /// How long a batch may wait for more rows.
    pub fn max_delay(self, delay: Duration) -> Self {
        self.field("max_delay", format_args!("{}ns", delay.as_nanos()))
    }

    /// Adds sizes that batches are padded up to.
    pub fn buckets(self, rows: impl IntoIterator<Item = usize>) -> Self {
        rows.into_iter().fold(self, |options, rows| options.field("buckets", rows))
    }

    /// The axis of a port's rows, where it should not be found. `None` says that it has none.
    pub fn batch_axis(self, port: &str, axis: impl Into<Option<usize>>) -> Self {
        match axis.into() {
            Some(axis) => self.entry("batch_axis", port, axis),
            None => self.entry("batch_axis", port, "none"),
        }
    }

    /// Batches even if rows seem to affect each other.
    pub fn assume_independent_rows(self, assume: bool) -> Self {
        self.field("assume_independent_rows", assume)
    }

    /// The sizes that a named dimension is padded up to.
    pub fn pad(self, dimension: &str, sizes: impl IntoIterator<Item = usize>) -> Self {
        self.entry("pad", dimension, list(sizes))
    }

    /// What an input is padded with, if not zeros.
    pub fn pad_value(self, input: &str, value: f64) -> Self {
        self.entry("pad_values", input, value)
    }

    /// Pads even where that is not shown to keep the answers.
    pub fn assume_exact_padding(self, assume: bool) -> Self {
        self.field("assume_exact_padding", assume)
    }

    /// Makes an input from something smaller, on the device.
    pub fn preprocess(self, input: &str, preprocessor: Preprocessor) -> Self {
        self.entry("preprocess", input, preprocessor)
    }

    /// Feeds `output` back as `input` at a sequence's next step.
    pub fn state(self, input: &str, output: &str) -> Self {
        self.entry("state", input, output)
    }

    /// Fixes an input at load, to a host tensor. Numbers are converted to the input's type.
    pub fn constant(self, input: &str, value: Tensor) -> Self {
        self.with(Setting::Constant { input: input.to_owned(), value })
    }

    /// In a pipeline, feeds `input` from `output`. "1.x" is the port x of the second model.
    pub fn wire(self, input: &str, output: &str) -> Self {
        self.entry("wires", input, output)
    }

    /// Where the model's external data is. A model given as bytes needs it.
    pub fn base_dir(self, folder: impl AsRef<Path>) -> Self {
        self.set("base_dir", folder.as_ref())
    }

    /// On the CPU, maps the model's files, which then must not change.
    pub fn map_weights(self, map: bool) -> Self {
        self.field("map_weights", map)
    }

    /// Whether weights go to the GPU through cuFile.
    pub fn direct_storage(self, mode: DirectStorage) -> Self {
        self.field("direct_storage", mode)
    }

    /// Where optimised graphs are kept.
    pub fn cache_dir(self, folder: impl AsRef<Path>) -> Self {
        self.set("cache_dir", folder.as_ref())
    }

    /// The cache's size at most. 0 turns it off.
    pub fn cache_limit(self, bytes: u64) -> Self {
        self.field("cache_limit", bytes)
    }

    /// Called on the loading thread, until the load returns. False fails it as `Cancelled`. A panic
    /// cancels it too, and then goes on in the caller.
    pub fn progress(
        self,
        progress: impl Fn(LoadProgress<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Fixes a named dimension at load.
    pub fn dimension(self, name: &str, size: usize) -> Self {
        self.entry("dimensions", name, size)
    }

    /// ONNX Runtime's graph optimisation level.
    pub fn optimization(self, level: Optimization) -> Self {
        self.field("optimization", level)
    }

    /// Switches one of ortlane's own rewrites of the graph, or "all" those not named.
    pub fn rewrite(self, name: &str, on: bool) -> Self {
        self.entry("rewrites", name, on)
    }

    /// Whether to use the settings that tuning has left in the cache.
    pub fn use_tuning(self, on: bool) -> Self {
        self.field("use_tuning", on)
    }

    /// Adds a library of custom operators.
    pub fn custom_ops(self, library: impl AsRef<Path>) -> Self {
        self.set("custom_ops", library.as_ref())
    }

    /// A session config entry of ONNX Runtime.
    pub fn session_config(self, key: &str, value: &str) -> Self {
        self.entry("session_config", key, value)
    }

    /// The share of requests that are compared with plain ONNX Runtime.
    pub fn verify(self, share: f64) -> Self {
        self.field("verify", share)
    }

    /// Where to write a Chrome trace of the model's work.
    pub fn trace(self, file: impl AsRef<Path>) -> Self {
        self.set("trace", file.as_ref())
    }

    /// Makes a model that draws random numbers draw the same ones after every load.
    pub fn seed(self, seed: u64) -> Self {
        self.set("seed", seed.to_string())
    }

    /// Sets any option from text, as in `set("memory_limit", "2GiB")`. A map takes "KEY=VALUE".
    pub fn set(self, name: &str, text: impl AsRef<OsStr>) -> Self {
        self.with(Setting::Field { name: name.to_owned(), text: text.as_ref().to_owned() })
    }

    fn field(self, name: &str, value: impl fmt::Display) -> Self {
        self.set(name, value.to_string())
    }

    fn entry(self, name: &'static str, key: &str, value: impl fmt::Display) -> Self {
        self.with(Setting::Entry { name, key: key.to_owned(), text: value.to_string() })
    }

    fn with(mut self, setting: Setting) -> Self {
        self.settings.push(setting);
        self
    }

    /// Gives the options to one load.
    pub(crate) fn apply<R>(
        &self,
        load: impl FnOnce(*const sys::ortlane_options) -> Result<R>,
    ) -> Result<R> {
        // SAFETY: The call makes a handle.
        let handle = unsafe { Handle::create(|out| sys::ortlane_options_new(out)) }?;
        let raw = handle.as_ptr().cast_mut();
        for setting in &self.settings {
            // SAFETY: The handle is ours alone, and each text lasts to the end of its statement.
            unsafe {
                check(match setting {
                    Setting::Field { name, text } => sys::ortlane_options_set(
                        raw,
                        c_string(name)?.as_ptr(),
                        c_string(text)?.as_ptr(),
                    ),
                    Setting::Entry { name, key, text } => sys::ortlane_options_set_entry(
                        raw,
                        c_string(name)?.as_ptr(),
                        c_string(key)?.as_ptr(),
                        c_string(text)?.as_ptr(),
                    ),
                    Setting::Constant { input, value } => sys::ortlane_options_set_constant(
                        raw,
                        c_string(input)?.as_ptr(),
                        value.handle(),
                    ),
                })?;
            }
        }
        let Some(progress) = self.progress.as_deref().map(Guarded::new) else { return load(raw) };
        // SAFETY: The context outlives the load, after which the callback is not called.
        unsafe { check(sys::ortlane_options_set_progress(raw, Some(report), progress.context())) }?;
        let result = load(raw);
        progress.resume_panic();
        result
    }
}

unsafe extern "C" fn report(
    context: *mut c_void,
    step: *const c_char,
    done: u64,
    total: u64,
) -> bool {
    // SAFETY: This is called only during the load in `apply`, on its thread.
    unsafe {
        let step = &CStr::from_ptr(step).to_string_lossy();
        let now = LoadProgress { step, done, total };
        Guarded::<&Progress>::call(context, |progress| progress(now)).unwrap_or(false)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Options").field("settings", &self.settings).finish_non_exhaustive()
    }
}
