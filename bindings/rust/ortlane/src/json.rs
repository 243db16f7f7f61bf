//! Reads the report's records from the JSON that the library writes.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::error::{Error, ErrorCode, Result};

pub(crate) trait FromJson: Sized {
    /// `None` if a field is missing or has another type. Unknown fields are ignored.
    fn from_json(json: &Json) -> Option<Self>;
}

pub(crate) fn parse<T: FromJson>(document: &str) -> Result<T> {
    serde_json::from_str(document).ok().as_ref().and_then(T::from_json).ok_or_else(|| {
        let message = "The report is of another version. Use the library that suits this crate.";
        Error::new(ErrorCode::Unsupported, message.to_owned())
    })
}

impl FromJson for String {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_str().map(str::to_owned)
    }
}

impl FromJson for bool {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_bool()
    }
}

impl FromJson for u64 {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_u64()
    }
}

impl FromJson for usize {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_u64()?.try_into().ok()
    }
}

impl FromJson for f64 {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_f64()
    }
}

/// A setting: an option's name and text.
impl FromJson for (String, String) {
    fn from_json(json: &Json) -> Option<Self> {
        Some((String::from_json(&json["name"])?, String::from_json(&json["text"])?))
    }
}

impl<T: FromJson> FromJson for Vec<T> {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_array()?.iter().map(T::from_json).collect()
    }
}

impl<T: FromJson> FromJson for BTreeMap<String, T> {
    fn from_json(json: &Json) -> Option<Self> {
        json.as_object()?.iter().map(|(key, one)| Some((key.clone(), T::from_json(one)?))).collect()
    }
}
