use std::sync::Arc;
use std::{mem, ptr};

use ortlane::{Buffer, DType, Device, ErrorCode, RunOptions, Tensor, WhenFull, inputs};

use crate::support::{
    AFFINE, Stall, assert_fails, assert_invalid, block_on, floats, load, options, row,
};

#[test]
fn an_output_goes_into_its_buffer_and_nowhere_else() {
    let model = load("test-models/two_outputs");
    let mut negated = vec![0f32; 8];
    let into = RunOptions::new().write_into("negated", (&mut negated, [1, 8]));
    let mut out = model.run_with(&inputs!["x" => (&[3f32; 8], [1, 8])], into).unwrap();
    assert_eq!(negated, [-3.0; 8]);
    assert_eq!((out.len(), floats(&out, "doubled")), (1, &[6.0; 8][..]));
    assert_invalid(out.tensor("negated"), "was written into its buffer");
    assert_invalid(out.take_buffer("negated"), "no buffer to give back");
}

#[test]
fn a_buffer_of_the_wrong_size_is_refused() {
    let (model, x) = (load(AFFINE), row([1.0; 4]));
    let mut y = [0f32; 2];
    let mut run =
        |shape: [usize; 2]| model.run_with(&x, RunOptions::new().write_into("y", (&mut y, shape)));
    assert_invalid(run([1, 4]), "The buffer for output \"y\": The shape [1, 4] needs 4 values");
    assert_invalid(run([1, 2]), "Give a buffer of that shape");
}

#[test]
fn a_submitted_buffer_comes_back_filled() {
    let model = load(AFFINE);
    let mut y = model.buffer(DType::Float32, [1, 4]).unwrap();
    let address = y.as_ptr();
    for x in [1.0, 2.0, 3.0] {
        let pending = model.submit_with(&row([x; 4]), RunOptions::new().write_into("y", y));
        y = pending.unwrap().wait().unwrap().take_buffer("y").unwrap();
        assert_eq!((y.as_ptr(), y.values::<f32>().unwrap()), (address, &[2.0 * x + 1.0; 4][..]));
    }
}

#[test]
fn a_buffer_lives_until_its_dropped_request_has_written_it() {
    let (model, stall) = Stall::model(options());
    let owner = Arc::new(());
    let mut y = vec![0f32; 4];
    // SAFETY: The vector outlives the model, and is read only after that has gone.
    let buffer = unsafe {
        Buffer::from_raw(y.as_mut_ptr().cast(), DType::Float32, [1, 4], Device::Cpu, owner.clone())
    };
    let into = RunOptions::new().write_into("y", buffer.unwrap()).keep_alive(owner.clone());
    drop(model.submit_with(&row([5.0; 4]), into).unwrap());
    assert_eq!(Arc::strong_count(&owner), 3);
    drop((stall, model));
    assert_eq!((Arc::strong_count(&owner), y), (1, vec![11.0; 4]));
}

#[test]
fn an_owner_is_dropped_even_if_its_call_fails() {
    let owner = Arc::new(());
    // SAFETY: The pointer is refused before it is used.
    let null =
        unsafe { Tensor::from_raw(ptr::null(), DType::Int8, [1], Device::Cpu, owner.clone()) };
    assert_invalid(null, "null");
    assert_invalid(
        load(AFFINE).run_with(&[], RunOptions::new().keep_alive(owner.clone())),
        "missing",
    );
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn changing_a_buffer_changes_no_result_and_no_copy() {
    let model = load("test-models/passthrough");
    let mut x = Buffer::from_vec(vec![1f32, 2.0], [2]).unwrap();
    let out = model.run(&inputs!["x" => &x, "unused" => &x]).unwrap();
    let copy = x.to_host().unwrap();
    x.values_mut().unwrap().fill(0f32);
    for kept in [&out["x"], &out["y"], &copy] {
        assert_eq!(kept.values::<f32>().unwrap(), [1.0, 2.0]);
    }
}

#[test]
fn a_slot_runs_the_rows_asked_for_and_keeps_its_model_open() {
    let mut slot = load(AFFINE).slot(&[("x", &[3, 2])]).unwrap();
    slot.input_mut("x").unwrap().values().unwrap()[..4].copy_from_slice(&[1f32, 2.0, 3.0, 4.0]);
    assert_eq!(floats(&slot.run(1).unwrap(), "y"), [3.0, 5.0]);
    assert_eq!(floats(&slot.run(None).unwrap(), "y"), [3.0, 5.0, 7.0, 9.0, 1.0, 1.0]);
    assert_invalid(slot.run(usize::MAX), "rows must be from 0 to 3");
}

#[test]
fn a_slot_s_inputs_are_filled_side_by_side() {
    let mut slot = load("test-models/add").slot(&[("a", &[1, 2]), ("b", &[1, 2])]).unwrap();
    let [b, a] = slot.inputs_mut(["b", "a"]).unwrap().map(|input| input.values::<f32>().unwrap());
    (a[0], b[0], b[1]) = (1.0, 10.0, 20.0);
    assert_eq!(floats(&slot.run(None).unwrap(), "y"), [11.0, 20.0]);
    assert_eq!(slot.input("a").unwrap().values::<f32>().unwrap(), [1.0, 0.0]);
    assert_invalid(slot.inputs_mut(["a", "a"]), "twice");
    assert_invalid(slot.input_mut("c"), "The slot has no input \"c\"");
}

#[test]
fn a_submitted_slot_comes_back_whatever_the_outcome() {
    let (model, stall) = Stall::model(options().max_queue(2).when_full(WhenFull::Fail));
    let mut slot = model.slot(&[("x", &[1, 2])]).unwrap();
    slot.input_mut("x").unwrap().values().unwrap().fill(4f32);

    let queued = slot.submit(None);
    assert!(!queued.is_done() && queued.cancel());
    let (slot, outcome) = queued.wait();
    assert_fails(outcome, ErrorCode::Cancelled, "");

    let others = [(); 2].map(|()| model.submit(&row([0.0; 4])).unwrap());
    let (slot, outcome) = block_on(slot.submit(None));
    assert_fails(outcome, ErrorCode::QueueFull, "");

    drop(stall);
    others.into_iter().for_each(|other| drop(other.wait().unwrap()));
    let (_, outcome) = block_on(slot.submit(None));
    assert_eq!(floats(&outcome.unwrap(), "y"), [9.0, 9.0]);
}

#[test]
fn a_submitted_slot_may_be_dropped_or_forgotten() {
    let (model, stall) = Stall::model(options());
    // So large that freed buffers would be unmapped.
    let submit = || model.slot(&[("x", &[1024, 1024])]).unwrap().submit(None);
    drop(submit());
    mem::forget(submit());
    let (send, outcomes) = std::sync::mpsc::channel();
    submit().on_done(move |_, outcome| send.send(outcome).unwrap());
    drop(stall);
    assert_eq!(floats(&outcomes.recv().unwrap().unwrap(), "y"), vec![1.0; 1 << 20]);
    assert_eq!(model.stats().unwrap().failed_requests, 0);
}
