use std::ffi::{CStr, OsStr, c_void};
use std::path::{Path, PathBuf};

use ortlane_sys as sys;

use crate::error::{Result, check};
use crate::ffi;

/// The process's copy of ONNX Runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Runtime {
    /// Such as "1.24.2".
    pub version: String,
    /// Of its library.
    pub path: PathBuf,
    /// This build has the CUDA provider. There may still be no GPU.
    pub has_cuda: bool,
}

/// The version of the ortlane library that is loaded, such as "0.1.0".
pub fn version() -> String {
    // SAFETY: The text is static.
    unsafe { ffi::string(sys::ortlane_version()) }
}

/// Searches for ONNX Runtime and loads it, unless that has been done. After `Unavailable`, one may
/// still be chosen with [`use_runtime_library`].
pub fn runtime() -> Result<Runtime> {
    // SAFETY: The result lasts for ever.
    unsafe {
        let raw = &*ffi::get(|out| sys::ortlane_runtime_describe(out))?;
        Ok(Runtime {
            version: ffi::string(raw.version),
            // Any bytes are a path on Linux, and on Windows the library gives UTF-8.
            path: OsStr::from_encoded_bytes_unchecked(CStr::from_ptr(raw.path).to_bytes()).into(),
            has_cuda: raw.has_cuda,
        })
    }
}

/// Uses ONNX Runtime's library at `path`. Fails if another copy is in use already.
pub fn use_runtime_library(path: impl AsRef<Path>) -> Result<()> {
    ffi::load_library()?;
    let path = ffi::c_string(path.as_ref())?;
    // SAFETY: The path ends in NUL.
    unsafe { check(sys::ortlane_use_runtime_library(path.as_ptr())) }
}

/// Uses the copy of ONNX Runtime that the program links. Fails if another is in use already.
///
/// # Safety
/// `api_base` is the result of `OrtGetApiBase()`, in a library that is never unloaded.
pub unsafe fn use_runtime(api_base: *const c_void) -> Result<()> {
    ffi::load_library()?;
    // SAFETY: The caller's promise.
    unsafe { check(sys::ortlane_use_runtime(api_base)) }
}

/// Adds a Python `site-packages` folder to search first for ONNX Runtime and NVIDIA's libraries.
pub fn add_package_folder(folder: impl AsRef<Path>) -> Result<()> {
    ffi::load_library()?;
    let folder = ffi::c_string(folder.as_ref())?;
    // SAFETY: The path ends in NUL.
    unsafe { check(sys::ortlane_add_package_folder(folder.as_ptr())) }
}
