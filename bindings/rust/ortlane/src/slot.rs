use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ortlane_sys as sys;

use crate::buffer::Buffer;
use crate::dtype::Element;
use crate::error::{Error, Result};
use crate::ffi::{self, Handle};
use crate::outputs::{self, Outputs};
use crate::pending::Pending;
use crate::run_options::RunOptions;
use crate::tensor_ref::TensorRef;

/// Input buffers that the caller fills in place, again and again. On a GPU they are pinned, so a
/// run makes no host copy. They start as zeros.
///
/// ```no_run
/// # fn f(model: ortlane::Model) -> ortlane::Result<()> {
/// let mut slot = model.slot(&[("x", &[64, 8])])?;
/// slot.input_mut("x")?.values::<f32>()?.fill(1.0);
/// let first_rows = slot.run(16)?;
/// let (slot, all_rows) = slot.submit(None).wait();
/// # Ok(()) }
/// ```
///
/// A buffer cannot be changed while a run reads it,
///
/// ```compile_fail,E0502
/// # fn f(mut slot: ortlane::Slot) -> ortlane::Result<()> {
/// let x = slot.input_mut("x")?.values::<f32>()?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| slot.run(None));
///     x[0] = 1.0;
/// });
/// # Ok(()) }
/// ```
///
/// nor while it is submitted, even if the future is forgotten,
///
/// ```compile_fail,E0382
/// # fn f(mut slot: ortlane::Slot) -> ortlane::Result<()> {
/// std::mem::forget(slot.submit(None));
/// slot.input_mut("x")?;
/// # Ok(()) }
/// ```
///
/// nor through a slice from before.
///
/// ```compile_fail,E0505
/// # fn f(mut slot: ortlane::Slot) -> ortlane::Result<()> {
/// let x = slot.input_mut("x")?.values::<f32>()?;
/// let pending = slot.submit(None);
/// x[0] = 1.0;
/// # Ok(()) }
/// ```
///
/// It has one writer,
///
/// ```compile_fail,E0499
/// # fn f(mut slot: ortlane::Slot) -> ortlane::Result<()> {
/// let first = slot.input_mut("x")?.values::<f32>()?;
/// let second = slot.input_mut("x")?.values::<f32>()?;
/// first[0] = second[0];
/// # Ok(()) }
/// ```
///
/// and no slice outlives it.
///
/// ```compile_fail,E0515
/// fn first<'a>(mut slot: ortlane::Slot) -> ortlane::Result<&'a mut [f32]> {
///     slot.input_mut("x")?.values()
/// }
/// ```
#[derive(Debug)]
pub struct Slot {
    handle: Handle<sys::ortlane_slot>,
    buffers: Vec<(String, Buffer)>,
}

impl Slot {
    pub(crate) fn new(handle: Handle<sys::ortlane_slot>) -> Result<Self> {
        // SAFETY: The list lasts as long as the slot, and holds tensors of zeros.
        let buffers = unsafe {
            let inputs = ffi::get(|out| sys::ortlane_slot_inputs(handle.as_ptr(), out))?;
            let share = |item: &sys::ortlane_output| {
                let tensor = TensorRef::create(|out| sys::ortlane_value_share(item.value, out))?;
                Ok((ffi::string(item.name), Buffer(tensor)))
            };
            outputs::items(inputs).iter().map(share).collect::<Result<_>>()?
        };
        Ok(Self { handle, buffers })
    }

    /// The buffers, in the model's order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = (&str, &TensorRef)> {
        self.buffers.iter().map(|(name, buffer)| (name.as_str(), &**buffer))
    }

    /// One buffer, to read.
    pub fn input(&self, name: &str) -> Result<&TensorRef> {
        Ok(&self.buffers[self.index_of(name)?].1)
    }

    /// One buffer, to fill.
    pub fn input_mut(&mut self, name: &str) -> Result<SlotInput<'_>> {
        self.inputs_mut([name]).map(|[input]| input)
    }

    /// Several buffers, to fill side by side.
    pub fn inputs_mut<const N: usize>(&mut self, names: [&str; N]) -> Result<[SlotInput<'_>; N]> {
        let mut indices = [0; N];
        for (index, name) in indices.iter_mut().zip(names) {
            *index = self.index_of(name)?;
        }
        match self.buffers.get_disjoint_mut(indices) {
            Ok(entries) => Ok(entries.map(|(_, buffer)| SlotInput(buffer))),
            Err(_) => Err(Error::invalid(format!("{names:?} names an input twice."))),
        }
    }

    /// With `rows`, uses only that many on each input's batch axis, or else an open first one.
    pub fn run(&self, rows: impl Into<Option<usize>>) -> Result<Outputs> {
        self.run_with(rows, RunOptions::new())
    }

    /// [`run`](Self::run), with options. With `rows`, an output's destination may have more rows,
    /// of which the first are written.
    pub fn run_with(
        &self,
        rows: impl Into<Option<usize>>,
        options: RunOptions<'_>,
    ) -> Result<Outputs> {
        let (slot, rows) = (self.handle.as_ptr(), raw_rows(rows.into()));
        // SAFETY: The handle is live, and the borrow keeps the buffers unchanged.
        unsafe { options.run(|options, out| sys::ortlane_slot_run(slot, rows, options, out)) }
    }

    /// Queues a [`run`](Self::run). The request reads the buffers in place, so it takes the slot,
    /// and gives it back with the outcome.
    pub fn submit(self, rows: impl Into<Option<usize>>) -> PendingSlot {
        self.submit_with(rows, RunOptions::new())
    }

    /// [`submit`](Self::submit), with options.
    pub fn submit_with(
        self,
        rows: impl Into<Option<usize>>,
        options: RunOptions<'static>,
    ) -> PendingSlot {
        let (slot, rows) = (self.handle.as_ptr(), raw_rows(rows.into()));
        // SAFETY: The buffers are out of reach until the request is done, and it keeps them alive.
        let request = unsafe {
            options.submit(|options, out| sys::ortlane_slot_submit(slot, rows, options, out))
        };
        PendingSlot { slot: Some(self), request }
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let names = || self.inputs().map(|(known, _)| known);
        let index = names().position(|known| known == name);
        index.ok_or_else(|| Error::unknown("The slot has no input", name, names()))
    }
}

fn raw_rows(rows: Option<usize>) -> i64 {
    rows.map_or(sys::ORTLANE_ALL_ROWS, ffi::saturated)
}

/// One buffer of a [`Slot`], to be filled.
// Not a `&mut Buffer`, which could be swapped for another and then written during a run.
#[derive(Debug)]
pub struct SlotInput<'a>(pub(crate) &'a mut Buffer);

impl<'a> SlotInput<'a> {
    /// The elements. Fails unless they are `T`s.
    pub fn values<T: Element>(self) -> Result<&'a mut [T]> {
        self.0.values_mut()
    }

    /// The memory.
    pub fn bytes(self) -> Result<&'a mut [u8]> {
        self.0.bytes_mut()
    }
}

impl Deref for SlotInput<'_> {
    type Target = TensorRef;

    fn deref(&self) -> &TensorRef {
        self.0
    }
}

/// A submitted [`Slot`]. It is a [`Pending`] that also gives the slot back, whatever the outcome.
/// A request that was refused, as by a full queue, is done at once.
#[derive(Debug)]
#[must_use = "the request runs anyway, but the slot and the results are lost"]
pub struct PendingSlot {
    slot: Option<Slot>,
    request: Result<Pending>,
}

impl PendingSlot {
    /// As [`Pending::wait`].
    pub fn wait(self) -> (Slot, Result<Outputs>) {
        let outcome = self.request.and_then(Pending::wait);
        (self.slot.expect(TAKEN), outcome)
    }

    /// As [`Pending::wait_for`].
    pub fn wait_for(&self, time: Duration) -> bool {
        self.request.as_ref().map_or(true, |request| request.wait_for(time))
    }

    /// As [`Pending::is_done`].
    pub fn is_done(&self) -> bool {
        self.wait_for(Duration::ZERO)
    }

    /// As [`Pending::cancel`].
    pub fn cancel(&self) -> bool {
        self.request.as_ref().is_ok_and(Pending::cancel)
    }

    /// As [`Pending::on_done`].
    pub fn on_done(self, callback: impl FnOnce(Slot, Result<Outputs>) + Send + 'static) {
        let slot = self.slot.expect(TAKEN);
        match self.request {
            Ok(request) => request.on_done(|outcome| callback(slot, outcome)),
            Err(error) => callback(slot, Err(error)),
        }
    }
}

const TAKEN: &str = "the slot has been given back already";

impl Future for PendingSlot {
    type Output = (Slot, Result<Outputs>);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = match &mut self.request {
            Ok(request) => ready!(Pin::new(request).poll(context)),
            Err(error) => Err(error.clone()),
        };
        Poll::Ready((self.slot.take().expect(TAKEN), outcome))
    }
}
