//! The conventions of the C API: owned handles, out-parameters, text and arrays.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::fmt;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use ortlane_sys as sys;

use crate::error::{Error, ErrorCode, Result, check};

/// What a call returns: null, or an error.
pub(crate) type Status = *mut sys::ortlane_error;

/// Something that the library makes and the caller frees.
pub(crate) trait Owned {
    const FREE: unsafe extern "C" fn(*mut Self);
}

macro_rules! owned {
    ($($type:ty => $free:ident,)*) => {
        $(impl Owned for $type {
            const FREE: unsafe extern "C" fn(*mut Self) = sys::$free;
        })*
    };
}

owned! {
    c_char => ortlane_text_free,
    sys::ortlane_cancel_token => ortlane_cancel_token_free,
    sys::ortlane_error => ortlane_error_free,
    sys::ortlane_future => ortlane_future_free,
    sys::ortlane_histograms => ortlane_histograms_free,
    sys::ortlane_mark => ortlane_mark_free,
    sys::ortlane_model => ortlane_model_free,
    sys::ortlane_options => ortlane_options_free,
    sys::ortlane_outputs => ortlane_outputs_free,
    sys::ortlane_sequence => ortlane_sequence_free,
    sys::ortlane_slot => ortlane_slot_free,
    sys::ortlane_tuning => ortlane_tuning_free,
    sys::ortlane_value => ortlane_value_free,
}

pub(crate) struct Handle<T: Owned>(NonNull<T>);

// SAFETY: Any thread may use or free any handle.
unsafe impl<T: Owned> Send for Handle<T> {}
// SAFETY: Only freeing, and changing options, need a handle to themselves. Options are built and
// freed within one load.
unsafe impl<T: Owned> Sync for Handle<T> {}

impl<T: Owned> Handle<T> {
    /// # Safety
    /// `raw` is null, or the caller's to free.
    pub(crate) unsafe fn adopt(raw: *mut T) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }

    /// # Safety
    /// As for [`get`], and the result is the caller's to free.
    pub(crate) unsafe fn create(call: impl FnOnce(*mut *mut T) -> Status) -> Result<Self> {
        // SAFETY: The caller's promise.
        Ok(unsafe { Self::adopt(get(call)?) }.expect("a call that succeeds makes its handle"))
    }

    pub(crate) fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }
}

impl<T: Owned> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: This is the one owner.
        unsafe { T::FREE(self.0.as_ptr()) }
    }
}

impl<T: Owned> fmt::Debug for Handle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// For a call that may be a program's first, which would abort it if the library is missing.
pub(crate) fn load_library() -> Result<()> {
    sys::load().map_err(|reason| Error::new(ErrorCode::Unavailable, reason.to_owned()))
}

/// # Safety
/// `call` returns the status of a C call that, if it succeeds, writes through the pointer.
pub(crate) unsafe fn get<T>(call: impl FnOnce(*mut T) -> Status) -> Result<T> {
    load_library()?;
    let mut out = MaybeUninit::uninit();
    // SAFETY: The caller's promise.
    unsafe { check(call(out.as_mut_ptr())).map(|()| out.assume_init()) }
}

/// # Safety
/// Unless `count` is 0, `items` is an array of that many, which stays unchanged for `'a`.
pub(crate) unsafe fn slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: The caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

/// A model may hold any bytes where it should have UTF-8.
///
/// # Safety
/// `text` ends in NUL.
pub(crate) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: The caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

pub(crate) fn c_string(text: impl AsRef<OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_encoded_bytes())
        .map_err(|_| Error::invalid(format!("A name, path or option cannot hold a NUL: {text:?}.")))
}

/// A count that is too large becomes the largest, and never a negative one with another meaning.
pub(crate) fn saturated(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
