use std::ffi::c_void;
use std::fmt;

use ortlane_sys as sys;

use crate::callbacks::hand_over;
use crate::device::Device;
use crate::dtype::{DType, Element};
use crate::error::{Error, ErrorCode, Result, check};
use crate::ffi::{self, Handle};

pub(crate) type ValueHandle = Handle<sys::ortlane_value>;

/// A dense, row-major tensor to be read. [`Tensor`](crate::Tensor) and [`Buffer`](crate::Buffer)
/// dereference to it.
pub struct TensorRef {
    handle: ValueHandle,
    info: sys::ortlane_value_info,
    dtype: DType,
}

// SAFETY: `info` points into what the handle keeps alive, and any thread may use a handle.
unsafe impl Send for TensorRef {}
// SAFETY: The memory changes only through `&mut Buffer`.
unsafe impl Sync for TensorRef {}

impl TensorRef {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        // SAFETY: It lasts as long as the handle, and no size is negative.
        unsafe { ffi::slice(self.info.shape.cast(), self.info.rank) }
    }

    /// Where the memory is.
    pub fn device(&self) -> Device {
        Device::from_raw(self.info.location)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.info.size
    }

    /// Whether some dimension is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first element, on [`device`](Self::device). It may be null if there is none. Call
    /// [`use_on`](Self::use_on) before a stream reads a result.
    pub fn as_ptr(&self) -> *const c_void {
        self.info.data
    }

    /// The elements. Fails unless the tensor is on the host and holds `T`s, and for a `bool`
    /// whose byte is neither 0 nor 1.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        self.expect_type(T::DTYPE)?;
        let bytes = self.bytes()?;
        if T::DTYPE == DType::Bool
            && let Some(index) = bytes.iter().position(|&byte| byte > 1)
        {
            return Err(Error::invalid(format!(
                "Element {index} is the byte {}, which is no bool in Rust. Read bytes() instead.",
                bytes[index]
            )));
        }
        // SAFETY: The memory is aligned, and every element is a valid `T`.
        Ok(unsafe { ffi::slice(self.as_ptr().cast(), self.len()) })
    }

    /// The memory of a host tensor of any type but strings.
    pub fn bytes(&self) -> Result<&[u8]> {
        self.dtype.expect_plain()?;
        if self.device() != Device::Cpu {
            return Err(Error::invalid(format!(
                "The tensor is on {}. Call to_host() to read its values.",
                self.device()
            )));
        }
        // SAFETY: This is initialised host memory, which nothing writes to while it is borrowed.
        Ok(unsafe { ffi::slice(self.as_ptr().cast(), self.info.size_bytes) })
    }

    /// The elements of a string tensor. Fails if one is not UTF-8.
    pub fn strings(&self) -> Result<Vec<&str>> {
        let decode = |(index, bytes)| {
            str::from_utf8(bytes).map_err(|_| {
                Error::invalid(format!(
                    "Element {index} is not UTF-8. Read byte_strings() instead."
                ))
            })
        };
        self.byte_strings()?.into_iter().enumerate().map(decode).collect()
    }

    /// The elements of a string tensor, whatever their encoding.
    pub fn byte_strings(&self) -> Result<Vec<&[u8]>> {
        self.expect_type(DType::String)?;
        // SAFETY: Strings are on the host, never change, and last as long as the handle.
        unsafe {
            let strings = ffi::slice(self.as_ptr().cast::<sys::ortlane_string>(), self.len());
            Ok(strings.iter().map(|text| ffi::slice(text.data.cast(), text.size)).collect())
        }
    }

    /// Makes `stream` wait until this device result is ready. Once the tensor is dropped, its
    /// memory is reused only after the work then queued on `stream`. The stream given to the run
    /// needs no such call.
    ///
    /// # Safety
    /// `stream` is a `cudaStream_t` of the tensor's device, or null for the default stream. It
    /// outlives the tensor and its clones.
    pub unsafe fn use_on(&self, stream: *mut c_void) -> Result<()> {
        // SAFETY: The caller's promise.
        unsafe { check(sys::ortlane_tensor_use_on(self.handle(), stream)) }
    }

    pub(crate) fn expect_type(&self, wanted: DType) -> Result<()> {
        if self.dtype == wanted {
            return Ok(());
        }
        Err(Error::invalid(format!("The tensor holds {}, not {wanted}.", self.dtype)))
    }

    pub(crate) fn handle(&self) -> *const sys::ortlane_value {
        self.handle.as_ptr()
    }

    /// # Safety
    /// As for [`Handle::create`]. The value is a tensor, whose memory is initialised and aligned.
    pub(crate) unsafe fn create(
        call: impl FnOnce(*mut *mut sys::ortlane_value) -> ffi::Status,
    ) -> Result<Self> {
        // SAFETY: The caller's promise.
        let handle = unsafe { Handle::create(call) }?;
        // SAFETY: The handle is live.
        let info = unsafe { ffi::get(|out| sys::ortlane_value_describe(handle.as_ptr(), out)) }?;
        let dtype = DType::from_raw(info.dtype).ok_or_else(|| {
            let message = format!("Element type {} needs a newer ortlane crate.", info.dtype);
            Error::new(ErrorCode::Unsupported, message)
        })?;
        Ok(Self { handle, info, dtype })
    }

    /// # Safety
    /// `data` is initialised and aligned, holds what `shape` says, and lasts as long as `owner`.
    pub(crate) unsafe fn wrap(
        data: *mut c_void,
        dtype: DType,
        shape: &[usize],
        device: Device,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        dtype.expect_plain()?;
        let (release, owner) = hand_over(owner);
        let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
        // SAFETY: The caller's promise.
        unsafe {
            Self::create(|out| {
                let (dtype, location) = (dtype.raw(), device.raw());
                sys::ortlane_tensor_wrap(data, dtype, sizes, rank, location, release, owner, out)
            })
        }
    }

    pub(crate) fn from_vec<T: Element>(mut values: Vec<T>, shape: &[usize]) -> Result<Self> {
        crate::shape::expect_values(shape, values.len())?;
        // SAFETY: Moving a vector leaves its elements where they are.
        unsafe { Self::wrap(values.as_mut_ptr().cast(), T::DTYPE, shape, Device::Cpu, values) }
    }

    /// A device tensor in new host memory. A host tensor would share its own.
    pub(crate) fn download(&self) -> Result<Self> {
        debug_assert_ne!(self.device(), Device::Cpu);
        // SAFETY: The handle is live, and the call makes a tensor.
        unsafe { Self::create(|out| sys::ortlane_tensor_to_host(self.handle(), out)) }
    }
}

impl fmt::Debug for TensorRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?} on {}", self.dtype, self.shape(), self.device())
    }
}
