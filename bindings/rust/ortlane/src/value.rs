use ortlane_sys as sys;

use crate::error::{Error, Result};
use crate::ffi::{self, Handle};
use crate::tensor::Tensor;
use crate::tensor_ref::{TensorRef, ValueHandle};

/// Any ONNX value. An optional is its content, or `None`.
#[derive(Clone, Debug)]
pub enum Value {
    /// An empty optional.
    None,
    /// A tensor.
    Tensor(Tensor),
    /// Host tensors, or maps.
    Sequence(Vec<Value>),
    /// Two host tensors of one dimension and equal length.
    Map {
        /// Strings or `i64`s.
        keys: Tensor,
        /// One for each key.
        values: Tensor,
    },
}

/// Which variant of [`Value`] a port takes or gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Tensor,
    Sequence,
    Map,
}

impl Kind {
    pub(crate) fn from_raw(raw: sys::ortlane_kind) -> Option<Self> {
        match raw {
            sys::ORTLANE_KIND_TENSOR => Some(Self::Tensor),
            sys::ORTLANE_KIND_SEQUENCE => Some(Self::Sequence),
            sys::ORTLANE_KIND_MAP => Some(Self::Map),
            _ => None,
        }
    }
}

impl Value {
    /// Fails for a value of another kind.
    pub fn tensor(&self) -> Result<&Tensor> {
        let found = match self {
            Self::Tensor(tensor) => return Ok(tensor),
            Self::None => "an empty optional",
            Self::Sequence(_) => "a sequence",
            Self::Map { .. } => "a map",
        };
        Err(Error::invalid(format!("The value is {found}, not a tensor. Match on the Value.")))
    }

    /// # Safety
    /// `raw` is a live value that nothing will write to, and `info` describes it.
    pub(crate) unsafe fn from_raw(
        raw: *const sys::ortlane_value,
        info: &sys::ortlane_value_info,
    ) -> Result<Self> {
        // SAFETY: The caller's promise. Each call suits the kind, and makes a handle of our own.
        unsafe {
            let tensor = |part: unsafe extern "C" fn(_, _) -> _| {
                TensorRef::create(|out| part(raw, out)).map(Tensor::new)
            };
            let item = |index| {
                let item = Handle::create(|out| sys::ortlane_value_item(raw, index, out))?;
                let info = ffi::get(|out| sys::ortlane_value_describe(item.as_ptr(), out))?;
                Self::from_raw(item.as_ptr(), &info)
            };
            Ok(match Kind::from_raw(info.kind) {
                None => Self::None,
                Some(Kind::Tensor) => Self::Tensor(tensor(sys::ortlane_value_share)?),
                Some(Kind::Sequence) => {
                    Self::Sequence((0..info.size).map(item).collect::<Result<_>>()?)
                }
                Some(Kind::Map) => Self::Map {
                    keys: tensor(sys::ortlane_value_map_keys)?,
                    values: tensor(sys::ortlane_value_map_values)?,
                },
            })
        }
    }

    pub(crate) fn to_handle(&self) -> Result<ValueHandle> {
        // SAFETY: The handles are live, and each call makes one of our own.
        unsafe {
            match self {
                Self::None => Handle::create(|out| sys::ortlane_value_new_none(out)),
                Self::Tensor(tensor) => {
                    Handle::create(|out| sys::ortlane_value_share(tensor.handle(), out))
                }
                Self::Sequence(items) => {
                    let items = items.iter().map(Self::to_handle).collect::<Result<Vec<_>>>()?;
                    let raw: Vec<_> = items.iter().map(Handle::as_ptr).collect();
                    Handle::create(|out| {
                        sys::ortlane_value_new_sequence(raw.as_ptr(), raw.len(), out)
                    })
                }
                Self::Map { keys, values } => Handle::create(|out| {
                    sys::ortlane_value_new_map(keys.handle(), values.handle(), out)
                }),
            }
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}
