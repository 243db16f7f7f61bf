use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt;

use ortlane_sys as sys;
use serde_json::Value as Json;

use crate::error::Result;
use crate::ffi::{self, Handle};
use crate::histogram::Histogram;
use crate::json::{self, FromJson};
use crate::records::Report;

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Counts since the model was loaded, and the memory that it holds now.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
            /// Of times, batches and memory, by names such as "compute_seconds".
            pub histograms: BTreeMap<String, Histogram>,
        }

        impl Stats {
            /// Every count, with its name.
            pub fn items(&self) -> impl ExactSizeIterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name),)*].into_iter()
            }

            fn set(&mut self, name: &str, value: u64) {
                match name {
                    $(stringify!($name) => self.$name = value,)*
                    _ => {}
                }
            }
        }
    };
}

stats! {
    // BEGIN generated stats: edit schema/, then run `make generate`.
    /// Calls that run or submit a request. A warm-up is not counted.
    requests,
    /// Requests that ended in an error.
    failed_requests,
    /// Runs that answered requests: replays and eager runs together.
    batches,
    /// Runs of a captured graph.
    graph_replays,
    /// Runs without a captured graph.
    eager_runs,
    /// Bytes of inputs that went to the GPU.
    bytes_uploaded,
    /// Bytes of outputs that came from the GPU.
    bytes_downloaded,
    /// Plans held now.
    plans,
    /// Plans dropped for others.
    plans_evicted,
    /// A plan has a graph for each lane that uses it.
    graphs_captured,
    /// Failed captures, whose requests ran eagerly.
    captures_failed,
    /// Held now, with the library handles that the memory limit leaves out.
    device_bytes,
    /// The most device memory that the model has held.
    peak_device_bytes,
    /// Page-locked host memory.
    pinned_bytes,
    /// Callers' rows that ran in merged batches.
    batched_rows,
    /// Rows that filled batches up to a bucket.
    padding_rows,
    /// Sequences open now.
    sequences,
    /// Requests that were compared with plain ONNX Runtime.
    verified_requests,
    /// Verified requests whose answers differed.
    differing_requests,
    /// Requests that are waiting now for their turn.
    waiting_requests,
    /// Requests that have had their turn, and have not ended.
    running_requests,
    // END generated stats
}

impl Stats {
    pub(crate) fn of(model: &Handle<sys::ortlane_model>) -> Result<Self> {
        // With room for those that a newer library adds.
        let mut raw = [sys::ortlane_stat::default(); 64];
        let mut stats = Self { histograms: Histogram::all_of(model)?, ..Self::default() };
        // SAFETY: The capacity is the array's, and the names are static.
        unsafe {
            let count = ffi::get(|count| {
                sys::ortlane_model_stats(model.as_ptr(), raw.as_mut_ptr(), raw.len(), count)
            })?;
            for stat in raw.iter().take(count) {
                stats.set(&CStr::from_ptr(stat.name).to_string_lossy(), stat.value);
            }
        }
        Ok(stats)
    }
}

impl FromJson for Stats {
    fn from_json(json: &Json) -> Option<Self> {
        let mut stats = Self::default();
        for (name, value) in json.as_object()? {
            match name.as_str() {
                "histograms" => stats.histograms = FromJson::from_json(value)?,
                _ => stats.set(name, value.as_u64()?),
            }
        }
        Some(stats)
    }
}

impl Report {
    /// The same, as the command's `--json` has it.
    pub fn json(&self) -> &str {
        &self.json
    }

    pub(crate) fn of(model: &Handle<sys::ortlane_model>) -> Result<Self> {
        // SAFETY: Both calls make text for the caller to free.
        let read = |call: unsafe extern "C" fn(_, _) -> _| unsafe {
            Handle::create(|out| call(model.as_ptr(), out)).map(|text| ffi::string(text.as_ptr()))
        };
        let json = read(sys::ortlane_model_report_json)?;
        let fields = json::parse(&json)?;
        Ok(Self { text: read(sys::ortlane_model_report_text)?, json, ..fields })
    }
}

/// As text for a terminal.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
