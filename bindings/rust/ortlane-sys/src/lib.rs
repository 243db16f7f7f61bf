//! The declarations of ortlane's C API, which bindgen has made from `include/ortlane/ortlane.h`.
//! That header documents them. Most programs want the safe crate, `ortlane`.
//!
//! The build script links the library in `ORTLANE_LIB_DIR`, else the one that pkg-config knows,
//! else one that it builds from the repository.

#![no_std]

#[allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod bindings;

pub use bindings::*;
