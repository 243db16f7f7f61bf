use std::sync::Arc;

use ortlane_sys as sys;

use crate::error::{Result, check};
use crate::ffi::{self, Handle};

/// Cancels the calls that get it through [`RunOptions::cancel`](crate::RunOptions::cancel), whether
/// they wait or run. Clones share one token, and dropping them cancels nothing.
#[derive(Clone, Debug)]
pub struct CancelToken(Arc<Handle<sys::ortlane_cancel_token>>);

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Result<Self> {
        // SAFETY: The call makes a handle.
        Ok(Self(Arc::new(unsafe { Handle::create(|out| sys::ortlane_cancel_token_new(out)) }?)))
    }

    /// Fails those calls as `Cancelled`, and later ones too. A node or a CUDA graph that has been
    /// launched finishes first, so a call may still return its answer.
    pub fn cancel(&self) {
        // SAFETY: The handle is live. The call fails only while the process exits.
        let _ = unsafe { check(sys::ortlane_cancel_token_cancel(self.as_ptr())) };
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        // SAFETY: The handle is live.
        unsafe { ffi::get(|out| sys::ortlane_cancel_token_cancelled(self.as_ptr(), out)) }
            .unwrap_or(true)
    }

    pub(crate) fn as_ptr(&self) -> *const sys::ortlane_cancel_token {
        self.0.as_ptr()
    }
}
