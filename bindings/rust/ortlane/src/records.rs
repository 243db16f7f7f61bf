// Generated from schema/ by `make generate`. Do not edit.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::json::FromJson;
use crate::report::Stats;

/// A node that a compiled plan leaves to ONNX Runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuntimeNode {
    /// Such as `the LSTM node "encoder"`.
    pub subject: String,
    /// Why it is not compiled.
    pub reason: String,
}

impl FromJson for RuntimeNode {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            subject: FromJson::from_json(&json["subject"])?,
            reason: FromJson::from_json(&json["reason"])?,
        })
    }
}

/// What is prepared for one set of input shapes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlanReport {
    /// Such as `x [1,3,224,224]`.
    pub inputs: String,
    /// One for each lane that has used the plan.
    pub graphs: usize,
    /// The nodes of each graph.
    pub graph_nodes: usize,
    /// The replays of all its graphs.
    pub replays: u64,
    /// Whether the plan has a session of its own.
    pub sealed: bool,
    /// "captured" while it replays the kernels of ONNX Runtime, or "eager" if it cannot, and then
    /// "compiled".
    pub tier: String,
    /// The compiled kernels of each graph.
    pub kernels: usize,
    /// Why a captured plan will stay so. Empty while it may yet be compiled.
    pub not_compiled_reason: String,
    /// For a model that amplifies rounding, the relative error allowed to the compiled plan.
    /// Otherwise 0.
    pub tolerance: f64,
    /// What a compiled plan leaves to ONNX Runtime.
    pub runtime_nodes: Vec<RuntimeNode>,
}

impl FromJson for PlanReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            inputs: FromJson::from_json(&json["inputs"])?,
            graphs: FromJson::from_json(&json["graphs"])?,
            graph_nodes: FromJson::from_json(&json["graph_nodes"])?,
            replays: FromJson::from_json(&json["replays"])?,
            sealed: FromJson::from_json(&json["sealed"])?,
            tier: FromJson::from_json(&json["tier"])?,
            kernels: FromJson::from_json(&json["kernels"])?,
            not_compiled_reason: FromJson::from_json(&json["not_compiled_reason"])?,
            tolerance: FromJson::from_json(&json["tolerance"])?,
            runtime_nodes: FromJson::from_json(&json["runtime_nodes"])?,
        })
    }
}

/// Something that runs eagerly, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// "model", or the inputs concerned.
    pub subject: String,
    /// Why it runs eagerly.
    pub reason: String,
}

impl FromJson for Fallback {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            subject: FromJson::from_json(&json["subject"])?,
            reason: FromJson::from_json(&json["reason"])?,
        })
    }
}

/// How the weights were loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WeightsReport {
    /// Of the weights that ortlane loaded: all but the small ones.
    pub bytes: u64,
    /// Such as "direct I/O".
    pub route: String,
    /// Of the optimised graph: "hit", "stored", "not stored" or "unused".
    pub cache: String,
}

impl FromJson for WeightsReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            bytes: FromJson::from_json(&json["bytes"])?,
            route: FromJson::from_json(&json["route"])?,
            cache: FromJson::from_json(&json["cache"])?,
        })
    }
}

/// One size of batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BucketReport {
    /// The size.
    pub rows: usize,
    /// How many batches ran at this size.
    pub batches: u64,
}

impl FromJson for BucketReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            rows: FromJson::from_json(&json["rows"])?,
            batches: FromJson::from_json(&json["batches"])?,
        })
    }
}

/// How calls are merged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchingReport {
    /// 0 when calls are not merged.
    pub max_batch: usize,
    /// Every bucket. Without padding, every size that has run.
    pub buckets: Vec<BucketReport>,
    /// The batch axis of each port that has rows.
    pub axes: BTreeMap<String, usize>,
}

impl FromJson for BatchingReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            max_batch: FromJson::from_json(&json["max_batch"])?,
            buckets: FromJson::from_json(&json["buckets"])?,
            axes: FromJson::from_json(&json["axes"])?,
        })
    }
}

/// One candidate that tuning tried.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TuningTrial {
    /// Such as "threads=2".
    pub settings: String,
    /// For a call. 0 if the trial does not count.
    pub seconds: f64,
    /// Why the trial does not count.
    pub failure: String,
}

impl FromJson for TuningTrial {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            settings: FromJson::from_json(&json["settings"])?,
            seconds: FromJson::from_json(&json["seconds"])?,
            failure: FromJson::from_json(&json["failure"])?,
        })
    }
}

/// What tuning chose.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TuningReport {
    /// The inputs that it timed. Empty for a model that is not tuned.
    pub inputs: String,
    /// Each option's name and text. Empty if the defaults won.
    pub settings: Vec<(String, String)>,
    /// Over the defaults.
    pub speedup: f64,
    /// Every candidate, the defaults first.
    pub trials: Vec<TuningTrial>,
}

impl FromJson for TuningReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            inputs: FromJson::from_json(&json["inputs"])?,
            settings: FromJson::from_json(&json["settings"])?,
            speedup: FromJson::from_json(&json["speedup"])?,
            trials: FromJson::from_json(&json["trials"])?,
        })
    }
}

/// One of TensorRT's engines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineReport {
    /// Its smallest batch.
    pub min_rows: usize,
    /// Its largest batch. 0 if it serves every call.
    pub max_rows: usize,
    /// "hit", "stored", "not stored" or "unused".
    pub cache: String,
}

impl FromJson for EngineReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            min_rows: FromJson::from_json(&json["min_rows"])?,
            max_rows: FromJson::from_json(&json["max_rows"])?,
            cache: FromJson::from_json(&json["cache"])?,
        })
    }
}

/// One copy of a model that was loaded on a list of devices.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaReport {
    /// Such as "cpu", "cuda:0" or "dml:0".
    pub device: String,
    /// The requests that were sent to it.
    pub requests: u64,
}

impl FromJson for ReplicaReport {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            device: FromJson::from_json(&json["device"])?,
            requests: FromJson::from_json(&json["requests"])?,
        })
    }
}

/// What a model runs on, and which paths it takes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Such as "cpu", "cuda:0" or "dml:0".
    pub device: String,
    /// What the device calls itself.
    pub device_name: String,
    /// Why "auto" chose the device.
    pub device_reason: String,
    /// Such as "cuda" or "tensorrt".
    pub provider: String,
    /// How float32 is computed.
    pub precision: String,
    /// How many places of the graph each rewrite has changed.
    pub rewrites: BTreeMap<String, usize>,
    /// The version of ONNX Runtime.
    pub runtime_version: String,
    /// The library of ONNX Runtime.
    pub runtime_path: String,
    /// Requests that may compute side by side.
    pub lanes: usize,
    /// In bytes.
    pub memory_limit: u64,
    /// How the weights were loaded.
    pub weights: WeightsReport,
    /// How calls are merged.
    pub batching: BatchingReport,
    /// Empty on one device.
    pub replicas: Vec<ReplicaReport>,
    /// Empty without TensorRT.
    pub engines: Vec<EngineReport>,
    /// What tuning chose.
    pub tuning: TuningReport,
    /// The plans held now.
    pub plans: Vec<PlanReport>,
    /// What runs eagerly, and why.
    pub fallbacks: Vec<Fallback>,
    /// Anything else that a user should know.
    pub notices: Vec<String>,
    /// The statistics at the time of the report.
    pub stats: Stats,
    pub(crate) text: String,
    pub(crate) json: String,
}

impl FromJson for Report {
    fn from_json(json: &Json) -> Option<Self> {
        Some(Self {
            device: FromJson::from_json(&json["device"])?,
            device_name: FromJson::from_json(&json["device_name"])?,
            device_reason: FromJson::from_json(&json["device_reason"])?,
            provider: FromJson::from_json(&json["provider"])?,
            precision: FromJson::from_json(&json["precision"])?,
            rewrites: FromJson::from_json(&json["rewrites"])?,
            runtime_version: FromJson::from_json(&json["runtime_version"])?,
            runtime_path: FromJson::from_json(&json["runtime_path"])?,
            lanes: FromJson::from_json(&json["lanes"])?,
            memory_limit: FromJson::from_json(&json["memory_limit"])?,
            weights: FromJson::from_json(&json["weights"])?,
            batching: FromJson::from_json(&json["batching"])?,
            replicas: FromJson::from_json(&json["replicas"])?,
            engines: FromJson::from_json(&json["engines"])?,
            tuning: FromJson::from_json(&json["tuning"])?,
            plans: FromJson::from_json(&json["plans"])?,
            fallbacks: FromJson::from_json(&json["fallbacks"])?,
            notices: FromJson::from_json(&json["notices"])?,
            stats: FromJson::from_json(&json["stats"])?,
            text: String::new(),
            json: String::new(),
        })
    }
}
