use std::fmt;
use std::str::FromStr;

use ortlane_sys as sys;

use crate::error::{Error, Result};
use crate::ffi::{self, Handle};

/// Where a model runs, or where a tensor's memory is. As text it is such as "cpu" or "cuda:1".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    Cpu,
    /// The NVIDIA GPU with this index.
    Cuda(u16),
    /// A GPU through DirectML, counted from the fastest. A tensor there has a handle, and no address.
    Dml(u16),
    /// Where a model with the provider "webgpu" runs. Its tensors are as DirectML's.
    WebGpu(u16),
}

impl Device {
    pub(crate) fn from_raw(raw: sys::ortlane_location) -> Self {
        match raw.kind {
            sys::ORTLANE_CPU => Self::Cpu,
            sys::ORTLANE_DML => Self::Dml(raw.index as u16),
            sys::ORTLANE_WEBGPU => Self::WebGpu(raw.index as u16),
            _ => Self::Cuda(raw.index as u16),
        }
    }

    pub(crate) fn raw(self) -> sys::ortlane_location {
        let (kind, index) = match self {
            Self::Cpu => (sys::ORTLANE_CPU, 0),
            Self::Cuda(index) => (sys::ORTLANE_CUDA, index.into()),
            Self::Dml(index) => (sys::ORTLANE_DML, index.into()),
            Self::WebGpu(index) => (sys::ORTLANE_WEBGPU, index.into()),
        };
        sys::ortlane_location { kind, index }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
            Self::Dml(index) => write!(formatter, "dml:{index}"),
            Self::WebGpu(index) => write!(formatter, "webgpu:{index}"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, index) = text.split_once(':').unwrap_or((text, "0"));
        match (kind, index.parse()) {
            _ if text == "cpu" => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("dml", Ok(index)) => Ok(Self::Dml(index)),
            ("webgpu", Ok(index)) => Ok(Self::WebGpu(index)),
            _ => Err(Error::invalid(format!(
                "A device is cpu, cuda or cuda:N, or the same with dml or webgpu, not {text:?}."
            ))),
        }
    }
}

/// A point in a caller's stream, from [`Model::mark`](crate::Model::mark).
#[derive(Debug)]
pub struct Mark(pub(crate) Handle<sys::ortlane_mark>);

impl Mark {
    /// Whether the stream has finished the work that was queued before the mark.
    pub fn passed(&self) -> Result<bool> {
        // SAFETY: The handle is live.
        unsafe { ffi::get(|out| sys::ortlane_mark_passed(self.0.as_ptr(), out)) }
    }
}
