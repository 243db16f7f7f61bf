use std::ffi::CString;
use std::fmt;

use ortlane_sys as sys;

use crate::buffer::Buffer;
use crate::dtype::{DType, Element, as_bytes};
use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor_ref::{TensorRef, ValueHandle};
use crate::value::Value;
use crate::{ffi, shape};

/// Makes an array of [`Input`]s from `name => value` pairs. [`IntoInput`] lists the values.
///
/// ```
/// # let (pixels, hidden) = (vec![0f32; 12], ortlane::Tensor::scalar(1f32).unwrap());
/// let inputs = ortlane::inputs!["x" => (&pixels, [1, 3, 2, 2]), "h" => &hidden];
/// ```
#[macro_export]
macro_rules! inputs {
    ($($name:expr => $value:expr),* $(,)?) => {
        [$($crate::Input::new($name, $value)),*]
    };
}

/// One named input of a call. If it is wrong, such as a slice that does not fit its shape, the
/// call fails.
pub struct Input<'a>(Result<(CString, Content<'a>)>);

pub(crate) enum Content<'a> {
    Slice { bytes: &'a [u8], dtype: DType, shape: Vec<usize> },
    Borrowed(&'a TensorRef),
    Tensor(Tensor),
    Other(ValueHandle),
}

impl<'a> Input<'a> {
    /// One entry of [`inputs!`].
    pub fn new(name: &str, value: impl IntoInput<'a>) -> Self {
        value.into_input(name)
    }

    pub(crate) fn with(name: &str, content: Result<Content<'a>>) -> Self {
        let content = content.map_err(|error| error.about("Input", name));
        Self(content.and_then(|content| Ok((ffi::c_string(name)?, content))))
    }

    fn raw(&self) -> Result<sys::ortlane_input> {
        let (name, content) = self.0.as_ref().map_err(Clone::clone)?;
        let named = sys::ortlane_input { name: name.as_ptr(), ..Default::default() };
        Ok(match content {
            Content::Slice { bytes, dtype, shape } => sys::ortlane_input {
                data: bytes.as_ptr().cast(),
                shape: shape.as_ptr().cast(),
                rank: shape.len(),
                dtype: dtype.raw(),
                ..named
            },
            Content::Borrowed(tensor) => sys::ortlane_input { value: tensor.handle(), ..named },
            Content::Tensor(tensor) => sys::ortlane_input { value: tensor.handle(), ..named },
            Content::Other(value) => sys::ortlane_input { value: value.as_ptr(), ..named },
        })
    }
}

/// The result points into `inputs`.
pub(crate) fn raw_inputs(inputs: &[Input<'_>]) -> Result<Vec<sys::ortlane_input>> {
    inputs.iter().map(Input::raw).collect()
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Input").field(&self.0.as_ref().map(|(name, _)| name)).finish()
    }
}

/// What can be an input. Nothing is copied here, but for an array that is not row-major.
///
/// | Value | Meaning |
/// |---|---|
/// | `(&values, shape)` | A slice, vector or array of [`Element`]s, row-major |
/// | [`Tensor`], [`&Buffer`](Buffer) | On the host or on the model's device |
/// | [`Value`] | Also sequences, maps and empty optionals |
/// | `&array`, `array.view()` | With the feature `ndarray` |
pub trait IntoInput<'a> {
    /// Gives the value its name.
    fn into_input(self, name: &str) -> Input<'a>;
}

impl<'a, T: Element, S: AsRef<[usize]>> IntoInput<'a> for (&'a [T], S) {
    fn into_input(self, name: &str) -> Input<'a> {
        let (bytes, shape) = (as_bytes(self.0), self.1.as_ref().to_vec());
        let fits = shape::expect_values(&shape, self.0.len());
        Input::with(name, fits.map(|()| Content::Slice { bytes, dtype: T::DTYPE, shape }))
    }
}

impl<'a, T: Element, S: AsRef<[usize]>> IntoInput<'a> for (&'a Vec<T>, S) {
    fn into_input(self, name: &str) -> Input<'a> {
        (self.0.as_slice(), self.1).into_input(name)
    }
}

impl<'a, T: Element, S: AsRef<[usize]>, const N: usize> IntoInput<'a> for (&'a [T; N], S) {
    fn into_input(self, name: &str) -> Input<'a> {
        (self.0.as_slice(), self.1).into_input(name)
    }
}

impl<'a> IntoInput<'a> for &'a TensorRef {
    fn into_input(self, name: &str) -> Input<'a> {
        Input::with(name, Ok(Content::Borrowed(self)))
    }
}

impl<'a> IntoInput<'a> for &'a Tensor {
    fn into_input(self, name: &str) -> Input<'a> {
        (&**self).into_input(name)
    }
}

impl<'a> IntoInput<'a> for &'a Buffer {
    fn into_input(self, name: &str) -> Input<'a> {
        (&**self).into_input(name)
    }
}

impl<'a> IntoInput<'a> for Tensor {
    fn into_input(self, name: &str) -> Input<'a> {
        Input::with(name, Ok(Content::Tensor(self)))
    }
}

impl<'a> IntoInput<'a> for &Value {
    fn into_input(self, name: &str) -> Input<'a> {
        Input::with(name, self.to_handle().map(Content::Other))
    }
}

impl<'a> IntoInput<'a> for Value {
    fn into_input(self, name: &str) -> Input<'a> {
        (&self).into_input(name)
    }
}
