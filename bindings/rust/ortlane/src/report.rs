use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt;

use ortlane_sys as sys;
use serde_json::Value as Json;

use crate::error::{Error, ErrorCode, Result};
use crate::ffi::{self, Handle};
use crate::histogram::Histogram;
use crate::tuning::TuningReport;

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
    /// Calls of `run` and `submit`.
    requests,
    /// Those that ended in an error.
    failed_requests,
    /// Runs that answered requests: replays and eager runs together.
    batches,
    /// Runs of a CUDA graph.
    graph_replays,
    /// Runs through ONNX Runtime's `Run`.
    eager_runs,
    /// Of inputs that went to the GPU.
    bytes_uploaded,
    /// Of outputs that came from it.
    bytes_downloaded,
    /// Held now.
    plans,
    /// Dropped for others.
    plans_evicted,
    /// A plan has one for each lane that uses it.
    graphs_captured,
    /// Their requests ran eagerly.
    captures_failed,
    /// What counts towards `memory_limit`.
    device_bytes,
    /// The most that it has been.
    peak_device_bytes,
    /// Page-locked host memory.
    pinned_bytes,
    /// Callers' rows that ran under `max_batch`.
    batched_rows,
    /// Those that filled their batches up to a bucket.
    padding_rows,
    /// Open now.
    sequences,
    /// Those that `verify` compared with plain ONNX Runtime.
    verified_requests,
    /// Those of them whose answers differed.
    differing_requests,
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

/// What is prepared for one set of input shapes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanReport {
    /// Such as `x [1,3,224,224]`.
    pub inputs: String,
    /// One for each lane that has used the plan.
    pub graphs: usize,
    /// Of each graph.
    pub graph_nodes: usize,
    /// Of all its graphs.
    pub replays: u64,
    /// The plan has a session of its own.
    pub sealed: bool,
}

/// Something that runs eagerly.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// "model", or the inputs concerned.
    pub subject: String,
    /// Why it does.
    pub reason: String,
}

/// How the weights were loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WeightsReport {
    /// Of those that ortlane loaded: all but the small ones.
    pub bytes: u64,
    /// Such as "direct I/O".
    pub route: String,
    /// Of the optimised graph: "hit", "stored", "not stored" or "unused".
    pub cache: String,
}

/// One size of batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BucketReport {
    /// The size.
    pub rows: usize,
    /// How many ran at it.
    pub batches: u64,
}

/// How calls are merged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchingReport {
    /// 0 when they are not.
    pub max_batch: usize,
    /// Every bucket. Where batches are not padded, every size that has run.
    pub buckets: Vec<BucketReport>,
    /// Of the ports that have rows.
    pub axes: BTreeMap<String, usize>,
}

/// What a model runs on, and which paths it takes. It prints as text for a terminal.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Report {
    /// "cpu" or "cuda:N".
    pub device: String,
    pub device_name: String,
    /// Why the device was chosen, if the options named none.
    pub device_reason: String,
    pub provider: String,
    pub precision: String,
    /// How many places of the graph each rewrite has changed.
    pub rewrites: BTreeMap<String, usize>,
    pub runtime_version: String,
    pub runtime_path: String,
    pub lanes: usize,
    pub memory_limit: u64,
    pub weights: WeightsReport,
    pub batching: BatchingReport,
    pub tuning: TuningReport,
    pub plans: Vec<PlanReport>,
    pub fallbacks: Vec<Fallback>,
    pub notices: Vec<String>,
    pub stats: Stats,
    text: String,
    json: String,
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
        Self::parse(json, read(sys::ortlane_model_report_text)?).ok_or_else(other_version)
    }

    fn parse(json: String, text: String) -> Option<Self> {
        let all: Json = serde_json::from_str(&json).ok()?;
        let (weights, batching) = (&all["weights"], &all["batching"]);
        let mut stats = Stats::default();
        for (name, value) in all["stats"].as_object()? {
            match name.as_str() {
                "histograms" => stats.histograms = Histogram::parse_all(value)?,
                _ => stats.set(name, value.as_u64()?),
            }
        }
        Some(Self {
            device: string(&all["device"])?,
            device_name: string(&all["device_name"])?,
            device_reason: string(&all["device_reason"])?,
            provider: string(&all["provider"])?,
            precision: string(&all["precision"])?,
            rewrites: (all["rewrites"].as_object()?.iter())
                .map(|(name, places)| Some((name.clone(), count(places)?)))
                .collect::<Option<_>>()?,
            runtime_version: string(&all["runtime_version"])?,
            runtime_path: string(&all["runtime_path"])?,
            lanes: count(&all["lanes"])?,
            memory_limit: all["memory_limit"].as_u64()?,
            weights: WeightsReport {
                bytes: weights["bytes"].as_u64()?,
                route: string(&weights["route"])?,
                cache: string(&weights["cache"])?,
            },
            batching: BatchingReport {
                max_batch: count(&batching["max_batch"])?,
                buckets: list(&batching["buckets"], |bucket| {
                    let (rows, batches) = (count(&bucket["rows"])?, bucket["batches"].as_u64()?);
                    Some(BucketReport { rows, batches })
                })?,
                axes: (batching["axes"].as_object()?.iter())
                    .map(|(port, axis)| Some((port.clone(), count(axis)?)))
                    .collect::<Option<_>>()?,
            },
            tuning: TuningReport::parse(&all["tuning"])?,
            plans: list(&all["plans"], |plan| {
                Some(PlanReport {
                    inputs: string(&plan["inputs"])?,
                    graphs: count(&plan["graphs"])?,
                    graph_nodes: count(&plan["graph_nodes"])?,
                    replays: plan["replays"].as_u64()?,
                    sealed: plan["sealed"].as_bool()?,
                })
            })?,
            fallbacks: list(&all["fallbacks"], |item| {
                Some(Fallback {
                    subject: string(&item["subject"])?,
                    reason: string(&item["reason"])?,
                })
            })?,
            notices: list(&all["notices"], string)?,
            stats,
            text,
            json,
        })
    }
}

pub(crate) fn other_version() -> Error {
    let message = "The report is of another version. Use the library that suits this crate.";
    Error::new(ErrorCode::Unsupported, message.to_owned())
}

pub(crate) fn string(json: &Json) -> Option<String> {
    json.as_str().map(str::to_owned)
}

fn count(json: &Json) -> Option<usize> {
    json.as_u64()?.try_into().ok()
}

pub(crate) fn list<T>(json: &Json, item: impl Fn(&Json) -> Option<T>) -> Option<Vec<T>> {
    json.as_array()?.iter().map(item).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
