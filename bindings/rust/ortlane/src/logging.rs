use std::ffi::{CStr, c_void};

use ortlane_sys as sys;

use crate::callbacks::{hand_over, ignore_panic};
use crate::error::{Result, check};

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(i32)]
#[allow(missing_docs)]
pub enum LogLevel {
    Debug = sys::ORTLANE_LOG_DEBUG,
    Info = sys::ORTLANE_LOG_INFO,
    Warning = sys::ORTLANE_LOG_WARNING,
    Error = sys::ORTLANE_LOG_ERROR,
}

/// One message of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogRecord<'a> {
    /// How much it matters.
    pub level: LogLevel,
    /// "ortlane" or "onnxruntime".
    pub source: &'a str,
    /// One line, with control characters escaped.
    pub message: &'a str,
}

/// Sends the process's messages from level `least` up to `callback`, instead of where they went.
/// Any thread may call it, with locks held, so it must not use ortlane. A panic loses one message.
pub fn set_log_callback<F>(least: LogLevel, callback: F) -> Result<()>
where
    F: Fn(&LogRecord<'_>) + Send + Sync + 'static,
{
    unsafe extern "C" fn call<F: Fn(&LogRecord<'_>)>(
        context: *mut c_void,
        raw: *const sys::ortlane_log_record,
    ) {
        // SAFETY: The context is the callback, which is released after its last call. The record
        // lasts for this one.
        let (callback, level, source, message) = unsafe {
            let text = |text| CStr::from_ptr(text).to_string_lossy();
            (&*context.cast::<F>(), (*raw).level, text((*raw).source), text((*raw).message))
        };
        let level = match level {
            sys::ORTLANE_LOG_DEBUG => LogLevel::Debug,
            sys::ORTLANE_LOG_INFO => LogLevel::Info,
            sys::ORTLANE_LOG_WARNING => LogLevel::Warning,
            _ => LogLevel::Error,
        };
        ignore_panic(|| callback(&LogRecord { level, source: &source, message: &message }));
    }
    crate::ffi::load_library()?;
    let (release, context) = hand_over(callback);
    // SAFETY: `call` and `release` are for the context's type, which threads may share.
    unsafe { check(sys::ortlane_log_to_callback(least as i32, Some(call::<F>), release, context)) }
}

/// Sends the messages nowhere, as at the start.
pub fn clear_log_callback() {
    // SAFETY: It has no conditions.
    unsafe { sys::ortlane_log_to_nowhere() }
}

/// Sends the messages to the `log` crate, with their source as the target. Call it once the logger
/// is set, since `log::max_level` then decides whether debugging messages are made.
#[cfg(feature = "log")]
pub fn forward_to_log() -> Result<()> {
    let debugging = log::max_level() >= log::Level::Debug;
    set_log_callback(if debugging { LogLevel::Debug } else { LogLevel::Info }, |record| {
        let level = match record.level {
            LogLevel::Debug => log::Level::Debug,
            LogLevel::Info => log::Level::Info,
            LogLevel::Warning => log::Level::Warn,
            LogLevel::Error => log::Level::Error,
        };
        log::log!(target: record.source, level, "{}", record.message);
    })
}
