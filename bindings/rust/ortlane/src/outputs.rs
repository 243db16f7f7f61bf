use std::ffi::{CStr, CString};
use std::ops::Index;

use ortlane_sys as sys;

use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::ffi::{self, Handle};
use crate::input::Input;
use crate::tensor::Tensor;
use crate::value::Value;

/// For each output that was written into the caller's memory, the buffer if it is to be given back.
pub(crate) type Written = Vec<(CString, Option<Buffer>)>;

/// The results of a call, in the order asked for. No later call overwrites them, and they outlive
/// the model. An output that was written into the caller's memory is not among them.
#[derive(Debug)]
pub struct Outputs {
    values: Vec<(String, Value)>,
    written: Written,
}

impl Outputs {
    /// Fails if there is no such output, or if it is not a tensor. `outputs[name]` panics instead.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.value(name)?.tensor().map_err(|error| error.about("Output", name))
    }

    /// An output of any kind.
    pub fn value(&self, name: &str) -> Result<&Value> {
        match self.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(value),
            None if self.written_index(name).is_some() => Err(Error::invalid(format!(
                "Output {name:?} was written into its buffer. Read it there, after take_buffer if \
                 the buffer was given by value."
            ))),
            None => Err(Error::unknown("There is no output", name, self.iter().map(|item| item.0))),
        }
    }

    /// Gives back, filled, the buffer that the call was given by value for this output.
    pub fn take_buffer(&mut self, name: &str) -> Result<Buffer> {
        self.written_index(name).and_then(|index| self.written[index].1.take()).ok_or_else(|| {
            Error::invalid(format!(
                "Output {name:?} has no buffer to give back. Pass one to write_into by value, and \
                 take it once."
            ))
        })
    }

    /// The names and values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether every output was written into the caller's memory.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The values as inputs of the same names, for the next model or for a sequence's state.
    pub fn to_inputs(&self) -> Vec<Input<'static>> {
        self.iter().map(|(name, value)| Input::new(name, value)).collect()
    }

    fn written_index(&self, name: &str) -> Option<usize> {
        self.written.iter().position(|(known, _)| known.as_bytes() == name.as_bytes())
    }

    /// # Safety
    /// `written` names every output in `raw` whose memory somebody may still change.
    pub(crate) unsafe fn new(raw: &Handle<sys::ortlane_outputs>, written: Written) -> Result<Self> {
        let mut values = Vec::new();
        // SAFETY: All that the outputs point to lasts until they are freed.
        unsafe {
            for item in items(raw.as_ptr()) {
                let name = CStr::from_ptr(item.name);
                if written.iter().all(|(known, _)| **known != *name) {
                    values.push((ffi::string(item.name), Value::from_raw(item.value, &item.info)?));
                }
            }
        }
        Ok(Self { values, written })
    }
}

/// # Safety
/// `outputs` is live for `'a`.
pub(crate) unsafe fn items<'a>(outputs: *const sys::ortlane_outputs) -> &'a [sys::ortlane_output] {
    // SAFETY: The caller's promise.
    unsafe { ffi::slice((*outputs).items, (*outputs).count) }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    #[track_caller]
    fn index(&self, name: &str) -> &Tensor {
        match self.tensor(name) {
            Ok(tensor) => tensor,
            Err(error) => panic!("{error}"),
        }
    }
}

impl IntoIterator for Outputs {
    type Item = (String, Value);
    type IntoIter = std::vec::IntoIter<(String, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.values.into_iter()
    }
}
