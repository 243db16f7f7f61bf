use std::collections::BTreeMap;
use std::fmt;

use ortlane_sys as sys;

use crate::dtype::DType;
use crate::error::{Result, check};
use crate::ffi::{self, Handle};
use crate::value::Kind;

/// One axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// `None` when the model leaves it open.
    pub size: Option<usize>,
    /// May be empty. A hint only: models reuse one name for different sizes.
    pub name: String,
}

/// An input or output, as the model declares it. It prints as in `float16 [batch,112,8,8]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// What calls know it by.
    pub name: String,
    /// In ONNX's notation, such as "seq(tensor(float))".
    pub onnx_type: String,
    /// `None` for what ortlane cannot carry: sparse and opaque values.
    pub kind: Option<Kind>,
    /// Of a tensor, of a sequence's tensors, or of a map's values.
    pub dtype: Option<DType>,
    /// Of a map, or of a sequence's maps.
    pub key_dtype: Option<DType>,
    /// `None` when the model does not state the rank.
    pub shape: Option<Vec<Dimension>>,
    /// Such an input may be left out.
    pub optional: bool,
    description: String,
}

impl Port {
    pub(crate) fn list(
        model: &Handle<sys::ortlane_model>,
        role: sys::ortlane_port_role,
    ) -> Result<Vec<Self>> {
        let (mut ports, mut count) = (std::ptr::null(), 0);
        // SAFETY: The ports, and all that they point to, last as long as the handle.
        unsafe {
            check(sys::ortlane_model_ports(model.as_ptr(), role, &mut ports, &mut count))?;
            let dimension = |raw: &sys::ortlane_dimension| Dimension {
                size: raw.size.try_into().ok(),
                name: ffi::string(raw.name),
            };
            let port = |raw: &sys::ortlane_port| Self {
                name: ffi::string(raw.name),
                onnx_type: ffi::string(raw.r#type),
                kind: Kind::from_raw(raw.kind),
                dtype: DType::from_raw(raw.dtype),
                key_dtype: DType::from_raw(raw.key_dtype),
                shape: (raw.has_shape)
                    .then(|| ffi::slice(raw.shape, raw.rank).iter().map(dimension).collect()),
                optional: raw.optional,
                description: ffi::string(raw.description),
            };
            Ok(ffi::slice(ports, count).iter().map(port).collect())
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.description)
    }
}

/// What a model's file says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Metadata {
    pub producer: String,
    pub graph_name: String,
    pub domain: String,
    pub description: String,
    pub graph_description: String,
    pub version: i64,
    pub custom: BTreeMap<String, String>,
}

impl Metadata {
    pub(crate) fn of(model: &Handle<sys::ortlane_model>) -> Result<Self> {
        // SAFETY: The metadata, and all that it points to, lasts as long as the handle.
        unsafe {
            let raw = &*ffi::get(|out| sys::ortlane_model_metadata(model.as_ptr(), out))?;
            let text = |start: *const std::ffi::c_char, size| {
                String::from_utf8_lossy(ffi::slice(start.cast(), size)).into_owned()
            };
            let key_sizes = ffi::slice(raw.custom_key_sizes, raw.custom_count);
            let value_sizes = ffi::slice(raw.custom_value_sizes, raw.custom_count);
            Ok(Self {
                producer: text(raw.producer, raw.producer_size),
                graph_name: text(raw.graph_name, raw.graph_name_size),
                domain: text(raw.domain, raw.domain_size),
                description: text(raw.description, raw.description_size),
                graph_description: text(raw.graph_description, raw.graph_description_size),
                version: raw.version,
                custom: (ffi::slice(raw.custom, raw.custom_count).iter().enumerate())
                    .map(|(at, entry)| {
                        (text(entry.key, key_sizes[at]), text(entry.value, value_sizes[at]))
                    })
                    .collect(),
            })
        }
    }
}
