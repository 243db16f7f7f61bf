use std::ffi::{CStr, OsStr, OsString, c_char, c_void};
use std::fmt;
use std::sync::Arc;

use ortlane_sys as sys;

use crate::callbacks::Guarded;
use crate::choices::list;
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

// option_methods.rs has the other methods.
impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts a replica on each.
    pub fn devices(self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.field("device", list(devices))
    }

    /// Fixes an input at load, to a host tensor. Numbers are converted to the input's type.
    pub fn constant(self, input: &str, value: Tensor) -> Self {
        self.with(Setting::Constant { input: input.to_owned(), value })
    }

    /// Called on the loading thread, until the load returns. False fails it as `Cancelled`. A panic
    /// cancels it too, and then goes on in the caller.
    pub fn progress(
        self,
        progress: impl Fn(LoadProgress<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Sets any option from text, as in `set("memory_limit", "2GiB")`. A map takes "KEY=VALUE".
    pub fn set(self, name: &str, text: impl AsRef<OsStr>) -> Self {
        self.with(Setting::Field { name: name.to_owned(), text: text.as_ref().to_owned() })
    }

    pub(crate) fn field(self, name: &str, value: impl fmt::Display) -> Self {
        self.set(name, value.to_string())
    }

    pub(crate) fn entry(self, name: &'static str, key: &str, value: impl fmt::Display) -> Self {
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
