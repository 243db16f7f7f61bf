use std::ffi::c_void;
use std::ops::Deref;
use std::sync::Arc;

use ortlane_sys as sys;

use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::shape;
use crate::tensor_ref::TensorRef;

/// A tensor that never changes and keeps its memory alive. Clones share that memory. A result is
/// one of these, and outlives its model.
#[derive(Clone, Debug)]
pub struct Tensor(pub(crate) Arc<TensorRef>);

impl Tensor {
    /// Takes over `values`, with no copy.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        TensorRef::from_vec(values, shape.as_ref()).map(Self::new)
    }

    /// A tensor of no dimensions.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_vec(vec![value], [])
    }

    /// A copy of `bytes`, as any type but strings. A `bool` is true unless its byte is 0.
    pub fn from_bytes(dtype: DType, bytes: &[u8], shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        shape::expect_bytes(dtype, shape, bytes.len())?;
        if dtype == DType::Bool {
            return Self::from_vec(bytes.iter().map(|&byte| byte != 0).collect(), shape);
        }
        // SAFETY: The length has been checked.
        unsafe { Self::copy(bytes.as_ptr().cast(), dtype, shape) }
    }

    /// A copy of `strings`, which may hold any bytes.
    pub fn from_strings(strings: &[impl AsRef<[u8]>], shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        shape::expect_values(shape, strings.len())?;
        let elements: Vec<_> = strings
            .iter()
            .map(AsRef::as_ref)
            .map(|text| sys::ortlane_string { data: text.as_ptr().cast(), size: text.len() })
            .collect();
        // SAFETY: The length has been checked, and the strings are borrowed throughout.
        unsafe { Self::copy(elements.as_ptr().cast(), DType::String, shape) }
    }

    /// Another library's memory, such as a CUDA allocation. `owner` is dropped, on any thread,
    /// when neither a tensor nor a request needs the memory.
    ///
    /// # Safety
    /// `data` is a dense, row-major tensor of this type and shape on `device`, aligned for its
    /// elements. It stays valid until `owner` is dropped, and unchanged while a call or a borrowed
    /// slice reads it. Work that writes it has finished, or is queued on the call's stream.
    pub unsafe fn from_raw(
        data: *const c_void,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        device: Device,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        // SAFETY: The caller's promise. The library writes only to destinations.
        unsafe { TensorRef::wrap(data.cast_mut(), dtype, shape.as_ref(), device, owner) }
            .map(Self::new)
    }

    /// A device result, downloaded; or this tensor, if it is on the host.
    pub fn to_host(&self) -> Result<Self> {
        if self.device() == Device::Cpu { Ok(self.clone()) } else { self.download().map(Self::new) }
    }

    pub(crate) fn new(tensor: TensorRef) -> Self {
        Self(Arc::new(tensor))
    }

    /// # Safety
    /// `data` is host memory that holds what `shape` says.
    unsafe fn copy(data: *const c_void, dtype: DType, shape: &[usize]) -> Result<Self> {
        let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
        // SAFETY: The caller's promise.
        unsafe {
            TensorRef::create(|out| sys::ortlane_tensor_copy(data, dtype.raw(), sizes, rank, out))
        }
        .map(Self::new)
    }
}

impl Deref for Tensor {
    type Target = TensorRef;

    fn deref(&self) -> &TensorRef {
        &self.0
    }
}
