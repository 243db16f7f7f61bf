//! The declarations of ortlane's C API, which bindgen has made from `include/ortlane/ortlane.h`.
//! That header documents them. Most programs want the safe crate, `ortlane`.
//!
//! The build script takes the shared library in `ORTLANE_LIB_DIR`, else the one that pkg-config
//! knows. Without either it builds the library from the repository, and links it statically.

#![cfg_attr(not(shared_library), no_std)]

#[allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod bindings;
#[cfg_attr(shared_library, path = "shared.rs")]
#[cfg_attr(not(shared_library), path = "linked.rs")]
mod library;

pub use bindings::*;

/// Opens the shared library, unless that has been tried or the library is linked statically. It
/// looks beside the program, then where the build found it, then on the system's library path.
///
/// The error says what was tried. Any other function also opens the library, and aborts the process
/// with that message if it cannot.
pub fn load() -> Result<(), &'static str> {
    library::load()
}
