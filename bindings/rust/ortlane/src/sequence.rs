use ortlane_sys as sys;

use crate::error::{Result, check};
use crate::ffi::Handle;
use crate::input::{Input, raw_inputs};
use crate::outputs::Outputs;
use crate::pending::Pending;
use crate::run_options::RunOptions;

/// One caller's recurrent state, kept on the device.
/// [`Model::sequence`](crate::Model::sequence) starts one.
///
/// Calls take effect in the order in which they were made. Dropping it closes it, after its
/// submitted steps have finished.
#[derive(Debug)]
pub struct Sequence(pub(crate) Handle<sys::ortlane_sequence>);

impl Sequence {
    /// One step. `inputs` leave out the state, and the results have it only if it is asked for. A
    /// step that fails leaves the state as it was.
    pub fn run(&self, inputs: &[Input<'_>]) -> Result<Outputs> {
        self.run_with(inputs, RunOptions::new())
    }

    /// [`run`](Self::run), with options.
    pub fn run_with(&self, inputs: &[Input<'_>], options: RunOptions<'_>) -> Result<Outputs> {
        let raw = raw_inputs(inputs)?;
        // SAFETY: The handle is live, and the inputs are borrowed throughout.
        unsafe {
            options.run(|options, out| {
                sys::ortlane_sequence_run(self.0.as_ptr(), raw.as_ptr(), raw.len(), options, out)
            })
        }
    }

    /// As [`Model::submit`](crate::Model::submit). The steps after one that fails still run.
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
        // SAFETY: The handle is live, and the inputs are read before the call returns.
        unsafe {
            options.submit(|options, out| {
                sys::ortlane_sequence_submit(self.0.as_ptr(), raw.as_ptr(), raw.len(), options, out)
            })
        }
    }

    /// A host copy of the state, named by the inputs that it feeds. [`Outputs::to_inputs`] makes it
    /// fit for `reset` or a new sequence.
    pub fn state(&self) -> Result<Outputs> {
        // SAFETY: The handle is live, and the result is a copy.
        unsafe {
            let raw = Handle::create(|out| sys::ortlane_sequence_state(self.0.as_ptr(), out))?;
            Outputs::new(&raw, Vec::new())
        }
    }

    /// A new sequence that starts where this one is now.
    pub fn fork(&self) -> Result<Self> {
        // SAFETY: The handle is live.
        unsafe { Handle::create(|out| sys::ortlane_sequence_fork(self.0.as_ptr(), out)) }.map(Self)
    }

    /// Goes back to the sequence's start, but for the parts of the state that `state` gives.
    pub fn reset(&self, state: &[Input<'_>]) -> Result<()> {
        let raw = raw_inputs(state)?;
        // SAFETY: The handle is live, and the inputs are read before the call returns.
        unsafe { check(sys::ortlane_sequence_reset(self.0.as_ptr(), raw.as_ptr(), raw.len())) }
    }

    /// Waits for the submitted steps, and frees the state. Later steps fail as `Closed`.
    pub fn close(&self) -> Result<()> {
        // SAFETY: The handle is live.
        unsafe { check(sys::ortlane_sequence_close(self.0.as_ptr())) }
    }
}
