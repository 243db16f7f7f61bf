//! Rust code that the library calls. No panic may unwind into it.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use ortlane_sys as sys;

/// For code on the library's threads, where nobody is there to catch a panic. The panic hook has
/// reported it by then.
pub(crate) fn ignore_panic(work: impl FnOnce()) {
    let mut outcome = catch_unwind(AssertUnwindSafe(work));
    // Dropping a panic's payload can panic too.
    while let Err(payload) = outcome {
        outcome = catch_unwind(AssertUnwindSafe(|| drop(payload)));
    }
}

/// Gives `owner` to the library, which calls the function on the pointer exactly once.
pub(crate) fn hand_over<T: Send + 'static>(
    owner: T,
) -> (sys::ortlane_release_callback, *mut c_void) {
    unsafe extern "C" fn release<T>(owner: *mut c_void) {
        // SAFETY: This is the box from below, and the one call.
        ignore_panic(|| drop(unsafe { Box::from_raw(owner.cast::<T>()) }));
    }
    (Some(release::<T>), Box::into_raw(Box::new(owner)).cast())
}

/// A callback that the library calls on the caller's own thread. Its panic is held while the C
/// call winds down, and then goes on in the caller.
pub(crate) struct Guarded<F> {
    callback: RefCell<F>,
    panic: RefCell<Option<Box<dyn Any + Send>>>,
}

impl<F> Guarded<F> {
    pub(crate) fn new(callback: F) -> Self {
        Self { callback: RefCell::new(callback), panic: RefCell::new(None) }
    }

    pub(crate) fn context(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// `None` if the callback panics, or has done so.
    ///
    /// # Safety
    /// `context` is that of a live `Guarded<F>` of this thread.
    pub(crate) unsafe fn call<R>(
        context: *mut c_void,
        call: impl FnOnce(&mut F) -> R,
    ) -> Option<R> {
        // SAFETY: The caller's promise.
        let this = unsafe { &*context.cast::<Self>() };
        if this.panic.borrow().is_some() {
            return None;
        }
        catch_unwind(AssertUnwindSafe(|| call(&mut this.callback.borrow_mut())))
            .map_err(|payload| this.panic.replace(Some(payload)))
            .ok()
    }

    pub(crate) fn resume_panic(self) {
        if let Some(payload) = self.panic.into_inner() {
            resume_unwind(payload);
        }
    }
}
