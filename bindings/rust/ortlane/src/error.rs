use std::fmt;

use ortlane_sys as sys;

use crate::ffi::{self, Handle};

/// What this crate's fallible calls return.
pub type Result<T> = std::result::Result<T, Error>;

/// The kind of an [`Error`]. A model stays usable after all but `Closed` and `DeviceLost`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorCode {
    /// A wrong name, type, shape, device or option.
    InvalidArgument,
    /// The file is missing, damaged or not ONNX.
    InvalidModel,
    /// A library or device is missing.
    Unavailable,
    /// ortlane or the provider cannot do this.
    Unsupported,
    /// The request does not fit, even alone.
    OutOfMemory,
    /// The queue had no room, and the request would not wait.
    QueueFull,
    /// The request did not start in time.
    Timeout,
    /// The request or load was withdrawn.
    Cancelled,
    /// The model or sequence has been closed.
    Closed,
    /// A fatal CUDA error. Only a new process can use the GPU again.
    DeviceLost,
    /// ONNX Runtime or the driver failed this request.
    Runtime,
}

impl ErrorCode {
    fn from_raw(code: sys::ortlane_code) -> Self {
        match code {
            sys::ORTLANE_INVALID_ARGUMENT => Self::InvalidArgument,
            sys::ORTLANE_INVALID_MODEL => Self::InvalidModel,
            sys::ORTLANE_UNAVAILABLE => Self::Unavailable,
            sys::ORTLANE_UNSUPPORTED => Self::Unsupported,
            sys::ORTLANE_OUT_OF_MEMORY => Self::OutOfMemory,
            sys::ORTLANE_QUEUE_FULL => Self::QueueFull,
            sys::ORTLANE_TIMEOUT => Self::Timeout,
            sys::ORTLANE_CANCELLED => Self::Cancelled,
            sys::ORTLANE_CLOSED => Self::Closed,
            sys::ORTLANE_DEVICE_LOST => Self::DeviceLost,
            _ => Self::Runtime,
        }
    }
}

/// A code, and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: ErrorCode,
    message: String,
    ort_status: Option<i32>,
}

impl Error {
    /// What kind of failure this is.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The `OrtErrorCode` behind the error, if it came from ONNX Runtime.
    pub fn ort_status(&self) -> Option<i32> {
        self.ort_status
    }

    pub(crate) fn new(code: ErrorCode, message: String) -> Self {
        Self { code, message, ort_status: None }
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self::new(ErrorCode::InvalidArgument, message)
    }

    /// For a look-up by name. `what` is such as "The slot has no input".
    pub(crate) fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        Self::invalid(format!("{what} {name:?}. Choose from {:?}.", known.collect::<Vec<_>>()))
    }

    /// Says which input or buffer is meant.
    pub(crate) fn about(mut self, role: &str, name: &str) -> Self {
        self.message = format!("{role} {name:?}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// # Safety
/// `status` is what a call of the C API has just returned.
pub(crate) unsafe fn check(status: *mut sys::ortlane_error) -> Result<()> {
    // SAFETY: An error is the caller's to free, and its message lasts until then.
    unsafe {
        let Some(error) = Handle::adopt(status) else { return Ok(()) };
        Err(Error {
            code: ErrorCode::from_raw(sys::ortlane_error_code(error.as_ptr())),
            message: ffi::string(sys::ortlane_error_message(error.as_ptr())),
            ort_status: Some(sys::ortlane_error_ort_status(error.as_ptr())).filter(|&ort| ort != 0),
        })
    }
}
