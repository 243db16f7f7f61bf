//! The feature `ndarray`.

use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD};
use ndarray::{Data, DataMut, Dimension, ShapeError};

use crate::buffer::Buffer;
use crate::destination::{Destination, IntoDestination};
use crate::dtype::Element;
use crate::error::{Error, ErrorCode, Result};
use crate::input::{Content, Input, IntoInput};
use crate::slot::SlotInput;
use crate::tensor::Tensor;
use crate::tensor_ref::TensorRef;

impl TensorRef {
    /// [`values`](Self::values), with their shape.
    pub fn array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayView::from_shape(self.shape(), self.values()?).map_err(unfit)
    }
}

impl Buffer {
    /// [`values_mut`](Self::values_mut), with their shape.
    pub fn array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        let shape = ndarray::IxDyn(self.shape());
        ArrayViewMut::from_shape(shape, self.values_mut()?).map_err(unfit)
    }
}

impl<'a> SlotInput<'a> {
    /// [`values`](Self::values), with their shape.
    pub fn array<T: Element>(self) -> Result<ArrayViewMutD<'a, T>> {
        self.0.array_mut()
    }
}

impl Tensor {
    /// A row-major copy of an array of any strides.
    pub fn from_array<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Self> {
        // A broadcast view can be of any size at all, and `collect` would abort.
        let mut values = Vec::new();
        values.try_reserve_exact(array.len()).map_err(|_| {
            let message = format!("The host has no room for an array of {:?}.", array.shape());
            Error::new(ErrorCode::OutOfMemory, message)
        })?;
        array.iter().for_each(|&value| values.push(value));
        Self::from_vec(values, array.shape())
    }
}

/// An empty tensor can have sizes whose product no array may have.
fn unfit(error: ShapeError) -> Error {
    Error::invalid(format!("ndarray cannot view the tensor: {error}. Read values() instead."))
}

impl<'a, T: Element, D: Dimension> IntoInput<'a> for ArrayView<'a, T, D> {
    fn into_input(self, name: &str) -> Input<'a> {
        match self.to_slice() {
            Some(values) => (values, self.shape()).into_input(name),
            None => Input::with(name, Tensor::from_array(&self).map(Content::Tensor)),
        }
    }
}

impl<'a, T: Element, D: Dimension> IntoInput<'a> for &'a ArrayRef<T, D> {
    fn into_input(self, name: &str) -> Input<'a> {
        self.view().into_input(name)
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> IntoInput<'a> for &'a ArrayBase<S, D> {
    fn into_input(self, name: &str) -> Input<'a> {
        self.view().into_input(name)
    }
}

impl<'a, T: Element, D: Dimension> IntoDestination<'a> for ArrayViewMut<'a, T, D> {
    fn into_destination(self) -> Result<Destination<'a>> {
        let shape = self.shape().to_vec();
        let values = self.into_slice().ok_or_else(|| {
            Error::invalid("The array is not dense and row-major. Give one that is.".to_owned())
        })?;
        (values, shape).into_destination()
    }
}

impl<'a, S: DataMut<Elem: Element>, D: Dimension> IntoDestination<'a> for &'a mut ArrayBase<S, D> {
    fn into_destination(self) -> Result<Destination<'a>> {
        self.view_mut().into_destination()
    }
}
