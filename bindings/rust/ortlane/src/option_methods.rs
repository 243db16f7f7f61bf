// Generated from schema/ by `make generate`. Do not edit.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use crate::choices::*;
use crate::device::Device;
use crate::options::Options;

impl Options {
    /// Where the model runs: auto, cpu, cuda, cuda:N, dml or dml:N; a list of devices puts a
    /// replica on each.
    pub fn device(self, device: Device) -> Self {
        self.field("device", device)
    }

    /// The execution provider: auto for the device's own, tensorrt, or another of ONNX Runtime's.
    pub fn provider(self, value: &str) -> Self {
        self.field("provider", value)
    }

    /// A plugin that has the provider.
    pub fn provider_library(self, path: impl AsRef<Path>) -> Self {
        self.set("provider_library", path.as_ref())
    }

    /// Options of ONNX Runtime's provider.
    pub fn provider_option(self, key: &str, value: &str) -> Self {
        self.entry("provider_options", key, value)
    }

    /// How float32 is computed, which by default is with TF32 on CUDA.
    pub fn precision(self, value: Precision) -> Self {
        self.field("precision", value)
    }

    /// When CUDA graphs are captured.
    pub fn graphs(self, value: Graphs) -> Self {
        self.field("graphs", value)
    }

    /// How hard TensorRT searches, from 0 to 5.
    pub fn builder_level(self, value: u8) -> Self {
        self.field("builder_level", value)
    }

    /// The sizes of a named dimension that TensorRT builds for, and the one to be fastest at.
    pub fn range(self, dimension: &str, sizes: RangeInclusive<usize>, opt: usize) -> Self {
        self.entry("ranges", dimension, list([*sizes.start(), opt, *sizes.end()]))
    }

    /// Requests that compute side by side; 0 chooses.
    pub fn lanes(self, value: usize) -> Self {
        self.field("lanes", value)
    }

    /// Threads for each operator on the CPU; 0 chooses.
    pub fn threads(self, value: usize) -> Self {
        self.field("threads", value)
    }

    /// Bytes of device memory to use at most; 0 is all.
    pub fn memory_limit(self, bytes: u64) -> Self {
        self.field("memory_limit", bytes)
    }

    /// Gives plans and scratch memory back after this long without a request; 0 is never.
    pub fn idle_release(self, time: Duration) -> Self {
        self.field("idle_release", format_args!("{}ns", time.as_nanos()))
    }

    /// Requests that may be waiting or running at once.
    pub fn max_queue(self, value: usize) -> Self {
        self.field("max_queue", value)
    }

    /// What a request does at a full queue.
    pub fn when_full(self, value: WhenFull) -> Self {
        self.field("when_full", value)
    }

    /// Merges concurrent calls into batches of up to this many rows; 0 is off.
    pub fn max_batch(self, value: usize) -> Self {
        self.field("max_batch", value)
    }

    /// How long a batch may wait for more rows.
    pub fn max_delay(self, time: Duration) -> Self {
        self.field("max_delay", format_args!("{}ns", time.as_nanos()))
    }

    /// The sizes that batches are padded up to; without any they are chosen.
    pub fn buckets(self, sizes: impl IntoIterator<Item = usize>) -> Self {
        sizes.into_iter().fold(self, |options, size| options.field("buckets", size))
    }

    /// The axis of a port's rows, or none if it has no rows; other ports' axes are found.
    pub fn batch_axis(self, port: &str, axis: impl Into<Option<usize>>) -> Self {
        self.entry("batch_axis", port, axis.into().map_or("none".to_owned(), |axis| axis.to_string()))
    }

    /// Batches even a model whose rows seem to affect each other.
    pub fn assume_independent_rows(self, value: bool) -> Self {
        self.field("assume_independent_rows", value)
    }

    /// What max_batch does for a model that cannot be batched.
    pub fn when_unbatchable(self, value: WhenUnbatchable) -> Self {
        self.field("when_unbatchable", value)
    }

    /// The sizes that a named dimension is padded up to.
    pub fn pad(self, dimension: &str, sizes: impl IntoIterator<Item = usize>) -> Self {
        self.entry("pad", dimension, list(sizes))
    }

    /// What an input is padded with, if not zeros.
    pub fn pad_value(self, input: &str, value: f64) -> Self {
        self.entry("pad_values", input, value)
    }

    /// Pads every call, even where that is not shown to keep the answers.
    pub fn assume_exact_padding(self, value: bool) -> Self {
        self.field("assume_exact_padding", value)
    }

    /// Makes an input from something smaller, on the device.
    pub fn preprocess(self, input: &str, value: Preprocessor) -> Self {
        self.entry("preprocess", input, value)
    }

    /// Makes something smaller of an output, on the device.
    pub fn postprocess(self, output: &str, value: Postprocessor) -> Self {
        self.entry("postprocess", output, value)
    }

    /// The output that feeds an input at a sequence's next step; a * on each side makes a pattern.
    pub fn state(self, input: &str, output: &str) -> Self {
        self.entry("state", input, output)
    }

    /// In a pipeline, the output that feeds an input; 1.x is the port x of the second model, and
    /// caller.z is an input of the pipeline.
    pub fn wire(self, input: &str, output: &str) -> Self {
        self.entry("wires", input, output)
    }

    /// Where the model's external data is; a model given as bytes needs it.
    pub fn base_dir(self, path: impl AsRef<Path>) -> Self {
        self.set("base_dir", path.as_ref())
    }

    /// On the CPU, maps the model's files, which then must not change.
    pub fn map_weights(self, value: bool) -> Self {
        self.field("map_weights", value)
    }

    /// Whether weights go to the GPU through cuFile (GPUDirect Storage).
    pub fn direct_storage(self, value: DirectStorage) -> Self {
        self.field("direct_storage", value)
    }

    /// Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's cache folder.
    pub fn cache_dir(self, path: impl AsRef<Path>) -> Self {
        self.set("cache_dir", path.as_ref())
    }

    /// The cache's bytes at most, 8 GiB by default; 0 turns it off.
    pub fn cache_limit(self, bytes: u64) -> Self {
        self.field("cache_limit", bytes)
    }

    /// Fixes a named dimension at load.
    pub fn dimension(self, name: &str, value: usize) -> Self {
        self.entry("dimensions", name, value)
    }

    /// ONNX Runtime's graph optimisation level.
    pub fn optimization(self, value: Optimization) -> Self {
        self.field("optimization", value)
    }

    /// Switches one of our own rewrites of the graph on or off; "all" stands for those not named.
    pub fn rewrite(self, name: &str, value: bool) -> Self {
        self.entry("rewrites", name, value)
    }

    /// On CUDA, replaces ONNX Runtime's kernels in each plan by compiled ones, in the background.
    pub fn compile(self, value: bool) -> Self {
        self.field("compile", value)
    }

    /// Uses the settings that tuning has left in the cache.
    pub fn use_tuning(self, value: bool) -> Self {
        self.field("use_tuning", value)
    }

    /// Libraries of custom operators.
    pub fn custom_ops(self, path: impl AsRef<Path>) -> Self {
        self.set("custom_ops", path.as_ref())
    }

    /// Session config entries of ONNX Runtime.
    pub fn session_config(self, key: &str, value: &str) -> Self {
        self.entry("session_config", key, value)
    }

    /// The share of requests that are compared with plain ONNX Runtime.
    pub fn verify(self, value: f64) -> Self {
        self.field("verify", value)
    }

    /// Where to write a Chrome trace of the model's work.
    pub fn trace(self, path: impl AsRef<Path>) -> Self {
        self.set("trace", path.as_ref())
    }

    /// Makes a model that draws random numbers draw the same ones after every load.
    pub fn seed(self, seed: u64) -> Self {
        self.field("seed", seed)
    }
}
