use std::collections::BTreeMap;

use ortlane_sys as sys;
use serde_json::Value as Json;

use crate::error::Result;
use crate::ffi::{self, Handle};
use crate::json::FromJson;

/// How a quantity has been distributed since the model was loaded. `docs/observing.md` defines each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Histogram {
    /// Rising. Each is the largest value that its bucket takes.
    pub bounds: Vec<f64>,
    /// One for each bound, and a last for larger values.
    pub counts: Vec<u64>,
    /// Of all the values.
    pub sum: f64,
}

impl Histogram {
    /// How many values it has.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(crate) fn all_of(model: &Handle<sys::ortlane_model>) -> Result<BTreeMap<String, Self>> {
        // SAFETY: The list is ours to free, and its arrays have these lengths until then.
        unsafe {
            let all = Handle::create(|out| sys::ortlane_model_histograms(model.as_ptr(), out))?;
            let list = &*all.as_ptr();
            let copy = |raw: &sys::ortlane_histogram| {
                let bounds = ffi::slice(raw.bounds, raw.bound_count).to_vec();
                let counts = ffi::slice(raw.counts, raw.bound_count + 1).to_vec();
                (ffi::string(raw.name), Self { bounds, counts, sum: raw.sum })
            };
            Ok(ffi::slice(list.items, list.count).iter().map(copy).collect())
        }
    }
}

impl FromJson for Histogram {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            bounds: FromJson::from_json(&json["bounds"])?,
            counts: FromJson::from_json(&json["counts"])?,
            sum: FromJson::from_json(&json["sum"])?,
        })
    }
}
