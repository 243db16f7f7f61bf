//! The crate's promises. They run on the GPU where there is one, and ORTLANE_REQUIRE_GPU insists.

mod arrays;
mod buffers;
mod devices;
mod futures;
mod guide;
mod loading;
mod sequences;
mod support;
mod tuning;
mod values;
mod vectors;
