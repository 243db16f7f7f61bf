use std::ffi::c_void;
use std::ops::Deref;

use ortlane_sys as sys;

use crate::device::Device;
use crate::dtype::{DType, Element, normalize_bools};
use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor_ref::TensorRef;

/// A tensor with one owner, who may change it: an input to refill, or a destination for
/// [`RunOptions::write_into`](crate::RunOptions::write_into).
/// [`Model::buffer`](crate::Model::buffer) makes one that is pinned for a GPU.
#[derive(Debug)]
pub struct Buffer(pub(crate) TensorRef);

impl Buffer {
    /// Takes over `values`, with no copy.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        TensorRef::from_vec(values, shape.as_ref()).map(Self)
    }

    /// Another library's writable memory.
    ///
    /// # Safety
    /// As for [`Tensor::from_raw`], and nothing else uses the memory while a call or a borrowed
    /// slice writes it.
    pub unsafe fn from_raw(
        data: *mut c_void,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        device: Device,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        // SAFETY: The caller's promise.
        unsafe { TensorRef::wrap(data, dtype, shape.as_ref(), device, owner) }.map(Self)
    }

    /// Reuses a result's memory, which is how a buffer on the device is had without CUDA.
    ///
    /// # Safety
    /// The memory is writable, and no longer used through anything else: a clone of `tensor`, the
    /// [`Outputs`](crate::Outputs) that it came from, or options that it was given to.
    pub unsafe fn from_tensor(tensor: Tensor) -> Result<Self> {
        tensor.dtype().expect_plain()?;
        // SAFETY: The handle is a live tensor.
        unsafe { TensorRef::create(|out| sys::ortlane_value_share(tensor.handle(), out)) }.map(Self)
    }

    /// The first element, on [`device`](TensorRef::device).
    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.as_ptr().cast_mut()
    }

    /// The elements. Fails unless the buffer is on the host and holds `T`s.
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect_type(T::DTYPE)?;
        let bytes = self.bytes_mut()?;
        if bytes.is_empty() {
            return Ok(&mut []);
        }
        if T::DTYPE == DType::Bool {
            normalize_bools(bytes);
        }
        let count = bytes.len() / size_of::<T>();
        // SAFETY: The memory is aligned, and every element is a valid `T`.
        Ok(unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), count) })
    }

    /// The memory of a buffer on the host.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let size = self.bytes()?.len();
        if size == 0 {
            return Ok(&mut []);
        }
        // SAFETY: This is the one owner, and no request is using the memory: those that outlast
        // their call take the buffer or slot with them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().cast(), size) })
    }

    /// A copy on the host, which later changes to the buffer leave alone.
    pub fn to_host(&self) -> Result<Tensor> {
        match self.device() {
            Device::Cpu => Tensor::from_bytes(self.dtype(), self.bytes()?, self.shape()),
            _ => self.download().map(Tensor::new),
        }
    }
}

// There is no `DerefMut`, and no way to clone a `TensorRef`, so a buffer's memory has one owner.
impl Deref for Buffer {
    type Target = TensorRef;

    fn deref(&self) -> &TensorRef {
        &self.0
    }
}

impl From<Buffer> for Tensor {
    fn from(buffer: Buffer) -> Self {
        Self::new(buffer.0)
    }
}
