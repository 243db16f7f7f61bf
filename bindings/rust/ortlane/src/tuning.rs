use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::time::Duration;

use ortlane_sys as sys;

use crate::callbacks::Guarded;
use crate::error::{Error, Result};
use crate::ffi::{self, Handle, Status};
use crate::json;
use crate::records::TuningReport;

/// How far a search has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TuneProgress<'a> {
    /// The settings that are being tried.
    pub candidate: &'a str,
    /// Of the candidates.
    pub done: u64,
    /// Likewise.
    pub total: u64,
}

type Progress<'a> = Box<dyn FnMut(TuneProgress<'_>) -> bool + 'a>;

/// How [`Model::tune`](crate::Model::tune) searches.
#[must_use]
pub struct TuneOptions<'a> {
    budget: Duration,
    progress: Progress<'a>,
}

type Search<T> = unsafe extern "C" fn(
    *const sys::ortlane_model,
    *const T,
    usize,
    i64,
    sys::ortlane_progress_callback,
    *mut c_void,
    *mut *mut sys::ortlane_tuning,
) -> Status;

impl<'a> TuneOptions<'a> {
    /// A budget of a minute.
    pub fn new() -> Self {
        Self { budget: Duration::from_secs(60), progress: Box::new(|_| true) }
    }

    /// How long the search may take.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Called on the tuning thread, ten times a second. False ends the search, which keeps its best
    /// so far.
    pub fn progress(self, progress: impl FnMut(TuneProgress<'_>) -> bool + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// # Safety
    /// `model` is live, and so is what `inputs` point to.
    pub(crate) unsafe fn search<T>(
        self,
        search: Search<T>,
        model: *const sys::ortlane_model,
        inputs: &[T],
    ) -> Result<TuningReport> {
        if self.budget.is_zero() {
            return Err(Error::invalid("The budget must be above 0.".to_owned()));
        }
        let budget = ffi::saturated(self.budget.as_nanos());
        let progress = Guarded::new(self.progress);
        let context = progress.context();
        // SAFETY: The caller's promise. The context outlives the call, whose result is ours to free.
        let tuning = unsafe {
            Handle::create(|out| {
                search(model, inputs.as_ptr(), inputs.len(), budget, Some(report), context, out)
            })
        };
        progress.resume_panic();
        let tuning = tuning?;
        // SAFETY: The text lasts as long as the handle.
        let json = unsafe { ffi::string(sys::ortlane_tuning_json(tuning.as_ptr())) };
        json::parse(&json)
    }
}

impl Default for TuneOptions<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TuneOptions<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TuneOptions").field("budget", &self.budget).finish_non_exhaustive()
    }
}

unsafe extern "C" fn report(
    context: *mut c_void,
    candidate: *const c_char,
    done: u64,
    total: u64,
) -> bool {
    // SAFETY: This is called only during the call in `search`, on its thread.
    unsafe {
        let candidate = &CStr::from_ptr(candidate).to_string_lossy();
        let now = TuneProgress { candidate, done, total };
        Guarded::<Progress<'_>>::call(context, |progress| progress(now)).unwrap_or(false)
    }
}
