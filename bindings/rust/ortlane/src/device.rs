use std::fmt;
use std::str::FromStr;

use ortlane_sys as sys;

use crate::error::{Error, Result};
use crate::ffi::{self, Handle};

/// Where a model runs, or where a tensor's memory is. As text it is "cpu", "cuda" or "cuda:N".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    Cpu,
    /// The GPU with this index.
    Cuda(u16),
}

impl Device {
    pub(crate) fn from_raw(raw: sys::ortlane_location) -> Self {
        if raw.kind == sys::ORTLANE_CPU { Self::Cpu } else { Self::Cuda(raw.index as u16) }
    }

    pub(crate) fn raw(self) -> sys::ortlane_location {
        let (kind, index) = match self {
            Self::Cpu => (sys::ORTLANE_CPU, 0),
            Self::Cuda(index) => (sys::ORTLANE_CUDA, index.into()),
        };
        sys::ortlane_location { kind, index }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => formatter.write_str("cpu"),
            Self::Cuda(index) => write!(formatter, "cuda:{index}"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let device = match text {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            _ => text.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda),
        };
        device.ok_or_else(|| {
            Error::invalid(format!("A device is cpu, cuda or cuda:N, not {text:?}."))
        })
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
