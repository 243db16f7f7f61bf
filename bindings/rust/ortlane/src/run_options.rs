use std::ffi::{CString, c_void};
use std::fmt;
use std::time::Duration;

use ortlane_sys as sys;

use crate::callbacks::{Guarded, hand_over};
use crate::cancel_token::CancelToken;
use crate::choices::WhenFull;
use crate::destination::{Destinations, IntoDestination, finish};
use crate::error::{Error, Result};
use crate::ffi::{self, Handle, Status};
use crate::outputs::Outputs;
use crate::pending::Pending;

type Interrupted<'a> = Box<dyn FnMut() -> bool + Send + 'a>;

/// The options of one call. If one is wrong, the call fails.
///
/// A request that is submitted may outlive every borrow, since its future can be forgotten. So
/// `submit_with` takes a `RunOptions<'static>`, whose buffers are given by value:
///
/// ```compile_fail,E0597
/// # fn f(model: ortlane::Model, mut y: ortlane::Buffer) {
/// let options = ortlane::RunOptions::new().write_into("y", &mut y);
/// std::mem::forget(model.submit_with(&[], options));
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct RunOptions<'a> {
    outputs: Vec<CString>,
    destinations: Destinations<'a>,
    keep_on_device: bool,
    /// An address, because a pointer would keep the options from crossing threads.
    stream: Option<usize>,
    timeout: Option<Duration>,
    when_full: Option<WhenFull>,
    interrupted: Option<Interrupted<'a>>,
    cancel: Option<CancelToken>,
    owners: Vec<Box<dyn Send>>,
    error: Option<Error>,
}

impl<'a> RunOptions<'a> {
    /// The defaults: every output, on the host.
    pub fn new() -> Self {
        Self::default()
    }

    /// Computes only these outputs, in this order.
    pub fn outputs(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        match names.into_iter().map(|name| ffi::c_string(name.as_ref())).collect() {
            Ok(names) => self.outputs = names,
            Err(error) => self.error = Some(error),
        }
        self
    }

    /// Writes an output into the caller's memory: the option `into` of the other languages. A
    /// buffer given by value is dropped if the call fails.
    #[doc(alias = "into")]
    pub fn write_into(mut self, output: &str, destination: impl IntoDestination<'a>) -> Self {
        match (ffi::c_string(output), destination.into_destination()) {
            (Ok(name), Ok(destination)) => self.destinations.push((name, destination)),
            (Err(error), _) => self.error = Some(error),
            (_, Err(error)) => self.error = Some(error.about("The buffer for output", output)),
        }
        self
    }

    /// Leaves numeric results on the model's device.
    pub fn keep_on_device(self, keep_on_device: bool) -> Self {
        Self { keep_on_device, ..self }
    }

    /// Reads and writes device tensors in this stream's order. When every result stays on the
    /// device, a run may then return before the GPU has finished.
    ///
    /// # Safety
    /// `stream` is a `cudaStream_t` of the model's device, or null for the default stream. It
    /// outlives the request, its results, and earlier results that it takes. The caller's device
    /// memory, and the buffers of a slot, stay alive and unchanged until the stream has passed the
    /// call, which [`Model::mark`](crate::Model::mark) can tell.
    pub unsafe fn stream(self, stream: *mut c_void) -> Self {
        Self { stream: Some(stream.expose_provenance()), ..self }
    }

    /// How long the request may wait before it starts. It does not limit the run itself.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Overrides the model's option for this call.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full: Some(when_full), ..self }
    }

    /// Polled on the calling thread while it waits for its turn. True fails the call as
    /// `Cancelled`. A panic cancels it too, and then goes on in the caller.
    pub fn interrupted(self, interrupted: impl FnMut() -> bool + Send + 'a) -> Self {
        Self { interrupted: Some(Box::new(interrupted)), ..self }
    }

    /// A token that fails the call as `Cancelled`, whether it waits or runs.
    pub fn cancel(self, token: &CancelToken) -> Self {
        Self { cancel: Some(token.clone()), ..self }
    }

    /// Holds `owner`, such as that of a stream, until the request and its future are done with it.
    pub fn keep_alive(mut self, owner: impl Send + 'static) -> Self {
        self.owners.push(Box::new(owner));
        self
    }

    /// # Safety
    /// `call` is a blocking run of the C API, with these options and this place for its outputs.
    pub(crate) unsafe fn run(
        self,
        call: impl FnOnce(&sys::ortlane_run_options, *mut *mut sys::ortlane_outputs) -> Status,
    ) -> Result<Outputs> {
        self.apply(|options, destinations| {
            // SAFETY: The caller's promise.
            let raw = unsafe { Handle::create(|out| call(options, out)) };
            let written = finish(destinations);
            // SAFETY: Only destinations share memory with the caller.
            unsafe { Outputs::new(&raw?, written) }
        })
    }

    /// Gives the options to one C call, and the destinations to whoever sees the request end.
    pub(crate) fn apply<R>(
        self,
        call: impl FnOnce(&sys::ortlane_run_options, Destinations<'a>) -> Result<R>,
    ) -> Result<R> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let outputs: Vec<_> = self.outputs.iter().map(|name| name.as_ptr()).collect();
        let into: Vec<_> = (self.destinations.iter())
            .map(|(name, to)| sys::ortlane_destination { name: name.as_ptr(), tensor: to.handle() })
            .collect();
        let mut raw = sys::ortlane_run_options {
            size: size_of::<sys::ortlane_run_options>(),
            outputs: outputs.as_ptr(),
            output_count: outputs.len(),
            into: into.as_ptr(),
            into_count: into.len(),
            keep_on_device: self.keep_on_device,
            has_stream: self.stream.is_some(),
            stream: std::ptr::with_exposed_provenance_mut(self.stream.unwrap_or(0)),
            has_timeout: self.timeout.is_some(),
            timeout_ns: ffi::saturated(self.timeout.unwrap_or_default().as_nanos()),
            when_full: self.when_full.map_or(sys::ORTLANE_WHEN_FULL_DEFAULT, WhenFull::raw),
            cancel: self.cancel.as_ref().map_or(std::ptr::null(), CancelToken::as_ptr),
            ..Default::default()
        };
        let interrupted = self.interrupted.map(Guarded::new);
        if let Some(interrupted) = &interrupted {
            raw.interrupted = Some(is_interrupted);
            raw.interrupted_context = interrupted.context();
        }
        if !self.owners.is_empty() {
            (raw.release, raw.owner) = hand_over(self.owners);
        }
        let result = call(&raw, self.destinations);
        if let Some(interrupted) = interrupted {
            interrupted.resume_panic();
        }
        result
    }
}

impl RunOptions<'static> {
    /// # Safety
    /// `call` is a submit of the C API, with these options and this place for its future.
    pub(crate) unsafe fn submit(
        self,
        call: impl FnOnce(&sys::ortlane_run_options, *mut *mut sys::ortlane_future) -> Status,
    ) -> Result<Pending> {
        self.apply(|options, destinations| {
            // SAFETY: The caller's promise.
            let future = unsafe { Handle::create(|out| call(options, out)) }?;
            Ok(Pending::new(future, destinations))
        })
    }
}

unsafe extern "C" fn is_interrupted(context: *mut c_void) -> bool {
    // SAFETY: This is polled only during the call in `apply`, on its thread.
    unsafe { Guarded::<Interrupted<'_>>::call(context, |interrupted| interrupted()) }
        .unwrap_or(true)
}

impl fmt::Debug for RunOptions<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("RunOptions"))
            .field("outputs", &self.outputs)
            .field("destinations", &self.destinations)
            .field("keep_on_device", &self.keep_on_device)
            .field("timeout", &self.timeout)
            .field("when_full", &self.when_full)
            .finish_non_exhaustive()
    }
}
