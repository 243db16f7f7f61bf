use std::ffi::CString;
use std::marker::PhantomData;

use ortlane_sys as sys;

use crate::buffer::Buffer;
use crate::device::Device;
use crate::dtype::{DType, Element, normalize_bools};
use crate::error::Result;
use crate::outputs::Written;
use crate::shape;
use crate::tensor_ref::TensorRef;

/// Memory that a call writes an output to, from [`IntoDestination`].
#[derive(Debug)]
pub struct Destination<'a>(Target<'a>);

#[derive(Debug)]
enum Target<'a> {
    Owned(Buffer),
    Borrowed(&'a mut Buffer),
    Slice(Buffer, PhantomData<&'a mut [u8]>),
}

impl Destination<'_> {
    pub(crate) fn handle(&self) -> *const sys::ortlane_value {
        match &self.0 {
            Target::Owned(buffer) | Target::Slice(buffer, _) => buffer.handle(),
            Target::Borrowed(buffer) => buffer.handle(),
        }
    }

    fn finish(self) -> Option<Buffer> {
        match self.0 {
            Target::Owned(buffer) => return Some(buffer),
            // The caller is about to see this memory as `bool`s again, even if the call failed.
            Target::Slice(mut buffer, _) if buffer.dtype() == DType::Bool => {
                normalize_bools(buffer.bytes_mut().expect("a slice is on the host"));
            }
            Target::Slice(..) | Target::Borrowed(_) => {}
        }
        None
    }
}

/// Those of one call, by output.
pub(crate) type Destinations<'a> = Vec<(CString, Destination<'a>)>;

/// Ends the loans, once the request is over, and keeps the buffers that were given by value.
pub(crate) fn finish(destinations: Destinations<'_>) -> Written {
    destinations.into_iter().map(|(name, destination)| (name, destination.finish())).collect()
}

/// What an output can be written into. It must have exactly the output's type and shape, but for
/// the spare rows that [`Slot::run_with`](crate::Slot::run_with) allows.
///
/// | Value | Meaning |
/// |---|---|
/// | `(&mut values, shape)` | A slice, vector or array of [`Element`]s, row-major |
/// | [`&mut Buffer`](Buffer) | On the host or on the model's device |
/// | [`Buffer`] | Also for `submit`. See [`take_buffer`](crate::Outputs::take_buffer) |
/// | `&mut array`, `array.view_mut()` | With the feature `ndarray`, if it is row-major |
pub trait IntoDestination<'a> {
    /// An error here fails the call.
    fn into_destination(self) -> Result<Destination<'a>>;
}

impl<'a> IntoDestination<'a> for Buffer {
    fn into_destination(self) -> Result<Destination<'a>> {
        Ok(Destination(Target::Owned(self)))
    }
}

impl<'a> IntoDestination<'a> for &'a mut Buffer {
    fn into_destination(self) -> Result<Destination<'a>> {
        Ok(Destination(Target::Borrowed(self)))
    }
}

impl<'a, T: Element, S: AsRef<[usize]>> IntoDestination<'a> for (&'a mut [T], S) {
    fn into_destination(self) -> Result<Destination<'a>> {
        let (values, shape) = (self.0, self.1.as_ref());
        shape::expect_values(shape, values.len())?;
        let data = values.as_mut_ptr().cast();
        // SAFETY: The length has been checked, and this tensor never leaves the destination.
        let tensor = unsafe { TensorRef::wrap(data, T::DTYPE, shape, Device::Cpu, ()) }?;
        Ok(Destination(Target::Slice(Buffer(tensor), PhantomData)))
    }
}

impl<'a, T: Element, S: AsRef<[usize]>> IntoDestination<'a> for (&'a mut Vec<T>, S) {
    fn into_destination(self) -> Result<Destination<'a>> {
        (self.0.as_mut_slice(), self.1).into_destination()
    }
}

impl<'a, T: Element, S: AsRef<[usize]>, const N: usize> IntoDestination<'a>
    for (&'a mut [T; N], S)
{
    fn into_destination(self) -> Result<Destination<'a>> {
        (self.0.as_mut_slice(), self.1).into_destination()
    }
}
