use std::env;
use std::fmt::Debug;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};

use ortlane::{Device, ErrorCode, Input, Model, Options, Outputs, Result, inputs};

/// A file of the build folder, such as "vectors/affine.onnx".
pub fn built(file: &str) -> PathBuf {
    let build = env::var_os("ORTLANE_BUILD").expect("ORTLANE_BUILD, which `make test-rust` sets");
    PathBuf::from(build).join(file)
}

pub fn options() -> Options {
    let required = env::var_os("ORTLANE_REQUIRE_GPU").is_some();
    if required { Options::new().device(Device::Cuda(0)) } else { Options::new() }
}

/// `name` is such as "vectors/affine".
pub fn load_with(name: &str, options: &Options) -> Model {
    Model::load_with(built(&format!("{name}.onnx")), options).unwrap()
}

pub fn load(name: &str) -> Model {
    load_with(name, &options())
}

/// y = 2x + 1, for x of any two dimensions.
pub const AFFINE: &str = "test-models/affine";

/// An input "x" of one row, which owns its values.
pub fn row(x: [f32; 4]) -> [Input<'static>; 1] {
    inputs!["x" => ortlane::Tensor::from_vec(x.to_vec(), [1, 4]).unwrap()]
}

pub fn floats<'a>(outputs: &'a Outputs, name: &str) -> &'a [f32] {
    outputs[name].values().unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, code: ErrorCode, words: &str) {
    let error = result.unwrap_err();
    assert!(error.code() == code && error.to_string().contains(words), "{error:?}");
}

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, words: &str) {
    assert_fails(result, ErrorCode::InvalidArgument, words);
}

/// The smallest executor: it polls again only when it has been woken.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// Keeps every worker of a model in a callback, so that what is submitted stays in the queue until
/// this is dropped.
pub struct Stall {
    _releases: Vec<mpsc::Sender<()>>,
}

impl Stall {
    /// Loads [`AFFINE`], stalled.
    pub fn model(options: Options) -> (Model, Self) {
        // A GPU has two workers for each lane.
        let model = load_with(AFFINE, &options.lanes(1));
        let workers = if model.device() == Device::Cpu { 1 } else { 2 };
        let mut releases = Vec::new();
        while releases.len() < workers {
            let (release, released) = mpsc::channel();
            let (tell, on_worker) = mpsc::channel();
            let caller = thread::current().id();
            model.submit(&row([0.0; 4])).unwrap().on_done(move |_| {
                let caught = thread::current().id() != caller;
                tell.send(caught).unwrap();
                if caught {
                    released.recv().unwrap_err();
                }
            });
            if on_worker.recv().unwrap() {
                releases.push(release);
            }
        }
        (model, Self { _releases: releases })
    }
}
