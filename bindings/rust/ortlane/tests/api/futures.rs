use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake};
use std::time::Duration;
use std::{mem, thread};

use ortlane::{CancelToken, DType, ErrorCode, Model, Pending, RunOptions, WhenFull, inputs};

use crate::support::{
    AFFINE, Stall, assert_fails, assert_invalid, block_on, floats, load, load_with, options, row,
};

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

fn poll_in_vain(pending: &mut Pending, on_wake: impl Fn() + Send + Sync + 'static) {
    let waker = Arc::new(OnWake(on_wake)).into();
    assert!(Pin::new(pending).poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn a_task_that_awaits_a_model_can_move_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Model, Pending, ortlane::PendingSlot, ortlane::Slot, ortlane::Sequence)>();
    shareable::<(ortlane::Outputs, ortlane::Buffer, ortlane::Options, ortlane::Error)>();

    let model = load(AFFINE);
    let task = async move {
        let x = vec![1f32, 2.0];
        model.submit(&inputs!["x" => (&x, [1, 2])])?.await
    };
    let out = thread::spawn(|| block_on(task)).join().unwrap().unwrap();
    assert_eq!(floats(&out, "y"), [3.0, 5.0]);
}

#[test]
fn a_token_stops_a_loop_that_never_ends() {
    let model = load("test-models/loop");
    let (x, endless, two) = ([0f32; 8], [i64::MAX], [2i64]);
    let scalar: [usize; 0] = [];
    let token = CancelToken::new().unwrap();
    let given = inputs!["x" => (&x, [1, 8]), "trips" => (&endless, scalar)];
    let pending = model.submit_with(&given, RunOptions::new().cancel(&token)).unwrap();
    assert!(!pending.wait_for(Duration::from_millis(100)) && !token.is_cancelled());
    token.clone().cancel();
    assert!(token.is_cancelled());
    assert_fails(block_on(pending), ErrorCode::Cancelled, "cancelled");
    let late = model.run_with(&given, RunOptions::new().cancel(&token));
    assert_fails(late, ErrorCode::Cancelled, "cancelled");
    let out = model.run(&inputs!["x" => (&x, [1, 8]), "trips" => (&two, scalar)]).unwrap();
    assert_eq!(floats(&out, "y"), [2.0; 8]);
}

#[test]
fn sixteen_threads_share_one_model() {
    for options in [options(), options().max_batch(8)] {
        let model = &load_with(AFFINE, &options);
        thread::scope(|scope| {
            for caller in 0..16u16 {
                scope.spawn(move || {
                    for call in 0..50 {
                        let mut x =
                            vec![f32::from(caller * 100 + call); usize::from(caller % 3 + 1)];
                        let wanted = vec![2.0 * x[0] + 1.0; x.len()];
                        let ran = model.run(&inputs!["x" => (&x, [1, x.len()])]).unwrap();
                        let pending = model.submit(&inputs!["x" => (&x, [1, x.len()])]).unwrap();
                        std::hint::black_box(&mut x).fill(-1.0);
                        assert_eq!(floats(&ran, "y"), wanted);
                        assert_eq!(floats(&block_on(pending).unwrap(), "y"), wanted);
                    }
                });
            }
        });
        assert_eq!(model.stats().unwrap().requests, 1600);
    }
}

#[test]
fn a_future_has_read_its_inputs_when_it_is_returned() {
    let (model, stall) = Stall::model(options());
    let mut x = model.buffer(DType::Float32, [1, 2]).unwrap();
    x.values_mut().unwrap().fill(3f32);
    let pending = model.submit(&inputs!["x" => &x]).unwrap();
    x.values_mut().unwrap().fill(0f32);
    assert!(!pending.wait_for(Duration::from_millis(1)));
    drop(stall);
    assert!(pending.wait_for(Duration::MAX));
    assert_eq!(floats(&pending.wait().unwrap(), "y"), [7.0, 7.0]);
}

#[test]
fn requests_may_be_dropped_or_forgotten_and_their_inputs_freed() {
    let (model, stall) = Stall::model(options());
    // So large that the freed input is unmapped.
    let submit = || model.submit(&inputs!["x" => (&vec![1f32; 1 << 20], [1, 1 << 20])]).unwrap();
    let task = Arc::new(());
    let mut polled = submit();
    let held = task.clone();
    poll_in_vain(&mut polled, move || drop(held.clone()));
    drop((polled, submit()));
    assert_eq!(Arc::strong_count(&task), 1, "a dropped future must let go of its task");
    mem::forget(submit());
    let last = submit();
    drop((stall, model));
    assert_eq!(floats(&last.wait().unwrap(), "y"), vec![3.0; 1 << 20]);
}

#[test]
fn the_latest_waker_is_the_one_woken() {
    let (model, stall) = Stall::model(options());
    let mut pending = model.submit(&row([1.0; 4])).unwrap();
    let (send, woken) = mpsc::channel();
    for task in ["first", "second"] {
        let send = send.clone();
        poll_in_vain(&mut pending, move || send.send(task).unwrap());
    }
    drop(stall);
    assert_eq!(woken.recv().unwrap(), "second");
    assert!(pending.is_done());
}

#[test]
fn a_panic_on_the_library_s_thread_goes_no_further() {
    /// A panic with no message, which the harness could not hide on the library's threads.
    fn unwind(payload: impl Send + 'static) {
        resume_unwind(Box::new(payload));
    }
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            unwind("in a destructor");
        }
    }
    let (model, stall) = Stall::model(options());
    let x = row([1.0; 4]);
    let mut woken = model.submit(&x).unwrap();
    poll_in_vain(&mut woken, || unwind("in a waker"));
    model.submit(&x).unwrap().on_done(|_| unwind(Bomb));
    drop(model.submit_with(&x, RunOptions::new().keep_alive(Bomb)).unwrap());
    let last = model.submit(&x).unwrap();
    drop(stall);
    assert_eq!(floats(&last.wait().unwrap(), "y"), [3.0; 4]);
    assert_eq!(floats(&woken.wait().unwrap(), "y"), [3.0; 4]);
}

#[test]
fn a_call_at_a_full_queue_does_as_its_options_say() {
    let (model, stall) = Stall::model(options().max_queue(2));
    let x = row([1.0; 4]);
    let queued = [(); 2].map(|()| model.submit(&x).unwrap());
    let run = |options| model.run_with(&x, options);

    assert_fails(run(RunOptions::new().when_full(WhenFull::Fail)), ErrorCode::QueueFull, "");
    assert_fails(run(RunOptions::new().timeout(Duration::from_millis(1))), ErrorCode::Timeout, "");
    assert_fails(run(RunOptions::new().interrupted(|| true)), ErrorCode::Cancelled, "");
    let panicking = RunOptions::new().interrupted(|| panic!("ours"));
    let payload = catch_unwind(AssertUnwindSafe(|| run(panicking))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"ours"));

    let extra = model.submit_with(&x, RunOptions::new().when_full(WhenFull::Overflow)).unwrap();
    drop(stall);
    for pending in queued.into_iter().chain([extra]) {
        assert_eq!(floats(&pending.wait().unwrap(), "y"), [3.0; 4]);
    }
}

#[test]
fn a_failure_reaches_its_own_request() {
    let model = load("test-models/reshape");
    assert_invalid(model.submit(&[]), "is missing");
    let submit = |shape: [i64; 2]| {
        model.submit(&inputs!["x" => (&[1f32; 12], [12]), "shape" => (&shape, [2])]).unwrap()
    };
    let (bad, good) = (submit([5, 5]), submit([3, 4]));
    assert!(block_on(bad).unwrap_err().ort_status().is_some());
    assert_eq!(block_on(good).unwrap()["y"].shape(), [3, 4]);
}
