use std::ffi::c_void;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ortlane_sys as sys;

use crate::callbacks::ignore_panic;
use crate::destination::{Destinations, finish};
use crate::error::{Result, check};
use crate::ffi::{self, Handle};
use crate::outputs::Outputs;

/// A submitted request: a [`Future`] for any executor, or [`wait`](Self::wait) without one.
///
/// It borrows nothing, and runs whether or not it is polled. Dropping or forgetting it leaves the
/// request running; [`cancel`](Self::cancel) withdraws it.
#[derive(Debug)]
#[must_use = "the request runs anyway, but its results and errors are lost"]
pub struct Pending {
    future: Arc<Handle<sys::ortlane_future>>,
    /// `None` once the results have been taken. The library has its own hold on their memory.
    destinations: Option<Destinations<'static>>,
    /// Shared with a callback, from the first poll that finds the request running.
    waker: Option<Arc<Mutex<Waker>>>,
}

impl Pending {
    pub(crate) fn new(
        future: Handle<sys::ortlane_future>,
        destinations: Destinations<'static>,
    ) -> Self {
        Self { future: Arc::new(future), destinations: Some(destinations), waker: None }
    }

    /// Blocks until the request is done.
    pub fn wait(mut self) -> Result<Outputs> {
        self.take()
    }

    /// Blocks for `time` at most, and returns whether the request is done.
    pub fn wait_for(&self, time: Duration) -> bool {
        let (future, time) = (self.future.as_ptr(), ffi::saturated(time.as_nanos()));
        // SAFETY: The handle is live.
        let done = unsafe { ffi::get(|done| sys::ortlane_future_wait_for(future, time, done)) };
        // It fails where nothing is left to wait for, as after a fork, and `wait` then says why.
        done.unwrap_or(true)
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.wait_for(Duration::ZERO)
    }

    /// Withdraws a request that has not started, which then fails as `Cancelled`. Returns whether
    /// it did.
    pub fn cancel(&self) -> bool {
        // SAFETY: The handle is live.
        unsafe { ffi::get(|done| sys::ortlane_future_cancel(self.future.as_ptr(), done)) }
            .unwrap_or(false)
    }

    /// Gives the outcome to `callback`: at once if the request is done, else on the thread that
    /// finishes it. It should not wait for other requests. A panic in it goes no further.
    pub fn on_done(self, callback: impl FnOnce(Result<Outputs>) + Send + 'static) {
        call_when_done(&Arc::clone(&self.future), move || callback(self.wait()));
    }

    fn take(&mut self) -> Result<Outputs> {
        let destinations = self.destinations.take().expect("the results have been taken already");
        // SAFETY: The handle is live. The call waits, so the destinations are no longer written,
        // and only they share memory with the caller.
        unsafe {
            let raw = Handle::create(|out| sys::ortlane_future_get(self.future.as_ptr(), out))?;
            Outputs::new(&raw, finish(destinations))
        }
    }

    fn wake_when_done(&mut self, waker: &Waker) {
        if let Some(shared) = &self.waker {
            return shared.lock().unwrap_or_else(PoisonError::into_inner).clone_from(waker);
        }
        // A weak hold, so that a request that is dropped does not keep its task alive.
        let shared = Arc::downgrade(self.waker.insert(Arc::new(Mutex::new(waker.clone()))));
        call_when_done(&self.future, move || {
            let Some(shared) = shared.upgrade() else { return };
            // An executor may poll from within `wake`, so the lock is released first.
            let waker = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
            waker.wake();
        });
    }
}

impl Future for Pending {
    type Output = Result<Outputs>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if !self.is_done() {
            self.wake_when_done(context.waker());
            // It may have finished meanwhile, and woken the waker of an earlier poll.
            if !self.is_done() {
                return Poll::Pending;
            }
        }
        Poll::Ready(self.take())
    }
}

fn call_when_done<F: FnOnce() + Send + 'static>(future: &Handle<sys::ortlane_future>, callback: F) {
    unsafe extern "C" fn call<F: FnOnce()>(callback: *mut c_void, _: *const sys::ortlane_future) {
        // SAFETY: This is the box from below, and the one call.
        ignore_panic(unsafe { Box::from_raw(callback.cast::<F>()) });
    }
    let callback = Box::into_raw(Box::new(callback)).cast();
    // SAFETY: The library calls it once, unless it fails to take it.
    unsafe {
        if check(sys::ortlane_future_on_done(future.as_ptr(), Some(call::<F>), callback)).is_err() {
            call::<F>(callback, future.as_ptr());
        }
    }
}
