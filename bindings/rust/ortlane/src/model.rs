use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ortlane_sys as sys;

use crate::buffer::Buffer;
use crate::device::{Device, Mark};
use crate::dtype::DType;
use crate::error::{Result, check};
use crate::ffi::{self, Handle};
use crate::input::{Input, raw_inputs};
use crate::options::Options;
use crate::outputs::Outputs;
use crate::pending::Pending;
use crate::port::{Metadata, Port};
use crate::records::{Report, TuningReport};
use crate::report::Stats;
use crate::run_options::RunOptions;
use crate::sequence::Sequence;
use crate::slot::Slot;
use crate::tensor_ref::TensorRef;
use crate::tuning::TuneOptions;

const WAIT_AT_EXIT: Duration = Duration::from_secs(10);

/// A loaded model, or a pipeline of them. Any number of threads may call it at once.
///
/// Clones are handles on the same model. It closes when the last of them, and of its slots and
/// sequences, is dropped, which waits for its submitted requests.
#[derive(Clone, Debug)]
pub struct Model(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    handle: Handle<sys::ortlane_model>,
    device: Device,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    overridable_initializers: Vec<Port>,
    intermediates: Vec<Port>,
    metadata: Metadata,
}

impl Model {
    /// Loads an `.onnx` or `.ort` file, on the first GPU if it works and else on the CPU.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, &Options::new())
    }

    /// [`load`](Self::load), with options.
    pub fn load_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let path = ffi::c_string(path.as_ref())?;
        // SAFETY: The path ends in NUL.
        unsafe {
            Self::create(options, |options, out| {
                sys::ortlane_model_load(path.as_ptr(), options, out)
            })
        }
    }

    /// Loads the bytes of a file. External data is looked for in [`Options::base_dir`].
    pub fn load_bytes(bytes: &[u8], options: &Options) -> Result<Self> {
        // SAFETY: The bytes are read before the call returns.
        unsafe {
            Self::create(options, |options, out| {
                sys::ortlane_model_load_bytes(bytes.as_ptr().cast(), bytes.len(), options, out)
            })
        }
    }

    /// Models in a chain, whose values stay on the device between them. An input is fed by what
    /// [`Options::wire`] says, else by the latest earlier output of its name, else by the caller.
    /// The pipeline shares its models' weights, and goes on working after they close.
    #[doc(alias = "Pipeline")]
    pub fn pipeline<'a>(
        models: impl IntoIterator<Item = &'a Self>,
        options: &Options,
    ) -> Result<Self> {
        let raw: Vec<_> = models.into_iter().map(Self::raw).collect();
        // SAFETY: The models are borrowed throughout.
        unsafe {
            Self::create(options, |options, out| {
                sys::ortlane_pipeline_new(raw.as_ptr(), raw.len(), options, out)
            })
        }
    }

    /// What a call gives.
    pub fn inputs(&self) -> &[Port] {
        &self.0.inputs
    }

    /// What a call gets.
    pub fn outputs(&self) -> &[Port] {
        &self.0.outputs
    }

    /// Initializers that a call may override by passing them as inputs.
    pub fn overridable_initializers(&self) -> &[Port] {
        &self.0.overridable_initializers
    }

    /// Of a pipeline: the outputs that a later model reads. A call gets them only by asking.
    pub fn intermediates(&self) -> &[Port] {
        &self.0.intermediates
    }

    /// What the file says about itself.
    pub fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }

    /// Where it runs.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Runs the model and waits for its results.
    pub fn run(&self, inputs: &[Input<'_>]) -> Result<Outputs> {
        self.run_with(inputs, RunOptions::new())
    }

    /// [`run`](Self::run), with options.
    pub fn run_with(&self, inputs: &[Input<'_>], options: RunOptions<'_>) -> Result<Outputs> {
        let raw = raw_inputs(inputs)?;
        // SAFETY: The inputs are borrowed throughout.
        unsafe {
            options.run(|options, out| {
                sys::ortlane_model_run(self.raw(), raw.as_ptr(), raw.len(), options, out)
            })
        }
    }

    /// Copies the inputs and queues a run. Wrong inputs fail here, and later failures reach the
    /// future. At a full queue this blocks, unless [`WhenFull`](crate::WhenFull) says otherwise.
    pub fn submit(&self, inputs: &[Input<'_>]) -> Result<Pending> {
        self.submit_with(inputs, RunOptions::new())
    }

    /// [`submit`](Self::submit), with options.
    pub fn submit_with(
        &self,
        inputs: &[Input<'_>],
        options: RunOptions<'static>,
    ) -> Result<Pending> {
        let raw = raw_inputs(inputs)?;
        // SAFETY: The inputs are read before the call returns.
        unsafe {
            options.submit(|options, out| {
                sys::ortlane_model_submit(self.raw(), raw.as_ptr(), raw.len(), options, out)
            })
        }
    }

    /// Buffers for every input. One whose declared shape is fixed may be left out of `shapes`.
    pub fn slot(&self, shapes: &[(&str, &[usize])]) -> Result<Slot> {
        // SAFETY: The shapes are read before the call returns.
        Slot::new(with_shapes(shapes, |raw| unsafe {
            Handle::create(|out| sys::ortlane_model_slot(self.raw(), raw.as_ptr(), raw.len(), out))
        })?)
    }

    /// Host memory of zeros, to reuse as an input or a destination. For a GPU it is pinned.
    pub fn buffer(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Buffer> {
        dtype.expect_plain()?;
        let shape = shape.as_ref();
        let (sizes, rank) = (shape.as_ptr().cast(), shape.len());
        // SAFETY: The call makes a tensor of zeros that nothing else refers to.
        unsafe {
            TensorRef::create(|out| {
                sys::ortlane_model_buffer(self.raw(), dtype.raw(), sizes, rank, out)
            })
            .map(Buffer)
        }
    }

    /// Starts a sequence of a model that has [`Options::state`]. State that `start` leaves out is
    /// zeros. Its other inputs are copied to the device once, and feed every step.
    pub fn sequence(&self, start: &[Input<'_>]) -> Result<Sequence> {
        let raw = raw_inputs(start)?;
        // SAFETY: The inputs are read before the call returns.
        unsafe {
            Handle::create(|out| {
                sys::ortlane_model_sequence(self.raw(), raw.as_ptr(), raw.len(), out)
            })
            .map(Sequence)
        }
    }

    /// One step of each of `sequences`, which get one row of the inputs each, in order. The outputs
    /// have their rows in that order too. If it fails, no sequence has stepped.
    pub fn run_sequences<'a>(
        &self,
        sequences: impl IntoIterator<Item = &'a Sequence>,
        inputs: &[Input<'_>],
        options: RunOptions<'_>,
    ) -> Result<Outputs> {
        let sequences: Vec<_> = sequences.into_iter().map(|sequence| sequence.0.as_ptr()).collect();
        let raw = raw_inputs(inputs)?;
        // SAFETY: The sequences and inputs are borrowed throughout.
        unsafe {
            options.run(|options, out| {
                sys::ortlane_model_run_sequences(
                    self.raw(),
                    sequences.as_ptr(),
                    sequences.len(),
                    raw.as_ptr(),
                    raw.len(),
                    options,
                    out,
                )
            })
        }
    }

    /// Prepares every lane for calls with these inputs' shapes and these options' outputs, in every
    /// bucket. Inputs that leave out the state prepare for sequences' steps.
    pub fn warm_up(&self, examples: &[Input<'_>], options: RunOptions<'_>) -> Result<()> {
        let raw = raw_inputs(examples)?;
        // SAFETY: The inputs are borrowed throughout, and no destination is written.
        options.apply(|options, _destinations| unsafe {
            check(sys::ortlane_model_warm_up(self.raw(), raw.as_ptr(), raw.len(), options))
        })
    }

    /// [`warm_up`](Self::warm_up), with generated values: floats in [-1, 1], integers 0 or 1.
    pub fn warm_up_shapes(
        &self,
        shapes: &[(&str, &[usize])],
        options: RunOptions<'_>,
    ) -> Result<()> {
        with_shapes(shapes, |raw| {
            // SAFETY: The shapes are borrowed throughout, and no destination is written.
            options.apply(|options, _destinations| unsafe {
                check(sys::ortlane_model_warm_up_shapes(
                    self.raw(),
                    raw.as_ptr(),
                    raw.len(),
                    options,
                ))
            })
        })
    }

    /// Times the settings that matter for inputs like these, each in a process of its own. The
    /// fastest whose answers match go in the cache, for later loads. This model takes them too, and
    /// loses its plans, unless it is serving requests or sequences.
    pub fn tune(&self, examples: &[Input<'_>], options: TuneOptions<'_>) -> Result<TuningReport> {
        let raw = raw_inputs(examples)?;
        // SAFETY: The inputs are borrowed throughout.
        unsafe { options.search(sys::ortlane_model_tune, self.raw(), &raw) }
    }

    /// [`tune`](Self::tune), with generated values.
    pub fn tune_shapes(
        &self,
        shapes: &[(&str, &[usize])],
        options: TuneOptions<'_>,
    ) -> Result<TuningReport> {
        // SAFETY: The shapes are borrowed throughout.
        with_shapes(shapes, |raw| unsafe {
            options.search(sys::ortlane_model_tune_shapes, self.raw(), raw)
        })
    }

    /// Marks the work now queued on `stream`. Once it has passed, the device tensors of earlier
    /// calls on that stream may be freed.
    ///
    /// # Safety
    /// `stream` is a `cudaStream_t` of the model's device, or null for the default stream.
    pub unsafe fn mark(&self, stream: *mut c_void) -> Result<Mark> {
        // SAFETY: The caller's promise.
        unsafe { Handle::create(|out| sys::ortlane_model_mark(self.raw(), stream, out)) }.map(Mark)
    }

    /// The counts of this moment.
    pub fn stats(&self) -> Result<Stats> {
        Stats::of(&self.0.handle)
    }

    /// What the model runs on, and which paths it takes.
    pub fn report(&self) -> Result<Report> {
        Report::of(&self.0.handle)
    }

    /// Gives back the memory that no weight, plan, running request or held result needs.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: The handle is live.
        unsafe { check(sys::ortlane_model_trim(self.raw(), 0)) }
    }

    /// [`trim`](Self::trim), and drops the plans too. Shapes that come back get new ones.
    pub fn trim_plans(&self) -> Result<()> {
        // SAFETY: The handle is live.
        unsafe { check(sys::ortlane_model_trim(self.raw(), sys::ORTLANE_TRIM_PLANS)) }
    }

    /// Waits for running requests, fails waiting and later ones as `Closed`, and frees the model's
    /// memory. Results stay valid, and so do the ports, `stats` and `report`.
    pub fn close(&self) -> Result<()> {
        // SAFETY: The handle is live.
        unsafe { check(sys::ortlane_model_close(self.raw())) }
    }

    fn raw(&self) -> *const sys::ortlane_model {
        self.0.handle.as_ptr()
    }

    /// # Safety
    /// `call` makes a model through the C API, with these options and this place for it.
    unsafe fn create(
        options: &Options,
        call: impl FnOnce(*const sys::ortlane_options, *mut *mut sys::ortlane_model) -> ffi::Status,
    ) -> Result<Self> {
        // `main` may return while other threads load or call.
        wait_at_exit()?;
        // SAFETY: The caller's promise.
        let handle =
            options.apply(|options| unsafe { Handle::create(|out| call(options, out)) })?;
        // An exit from another thread would destroy the load's static objects before the wait.
        wait_at_exit()?;
        // SAFETY: The handle is live.
        let device = unsafe { ffi::get(|out| sys::ortlane_model_device(handle.as_ptr(), out)) }?;
        Ok(Self(Arc::new(Loaded {
            device: Device::from_raw(device),
            inputs: Port::list(&handle, sys::ORTLANE_INPUTS)?,
            outputs: Port::list(&handle, sys::ORTLANE_OUTPUTS)?,
            overridable_initializers: Port::list(&handle, sys::ORTLANE_OVERRIDABLE_INITIALIZERS)?,
            intermediates: Port::list(&handle, sys::ORTLANE_INTERMEDIATES)?,
            metadata: Metadata::of(&handle)?,
            handle,
        })))
    }
}

fn wait_at_exit() -> Result<()> {
    ffi::load_library()?;
    // SAFETY: It takes any time.
    unsafe { check(sys::ortlane_wait_at_exit(ffi::saturated(WAIT_AT_EXIT.as_nanos()))) }
}

fn with_shapes<R>(
    shapes: &[(&str, &[usize])],
    call: impl FnOnce(&[sys::ortlane_named_shape]) -> Result<R>,
) -> Result<R> {
    let names = shapes.iter().map(|(name, _)| ffi::c_string(name)).collect::<Result<Vec<_>>>()?;
    let raw: Vec<_> = (names.iter().zip(shapes))
        .map(|(name, (_, shape))| sys::ortlane_named_shape {
            name: name.as_ptr(),
            shape: shape.as_ptr().cast(),
            rank: shape.len(),
        })
        .collect();
    call(&raw)
}
